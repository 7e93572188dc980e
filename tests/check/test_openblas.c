#include <dlfcn.h>
#include <omp.h>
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

static bool is_right(void) {
    static rms_check_report report;
    rms_device *device = NULL;
    omp_set_num_threads(3);
    if (rms_device_open("openblas", &device) != RMS_OK) return false;
    rms_check_args args = rms_check_defaults(device, device);
    args.y_dtype = RMS_F32;
    const bool right = rms_check(&args, &report) == RMS_OK && report.passed;
    rms_device_release(device);
    return right;
}

static bool is_right_in_a_child(void) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!is_right());
    }
    int ending = -1;
    return waitpid(child, &ending, 0) == child && ending == 0;
}

TEST(a_child_computes_after_its_parent_did) {
    CHECK(is_right());
    CHECK(is_right_in_a_child());
}

TEST(a_child_of_an_openmp_program_may_load_the_backend) {
    int members = 0;
#pragma omp parallel num_threads(2) reduction(+ : members)
    members++;
    CHECK(members == 2 && is_right_in_a_child());
}
