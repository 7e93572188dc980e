/* The emulator refuses what a GPU would, and shows what a GPU might get away with. */
#include <controls.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bad_kernels.h"
#include "suite.h"

static const cudaLaunchConfig_t usual = {{2, 1, 1}, {64, 1, 1}, .dynamicSmemBytes = 256};

/* Gives the first words of the kernel's memory. */
static cudaError_t run(const kernel *entry, cudaLaunchConfig_t config, uint32_t words[3]) {
    kernel_job job = {0};
    void *memory = NULL, *arguments[] = {&job};
    emulator_add_kernel(entry);
    REQUIRE(cudaSetDevice(0) == cudaSuccess && cudaMalloc(&memory, 256) == cudaSuccess);
    job.copy.target.data = memory;
    cudaError_t result = cudaLaunchKernelExC(&config, rms_cuda_address(entry), arguments);
    if (!result) result = cudaMemcpyAsync(words, memory, 12, cudaMemcpyDeviceToHost, NULL);
    if (!result) result = cudaStreamSynchronize(NULL);
    emulator_revive(0);
    REQUIRE(cudaFree(memory) == cudaSuccess);
    return result;
}

TEST(bad_kernels_fault) {
    for (const kernel *bad = bad_kernels; bad->name; bad++) {
        uint32_t words[3];
        const cudaError_t result = run(bad, usual, words);
        const char *complaint = cudaGetErrorString(result);
        CHECK_THAT(result == cudaErrorLaunchFailure && strstr(complaint + 1, bad->name), "%s",
                   complaint);
    }
}

TEST(launch_limits_hold) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension, {{16, 1, 1}}};
    cudaLaunchConfig_t configs[] = {usual, usual, usual, usual, usual};
    configs[0].blockDim.x = 96;
    configs[1].gridDim.y = 65536;
    configs[2].gridDim.x = 0;
    configs[3].dynamicSmemBytes = (48 << 10) + 1;
    configs[4] = (cudaLaunchConfig_t){{16, 1, 1}, {64, 1, 1}, .attrs = &cluster, .numAttrs = 1};
    for (int i = 0; i < 5; i++) {
        uint32_t words[3];
        CHECK(run(&last_writer, configs[i], words) == cudaErrorInvalidValue);
    }
}

TEST(lanes_warps_and_blocks_run_in_both_orders) {
    unsigned seen = 0;
    for (int i = 0; i < 200; i++) {
        uint32_t words[3] = {0};
        REQUIRE(run(&last_writer, usual, words) == cudaSuccess);
        seen |= 1U << (words[0] >> 4);
    }
    CHECK(seen == 0xff);
}

TEST(what_was_not_written_is_poison) {
    uint32_t words[3] = {0};
    REQUIRE(run(&early_reader, usual, words) == cudaSuccess);
    CHECK(words[0] == UINT32_MAX && words[1] == UINT32_MAX);
    CHECK(words[2] == 0x3c3c3c3c); /* the target of a copy that has not landed */
}

TEST(the_host_cannot_reach_device_memory_and_work_waits) {
    int sent = 1, received = 0, ends[2];
    void *memory = NULL;
    REQUIRE(cudaSetDevice(0) == cudaSuccess && cudaMalloc(&memory, sizeof sent) == cudaSuccess);
    REQUIRE(pipe(ends) == 0);
    CHECK(syscall(SYS_write, ends[1], memory, sizeof sent) == -1 && errno == EFAULT);
    close(ends[0]);
    close(ends[1]);

    CHECK(!cudaMemcpyAsync(memory, &sent, sizeof sent, cudaMemcpyHostToDevice, NULL));
    CHECK(!cudaMemcpyAsync(&received, memory, sizeof sent, cudaMemcpyDeviceToHost, NULL));
    CHECK(received == 0);
    CHECK(!cudaStreamSynchronize(NULL) && received == sent);
    CHECK(!cudaFree(memory));
}
