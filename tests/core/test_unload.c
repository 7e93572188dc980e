/* Loads the core, computes on threads, and unloads it, 1,000 times. It cannot link the core, so it
 * is a plain program. */
#include <dirent.h>
#include <dlfcn.h>
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 1000, ROWS = 16, WIDTH = 4096 };

/* The function of that name in a loaded library. */
#define FROM(library, name) (__extension__(__typeof__(name) *) dlsym(library, #name))

static bool compute(void *core) {
    static float y[ROWS * WIDTH];
    rms_device *device = NULL;
    rms_tensor *x = NULL;
    y[ROWS * WIDTH - 1] = 0;
    bool failed = FROM(core, rms_device_open)("absent", &device) != RMS_ERROR_NOT_FOUND ||
                  FROM(core, rms_device_open)("cpu", &device) ||
                  FROM(core, rms_tensor_ones)(device, RMS_F32, RMS_SHAPE(ROWS, WIDTH), &x);
    rms_forward_args args = rms_forward_defaults(x, NULL, x);
    args.eps = 3;
    failed = failed || FROM(core, rms_forward)(&args) ||
             FROM(core, rms_tensor_read)(x, y, RMS_F32, (int64_t)ROWS * WIDTH, NULL);
    if (failed) puts(FROM(core, rms_last_error)());
    FROM(core, rms_tensor_release)(x);
    FROM(core, rms_device_release)(device);
    return !failed && y[ROWS * WIDTH - 1] == 0.5F;
}

static int entries_in(const char *folder) {
    DIR *directory = opendir(folder);
    if (!directory) abort();
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static int files_and_threads(void) {
    return entries_in("/proc/self/fd") + entries_in("/proc/self/task");
}

static int fail(int round, const char *why) {
    printf("round %d: %s\n", round, why);
    return EXIT_FAILURE;
}

int main(void) {
    int held = 0;
    for (int round = 0; round < ROUNDS; round++) {
        void *core = dlopen(CORE_LIBRARY, RTLD_NOW | RTLD_LOCAL);
        if (!core) return fail(round, dlerror());
        if (!compute(core)) return fail(round, "no right result");
        dlclose(core);
        if (dlopen(CORE_LIBRARY, RTLD_NOW | RTLD_NOLOAD)) return fail(round, "still loaded");
        if (round == 0) held = files_and_threads();
    }
    if (files_and_threads() != held) return fail(ROUNDS, "files or threads are left");

    /* The core's fork handlers must have gone with it. */
    int status;
    const pid_t child = fork();
    if (child == 0) _exit(0);
    if (waitpid(child, &status, 0) != child || status != 0) return fail(ROUNDS, "fork crashes");
    return EXIT_SUCCESS;
}
