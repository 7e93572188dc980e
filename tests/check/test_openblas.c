#include <dlfcn.h>
#include <rmsnorm/check.h>
#include <sys/wait.h>
#include <unistd.h>

#include "suite.h"

static bool blas_is_loaded(void) { return dlopen("libopenblas.so.0", RTLD_NOW | RTLD_NOLOAD); }

TEST(only_opening_the_device_loads_openblas) {
    rms_device *automatic, *named;
    OK(rms_device_open("auto", &automatic));
    CHECK(strcmp(rms_device_name(automatic), "openblas") != 0 && !blas_is_loaded());
    OK(rms_device_open("openblas", &named));
    CHECK(blas_is_loaded());
    rms_device_release(automatic);
    rms_device_release(named);
}

static bool is_right(rms_device *device) {
    static rms_check_report report;
    rms_check_args args = rms_check_defaults(device, device);
    args.y_dtype = RMS_F32;
    return rms_check(&args, &report) == RMS_OK && report.passed;
}

TEST(a_forked_child_computes_without_the_threads) {
    rms_device *device;
    OK(rms_device_open("openblas", &device));
    CHECK(is_right(device));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!is_right(device));
    }
    int ending = -1;
    CHECK(waitpid(child, &ending, 0) == child && ending == 0);
    rms_device_release(device);
}
