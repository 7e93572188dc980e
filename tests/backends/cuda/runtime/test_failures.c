/* What only an emulator can arrange: failing calls, flawed machines, and counts of calls. */
#include <controls.h>
#include <pthread.h>
#include <stdlib.h>

#include "job.h"
#include "layer.h"

static const problem with_scratch = {20, 1032, RMS_BF16, 0};

static rms_status open_and_close(layer *work) {
    (void)work;
    rms_device *gpu = NULL;
    const rms_status status = rms_device_open("cuda-emulated:2", &gpu);
    rms_device_release(gpu);
    return status;
}

/* Keeps the tensor, since freeing has no status to check. */
static rms_status allocate(layer *work) {
    return rms_tensor_empty(rms_tensor_device(work->tensors[X]), RMS_F32, RMS_SHAPE(9),
                            &work->tensors[SUM]);
}

static rms_status compute(layer *work) { return layer_queue(work, NULL); }

static rms_status copy(layer *work) {
    const rms_status status = rms_tensor_copy(work->tensors[DX], work->tensors[X], NULL);
    return status ? status : rms_tensor_copy(work->tensors[DWEIGHT], work->tensors[WEIGHT], NULL);
}

static rms_status transfer(layer *work) {
    static float values[1032];
    const rms_status status = rms_tensor_read(work->tensors[DWEIGHT], values, RMS_F32, 1032, NULL);
    return status ? status : rms_tensor_write(work->tensors[DWEIGHT], values, RMS_F32, 1032, NULL);
}

/* Returns how many calls it made fail. */
static int fail_each_call(rms_status (*operation)(layer *), layer *work, rms_status expected) {
    for (int skip = 0;; skip++) {
        enum cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
        int current = -1;
        REQUIRE(cudaSetDevice(0) == cudaSuccess);
        emulator_inject(skip, cudaErrorUnknown);
        const rms_status status = operation(work);
        const char *victim = emulator_injected();
        if (!victim) {
            OK(status);
            return skip;
        }
        if (strstr(victim, "Cluster")) {
            OK(status); /* the device goes with smaller clusters, or none */
        } else {
            FAILS(status, expected, "cudaErrorUnknown");
        }
        REQUIRE(cudaGetDevice(&current) == cudaSuccess);
        CHECK_THAT(current == 0 || !strcmp(victim, "cuCtxSetCurrent"), "%s lost the device",
                   victim);
        REQUIRE(cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess);
        CHECK(mode == cudaStreamCaptureModeGlobal ||
              !strcmp(victim, "cudaThreadExchangeStreamCaptureMode"));
    }
}

TEST(every_call_fails_in_turn) {
    rms_device *gpu = open_gpu(EMULATED_TURING);
    layer work = layer_new(gpu, with_scratch, 1);
    CHECK(fail_each_call(open_and_close, &work, RMS_ERROR_UNAVAILABLE) > 50);
    CHECK(fail_each_call(allocate, &work, RMS_ERROR_DEVICE) >= 7);
    CHECK(fail_each_call(copy, &work, RMS_ERROR_DEVICE) >= 10);
    CHECK(fail_each_call(transfer, &work, RMS_ERROR_DEVICE) >= 12);
    CHECK(fail_each_call(compute, &work, RMS_ERROR_DEVICE) >= 11);
    rms_tensor_release(work.tensors[SUM]);
    work.tensors[SUM] = NULL;
    layer_check(&work, 1);
    layer_free(&work);
    rms_device_release(gpu);
    CHECK(emulator_allocations() == 0);
}

TEST(a_faulting_kernel_is_a_lasting_status) {
    rms_device *gpu = open_gpu(0);
    layer work = layer_new(gpu, with_scratch, 1);
    static float host[1032];
    const rms_external mislabelled = {.size = sizeof mislabelled,
                                      .location = {RMS_MEMORY_CUDA, 0},
                                      .buffer = {host, 0},
                                      .dtype = RMS_F32,
                                      .shape = RMS_SHAPE(1032)};
    OK(rms_tensor_wrap(gpu, &mislabelled, &work.tensors[SUM]));
    work.forward.weight = work.tensors[SUM];
    OK(rms_forward(&work.forward));
    FAILS(rms_device_synchronize(gpu, NULL), RMS_ERROR_DEVICE, "outside device memory");
    FAILS(rms_backward(&work.backward), RMS_ERROR_DEVICE, "cudaErrorLaunchFailure");
    FAILS(transfer(&work), RMS_ERROR_DEVICE, "cannot download");
    layer_free(&work);
    rms_device_release(gpu);
    emulator_revive(0);
    CHECK(emulator_allocations() == 0);
}

TEST(a_warm_call_only_launches) {
    static const char *const slow[] = {"cudaMalloc", "cudaFree", "cudaStreamSynchronize",
                                       "cudaSetDevice", "cudaFuncSetAttribute"};
    REQUIRE(cudaSetDevice(EMULATED_H100) == cudaSuccess);
    rms_device *gpu = open_gpu(EMULATED_H100);
    for (int rows = 1; rows <= 32; rows += 31) {
        layer work = layer_new(gpu, (problem){rows, 4096, RMS_BF16, ROUNDED_DWEIGHT}, 1);
        OK(layer_queue(&work, NULL));
        int64_t others = 0, launches = -emulator_calls("cudaLaunchKernelExC");
        for (int i = 0; i < 5; i++) others -= emulator_calls(slow[i]);
        OK(layer_queue(&work, NULL));
        for (int i = 0; i < 5; i++) others += emulator_calls(slow[i]);
        launches += emulator_calls("cudaLaunchKernelExC");
        CHECK(others == 0);
        CHECK(launches == (rows == 1 ? 2 : 3)); /* one for forward */
        layer_free(&work);
    }
    rms_device_release(gpu);
}

static void *compute_on_thread(void *work) {
    int current = -1;
    const bool fine = compute(work) == RMS_OK && cudaGetDevice(&current) == cudaSuccess;
    return fine && current == 0 ? work : NULL;
}

/* Hundreds of megabytes of device 0, for each process of a job that uses the other GPUs. */
TEST(a_new_thread_leaves_no_context_on_device_0) {
    REQUIRE(cudaSetDevice(EMULATED_TURING) == cudaSuccess);
    rms_device *gpu = open_gpu(EMULATED_TURING);
    layer work = layer_new(gpu, with_scratch, 1);
    const int64_t visits = emulator_visits(0);
    pthread_t thread;
    void *result = NULL;
    REQUIRE(pthread_create(&thread, NULL, compute_on_thread, &work) == 0);
    REQUIRE(pthread_join(thread, &result) == 0);
    CHECK(result == &work);
    CHECK(emulator_visits(0) == visits);
    layer_check(&work, 1);
    layer_free(&work);
    rms_device_release(gpu);
}

TEST(a_flawed_machine_says_what_it_lacks) {
    static const char *const flaws[][2] = {
        {"no-driver", "no NVIDIA driver is installed"},
        {"old-driver", "too old: it runs CUDA 12.2, and this was built with 13.0"},
        {"no-gpu", "finds no GPU"},
        {"no-code", "add 90 to CMAKE_CUDA_ARCHITECTURES"}};
    for (int i = 0; i < 4; i++) {
        rms_device *gpu = NULL;
        REQUIRE(setenv("RMSNORM_EMULATED_FLAW", flaws[i][0], 1) == 0);
        FAILS(rms_device_open("cuda-emulated", &gpu), RMS_ERROR_UNAVAILABLE, flaws[i][1]);
    }
    REQUIRE(unsetenv("RMSNORM_EMULATED_FLAW") == 0);
}

static void check_without_clusters(const char *flaw) {
    REQUIRE(setenv("RMSNORM_EMULATED_FLAW", flaw, 1) == 0);
    rms_device *gpu = open_gpu(0);
    layer work = layer_new(gpu, (problem){2, 40960, RMS_BF16, 0}, 1);
    OK(layer_queue(&work, NULL));
    REQUIRE(unsetenv("RMSNORM_EMULATED_FLAW") == 0);
    layer_check(&work, 1);
    layer_free(&work);
    rms_device_release(gpu);
}

TEST(code_from_old_ptx_gets_no_clusters) { check_without_clusters("old-ptx"); }

TEST(a_gpu_that_cannot_measure_its_clusters_goes_without) {
    check_without_clusters("no-cluster-query");
}
