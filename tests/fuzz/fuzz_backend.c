/* Fuzzes the backend specifier, both as an argument and as RMSNORM_BACKEND.
 *
 * A specifier can name any file, and loading a file runs its code. Two things keep that safe. An
 * input whose path could leave the scratch folder is dropped, and this program exports its own
 * dlopen, which loads nothing from anywhere else. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "harness.h"

static long files_loaded;

static bool is_in_scratch_folder(const char *path) {
    char resolved[PATH_MAX];
    const size_t length = strlen(scratch_folder());
    return realpath(path, resolved) && strncmp(resolved, scratch_folder(), length) == 0 &&
           resolved[length] == '/';
}

RMS_EXPORT void *dlopen(const char *file, int mode) {
    void *(*real_dlopen)(const char *, int);
    *(void **)&real_dlopen = dlsym(RTLD_NEXT, "dlopen");
    if (is_in_scratch_folder(file)) {
        files_loaded++;
        return real_dlopen(file, mode);
    }
    /* Open a file that does not exist, so that dlerror has a message. */
    char absent[PATH_MAX];
    (void)snprintf(absent, sizeof absent, "%s/absent.so", scratch_folder());
    return real_dlopen(absent, mode);
}

static void copy_reference_plugin(void) {
    static char plugin[4 << 20]; /* enough for a build with sanitizers */
    FILE *file = fopen(REFERENCE_PLUGIN, "rb");
    require(file, "the plugin was built");
    const size_t size = fread(plugin, 1, sizeof plugin, file);
    require(feof(file) && fclose(file) == 0, "the whole plugin can be read");
    write_file("rmsnorm-reference.so", "", 0, plugin, size);
}

/* The scratch folder gets one real plugin, one file that is not a plugin, and a folder. */
static void set_up(void) {
    copy_reference_plugin();
    write_file("rmsnorm-text.so", "", 0, "text", strlen("text"));
    require(mkdir("folder", 0700) == 0, "a folder can be made");
    setenv("RMSNORM_PLUGIN_PATH", scratch_folder(), 1);

    rms_device *device = NULL;
    require(!succeeded(rms_device_open(REFERENCE_PLUGIN, &device)),
            "a file outside the scratch folder does not load");
    require(succeeded(rms_device_open("reference", &device)) && files_loaded > 0,
            "the copy of the plugin loads");
    rms_device_release(device);
}

/* The dynamic loader would expand a $ORIGIN in a path. */
static bool may_leave_scratch_folder(const char *specifier) {
    const bool is_absolute = specifier[strspn(specifier, " \t\r\n")] == '/';
    return is_absolute || strstr(specifier, "..") || strchr(specifier, '$');
}

/* Without a location, this calls rms_device_open. */
static bool opens(const char *specifier, const rms_location *location) {
    rms_device *device = NULL;
    const bool opened = succeeded(location ? rms_device_open_for(specifier, *location, &device)
                                           : rms_device_open(specifier, &device));
    require(opened == (device != NULL), "a device comes exactly with success");
    require(!opened || strncmp(rms_device_name(device), "reference", strlen("reference")) == 0,
            "a device belongs to the only plugin that there is");
    rms_device_release(device);
    return opened;
}

static bool opens_through_variable(const char *specifier) {
    /* This uses putenv, because setenv never frees a value that it was given. */
    char *variable = NULL;
    require(asprintf(&variable, "RMSNORM_BACKEND=%s", specifier) > 0 && putenv(variable) == 0,
            "the variable can be set");
    const bool opened = opens(NULL, NULL);
    unsetenv("RMSNORM_BACKEND");
    free(variable);
    return opened;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (files_loaded == 0) set_up();
    char *specifier = strndup((const char *)data, size);
    if (specifier && !may_leave_scratch_folder(specifier)) {
        const bool opens_as_argument = opens(specifier, NULL);
        opens(specifier, &(rms_location){.memory = size % 2 ? RMS_MEMORY_HOST : RMS_MEMORY_CUDA});
        require(opens_through_variable(specifier) == opens_as_argument,
                "the variable means the same as the argument");
    }
    free(specifier);
    return 0;
}
