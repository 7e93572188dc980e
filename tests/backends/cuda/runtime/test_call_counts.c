/* The backend makes no more calls of CUDA than it needs, which the emulator can count. */
#include <pthread.h>

#include "emulator/controls.h"
#include "workload.h"

static int64_t slow_call_count(void) {
    static const char *const slow[] = {"cudaMalloc", "cudaFree", "cudaStreamSynchronize",
                                       "cudaSetDevice", "cudaFuncSetAttribute"};
    int64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(slow); i++) count += emulator_call_count(slow[i]);
    return count;
}

static int64_t launch_count(void) { return emulator_call_count("cudaLaunchKernelExC"); }

static void check_repeated_call(rms_device *gpu, problem wanted, int64_t expected_launches) {
    workload work = workload_new(gpu, wanted, 1);
    OK(workload_queue(&work, NULL));
    const int64_t slow_calls_before = slow_call_count(), launches_before = launch_count();
    OK(workload_queue(&work, NULL));
    CHECK(slow_call_count() == slow_calls_before);
    CHECK(launch_count() - launches_before == expected_launches);
    workload_free(&work);
}

TEST(a_repeated_call_only_launches_kernels) {
    CUDA(cudaSetDevice(EMULATED_H100));
    rms_device *gpu = open_gpu(EMULATED_H100);
    check_repeated_call(gpu, (problem){1, 4096, RMS_BF16, ROUNDED_DWEIGHT},
                        2); /* one for each direction */
    check_repeated_call(gpu, (problem){32, 4096, RMS_BF16, ROUNDED_DWEIGHT},
                        3); /* and add_partials */
    rms_device_release(gpu);
}

/* Packing, or a call for each sample, would take more. dweight and dbias may share a third. */
TEST(samples_and_pixels_take_one_launch_in_each_direction) {
    CUDA(cudaSetDevice(EMULATED_H100));
    rms_device *gpu = open_gpu(EMULATED_H100);
    check_repeated_call(gpu, (problem){20, 520, RMS_BF16, THREE_SAMPLES | WITH_BIAS}, 3);
    check_repeated_call(gpu, (problem){5, 520, RMS_BF16, PER_TOKEN | WITH_BIAS}, 2);
    check_repeated_call(gpu, (problem){9, 96, RMS_BF16, WAN | THREE_SAMPLES}, 3);
    check_repeated_call(gpu, (problem){4, 1024, RMS_F32, WAN}, 3);
    rms_device_release(gpu);
}

typedef struct thread_run {
    workload work;
    rms_status status;
    int device_afterwards;
} thread_run;

static void *queue_on_new_thread(void *argument) {
    thread_run *run = argument;
    run->status = workload_queue(&run->work, NULL);
    if (cudaGetDevice(&run->device_afterwards) != cudaSuccess) run->device_afterwards = -1;
    return NULL;
}

/* A context takes hundreds of megabytes. Each process of a job on the other GPUs would
 * leave one. */
TEST(a_new_thread_creates_no_context_on_device_0) {
    CUDA(cudaSetDevice(EMULATED_TURING));
    rms_device *gpu = open_gpu(EMULATED_TURING);
    thread_run run = {.work = workload_new(gpu, (problem){20, 1032, RMS_BF16, 0}, 1)};
    const int64_t uses_before = emulator_context_uses(0);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, queue_on_new_thread, &run) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);

    OK(run.status);
    CHECK(run.device_afterwards == 0); /* which is what CUDA tells a thread without a context */
    CHECK(emulator_context_uses(0) == uses_before);
    workload_check(&run.work, 1);
    workload_free(&run.work);
    rms_device_release(gpu);
}
