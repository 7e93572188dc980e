/* The backend specifier, as an argument and as RMSNORM_BACKEND.
 *
 * A specifier can name any file, and loading one runs its code. So inputs whose path could leave
 * the scratch folder are dropped, and this program's own dlopen loads nothing from elsewhere. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"

static long files_loaded;

RMS_EXPORT void *dlopen(const char *file, int mode) {
    void *(*load)(const char *, int);
    *(void **)&load = dlsym(RTLD_NEXT, "dlopen");
    char real[PATH_MAX], absent[PATH_MAX];
    const size_t length = strlen(scratch_folder());
    if (realpath(file, real) && strncmp(real, scratch_folder(), length) == 0 &&
        real[length] == '/') {
        files_loaded++;
        return load(real, mode);
    }
    /* Fails, and leaves a message for dlerror. */
    (void)snprintf(absent, sizeof absent, "%s/absent.so", scratch_folder());
    return load(absent, mode);
}

static void set_up(void) {
    static char plugin[1 << 22];
    FILE *file = fopen(PLUGIN, "rb");
    require(file, "the plugin was built");
    const size_t size = fread(plugin, 1, sizeof plugin, file);
    require(feof(file) && fclose(file) == 0, "the plugin is read");
    put("rmsnorm-reference.so", "", 0, plugin, size);
    put("rmsnorm-text.so", "", 0, "text", 4);
    require(mkdir("folder", 0700) == 0, "a folder is made");
    setenv("RMSNORM_PLUGIN_PATH", scratch_folder(), 1);

    rms_device *device = NULL;
    require(!succeeded(rms_device_open(PLUGIN, &device)), "a file elsewhere does not load");
    require(succeeded(rms_device_open("reference", &device)) && files_loaded > 0, "the copy loads");
    rms_device_release(device);
}

static bool stays_inside(const char *text) {
    return text[strspn(text, " \t\r\n")] != '/' && !strstr(text, "..") && !strchr(text, '$');
}

static bool opens(const char *specifier, rms_location location) {
    rms_device *device = NULL;
    const bool opened =
        succeeded(location.memory ? rms_device_open_for(specifier, location, &device)
                                  : rms_device_open(specifier, &device));
    require(opened == (device != NULL), "a device comes only with success");
    require(!opened || strncmp(rms_device_name(device), "reference", 9) == 0,
            "it is the one there is");
    rms_device_release(device);
    return opened;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (files_loaded == 0) set_up();
    char *text = strndup((const char *)data, size);
    if (text && stays_inside(text)) {
        const bool as_argument = opens(text, (rms_location){0});
        opens(text, (rms_location){size % 2 ? RMS_MEMORY_HOST : RMS_MEMORY_CUDA, 0});
        /* putenv, because setenv keeps every value that it was ever given. */
        char *variable = NULL;
        require(asprintf(&variable, "RMSNORM_BACKEND=%s", text) > 0 && putenv(variable) == 0,
                "it is set");
        require(opens(NULL, (rms_location){0}) == as_argument, "the variable means the same");
        unsetenv("RMSNORM_BACKEND");
        free(variable);
    }
    free(text);
    return 0;
}
