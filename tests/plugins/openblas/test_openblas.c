/* What the openblas plugin does to the process around it: when it loads OpenBLAS, and what it
 * leaves for the child of a fork. conform_openblas checks its results. Each test has a process of
 * its own. */
#include <dlfcn.h>
#include <rmsnorm/check.h>
#include <stdlib.h>
#include <string.h>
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

/* Checks the plugin against the oracle, on an input that is large enough for threads. */
static bool computes_correctly(void) {
    static rms_check_report report;
    rms_device *device = NULL;
    rms_tensor *x = NULL, *weight = NULL;
    const bool made = !rms_device_open("openblas", &device) &&
                      !rms_tensor_randn(device, RMS_F32, RMS_SHAPE(101, 4096), 1, &x) &&
                      !rms_tensor_randn(device, RMS_F32, RMS_SHAPE(4096), 2, &weight);
    rms_check_args args = rms_check_defaults(device, device);
    args.x = x;
    args.weight = weight;
    const bool is_correct = made && rms_check(&args, &report) == RMS_OK && report.passed;
    rms_tensor_release(x);
    rms_tensor_release(weight);
    rms_device_release(device);
    return is_correct;
}

static bool can_run_a_parallel_region(void) {
    int members = 0;
#pragma omp parallel num_threads(2) reduction(+ : members)
    members++;
    return members == 2;
}

static bool succeeds_in_a_child(bool (*check)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60); /* ends a child that hangs */
        _exit(check() ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

TEST(a_child_computes_after_its_parent_did) {
    CHECK(computes_correctly());
    CHECK(succeeds_in_a_child(computes_correctly));
}

TEST(a_child_can_run_its_own_regions_after_the_parents_call) {
    CHECK(computes_correctly());
    CHECK(succeeds_in_a_child(can_run_a_parallel_region));
}

TEST(a_child_of_an_openmp_program_may_load_the_backend) {
    CHECK(can_run_a_parallel_region() && succeeds_in_a_child(computes_correctly));
}
