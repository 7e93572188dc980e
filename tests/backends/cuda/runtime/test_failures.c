/* What only an emulator can arrange: calls of CUDA that fail, and machines that lack something. */
#include <stdlib.h>
#include <string.h>

#include "emulator/controls.h"
#include "workload.h"

enum { WIDTH = 1032 };
static const problem with_scratch = {20, WIDTH, RMS_BF16, 0};

/* --- Operations whose calls are made to fail --- */

static rms_status open_and_close(workload *work) {
    (void)work;
    rms_device *gpu = NULL;
    const rms_status status = rms_device_open("cuda-emulated:2", &gpu);
    rms_device_release(gpu);
    return status;
}

/* The test frees this later, since freeing has no status in which a failure could show. */
static rms_tensor *allocated;

static rms_status allocate(workload *work) {
    return rms_tensor_empty(rms_tensor_device(work->tensors[X]), RMS_F32, RMS_SHAPE(9), &allocated);
}

static rms_status compute(workload *work) { return workload_queue(work, NULL); }

/* The first copy is a plain memcpy, and the second converts. */
static rms_status copy(workload *work) {
    const rms_status status = rms_tensor_copy(work->tensors[DX], work->tensors[X], NULL);
    if (status != RMS_OK) return status;
    return rms_tensor_copy(work->tensors[DWEIGHT], work->tensors[WEIGHT], NULL);
}

static rms_status download_and_upload(workload *work) {
    static float values[WIDTH];
    const rms_status status = rms_tensor_read(work->tensors[DWEIGHT], values, RMS_F32, WIDTH, NULL);
    if (status != RMS_OK) return status;
    return rms_tensor_write(work->tensors[DWEIGHT], values, RMS_F32, WIDTH, NULL);
}

/* The thread must have its device and its capture mode back, unless restoring is what failed. */
static void check_thread_is_restored(const char *failed_call) {
    int device = -1;
    CUDA(cudaGetDevice(&device));
    CHECK_THAT(device == 0 || strcmp(failed_call, "cuCtxSetCurrent") == 0,
               "a failure of %s lost the current device", failed_call);
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    CHECK(mode == cudaStreamCaptureModeGlobal ||
          strcmp(failed_call, "cudaThreadExchangeStreamCaptureMode") == 0);
}

/* Repeats the operation, with a failure in its first call of CUDA, then in its second, and so on.
 * Returns how many calls it has. */
static int fail_each_call(rms_status (*operation)(workload *), workload *work,
                          rms_status expected) {
    for (int calls_to_pass = 0;; calls_to_pass++) {
        CUDA(cudaSetDevice(0));
        emulator_inject_failure(calls_to_pass, cudaErrorUnknown);
        const rms_status status = operation(work);
        const char *failed_call = emulator_end_injection();
        if (!failed_call) {
            OK(status);
            return calls_to_pass;
        }
        if (strstr(failed_call, "Cluster")) {
            OK(status); /* the device goes with smaller clusters, or with none */
        } else {
            FAILS(status, expected, "cudaErrorUnknown");
        }
        check_thread_is_restored(failed_call);
    }
}

TEST(every_call_fails_in_turn) {
    rms_device *gpu = open_gpu(EMULATED_TURING);
    workload work = workload_new(gpu, with_scratch, 1);
    CHECK(fail_each_call(open_and_close, &work, RMS_ERROR_UNAVAILABLE) > 50);
    CHECK(fail_each_call(allocate, &work, RMS_ERROR_DEVICE) >= 7);
    CHECK(fail_each_call(copy, &work, RMS_ERROR_DEVICE) >= 10);
    CHECK(fail_each_call(download_and_upload, &work, RMS_ERROR_DEVICE) >= 12);
    CHECK(fail_each_call(compute, &work, RMS_ERROR_DEVICE) >= 11);
    workload_check(&work, 1);
    rms_tensor_release(allocated);
    workload_free(&work);
    rms_device_release(gpu);
    CHECK(emulator_live_allocations() == 0);
}

TEST(a_faulting_kernel_fails_every_later_call) {
    static float host_memory[WIDTH];
    rms_device *gpu = open_gpu(0);
    workload work = workload_new(gpu, with_scratch, 1);
    const rms_external mislabelled = {.size = sizeof mislabelled,
                                      .location = {RMS_MEMORY_CUDA, 0},
                                      .buffer = {host_memory, 0},
                                      .dtype = RMS_F32,
                                      .shape = RMS_SHAPE(WIDTH)};
    rms_tensor *weight = NULL;
    OK(rms_tensor_wrap(gpu, &mislabelled, &weight));
    work.forward.weight = weight;

    OK(rms_forward(&work.forward));
    FAILS(rms_device_synchronize(gpu, NULL), RMS_ERROR_DEVICE, "outside device memory");
    FAILS(rms_backward(&work.backward), RMS_ERROR_DEVICE, "cudaErrorLaunchFailure");
    FAILS(download_and_upload(&work), RMS_ERROR_DEVICE, "cannot download");

    rms_tensor_release(weight);
    workload_free(&work);
    rms_device_release(gpu);
    emulator_clear_fault(0);
    CHECK(emulator_live_allocations() == 0);
}

/* --- Flawed machines --- */

static void set_flaw(const char *flaw) { REQUIRE(setenv("RMSNORM_EMULATED_FLAW", flaw, 1) == 0); }
static void clear_flaw(void) { REQUIRE(unsetenv("RMSNORM_EMULATED_FLAW") == 0); }

TEST(an_unusable_machine_says_what_it_lacks) {
    static const struct {
        const char *flaw, *message;
    } machines[] = {{"no-driver", "no NVIDIA driver is installed"},
                    {"old-driver", "too old: it runs CUDA 12.2, and this was built with 13.0"},
                    {"no-gpu", "finds no GPU"},
                    {"no-code", "add 90 to CMAKE_CUDA_ARCHITECTURES"}};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        rms_device *gpu = NULL;
        set_flaw(machines[i].flaw);
        FAILS(rms_device_open("cuda-emulated", &gpu), RMS_ERROR_UNAVAILABLE, machines[i].message);
    }
    clear_flaw();
}

/* These rows would take a cluster, whose launch the flawed machine would refuse. */
static void check_wide_rows_with_flaw(const char *flaw) {
    set_flaw(flaw);
    check_problem_on_gpu(EMULATED_SMALL_HOPPER, (problem){2, 40960, RMS_BF16, 0});
    clear_flaw();
}

TEST(code_from_old_ptx_gets_no_clusters) { check_wide_rows_with_flaw("old-ptx"); }

TEST(a_gpu_that_cannot_measure_its_clusters_goes_without) {
    check_wide_rows_with_flaw("no-cluster-query");
}
