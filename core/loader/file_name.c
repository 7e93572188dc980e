#include "core/loader/file_name.h"

static bool skip(const char **text, const char *start) {
    if (strncmp(*text, start, strlen(start)) != 0) return false;
    *text += strlen(start);
    return true;
}

/* Accepts ".so" with any version after it, as in ".so.1.2". */
static bool is_library_suffix(const char *suffix) {
    return skip(&suffix, ".so") && !suffix[strspn(suffix, ".0123456789")];
}

/* librmsnorm_io.so and librmsnorm_check.so lie beside the plugins that we install. */
static bool is_our_library(const char *name) {
    return strcmp(name, "io") == 0 || strcmp(name, "check") == 0;
}

file_kind read_file_name(const char *file, char name[NAME_CAPACITY]) {
    const bool has_lib = skip(&file, "lib");
    const bool has_underscore = skip(&file, "rmsnorm_");
    if (!has_underscore && !skip(&file, "rmsnorm-")) return OTHER_FILE;
    const char *suffix = strstr(file, ".so");
    if (!suffix || suffix == file || suffix - file >= NAME_CAPACITY || !is_library_suffix(suffix))
        return OTHER_FILE;
    (void)snprintf(name, NAME_CAPACITY, "%.*s", (int)(suffix - file), file);
    if (has_lib && is_our_library(name)) return OTHER_FILE;
    const bool has_version = strcmp(suffix, ".so") != 0;
    return has_lib || has_underscore || has_version ? MISNAMED_PLUGIN : NAMED_PLUGIN;
}
