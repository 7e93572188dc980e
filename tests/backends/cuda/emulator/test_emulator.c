/* The emulator refuses what a GPU would, and shows what a GPU might get away with. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "controls.h"
#include "probe_kernels.h"
#include "suite.h"

static const cudaLaunchConfig_t two_blocks = {.gridDim = {2, 1, 1},
                                              .blockDim = {PROBE_THREADS, 1, 1},
                                              .dynamicSmemBytes = PROBE_SHARED_BYTES};

typedef struct outcome {
    cudaError_t result;
    uint32_t words[3]; /* the start of the kernel's memory */
} outcome;

static outcome run(const kernel *entry, cudaLaunchConfig_t config) {
    void *memory = NULL;
    REQUIRE(cudaSetDevice(0) == cudaSuccess);
    REQUIRE(cudaMalloc(&memory, PROBE_MEMORY_BYTES) == cudaSuccess);
    kernel_params params = {.copy.target.data = memory};
    void *arguments[] = {&params};
    emulator_add_kernel(entry);

    outcome got = {.result = cudaLaunchKernelExC(&config, kernel_address(entry), arguments)};
    if (got.result == cudaSuccess)
        got.result =
            cudaMemcpyAsync(got.words, memory, sizeof got.words, cudaMemcpyDeviceToHost, NULL);
    if (got.result == cudaSuccess) got.result = cudaStreamSynchronize(NULL);
    emulator_clear_fault(0);
    REQUIRE(cudaFree(memory) == cudaSuccess);
    return got;
}

TEST(a_kernel_that_breaks_a_rule_faults) {
    for (const faulty_kernel *faulty = faulty_kernels; faulty->expected_fault; faulty++) {
        const cudaError_t result = run(&faulty->kernel, two_blocks).result;
        const char *message = cudaGetErrorString(result);
        CHECK_THAT(result == cudaErrorLaunchFailure && strstr(message, faulty->expected_fault),
                   "%s gave: %s", faulty->kernel.name, message);
    }
}

static bool is_refused(cudaLaunchConfig_t config) {
    return run(&last_writer, config).result == cudaErrorInvalidValue;
}

TEST(a_launch_past_a_limit_is_refused) {
    cudaLaunchConfig_t large_block = two_blocks, tall_grid = two_blocks, empty_grid = two_blocks,
                       much_shared_memory = two_blocks, large_cluster = two_blocks;
    cudaLaunchAttribute cluster = {.id = cudaLaunchAttributeClusterDimension,
                                   .val.clusterDim = {MAX_CLUSTER_BLOCKS, 1, 1}};
    large_block.blockDim.x = PROBE_THREADS + WARP_SIZE;
    tall_grid.gridDim.y = 65536;
    empty_grid.gridDim.x = 0;
    much_shared_memory.dynamicSmemBytes = (48 << 10) + 1;
    large_cluster.gridDim.x = MAX_CLUSTER_BLOCKS;
    large_cluster.attrs = &cluster;
    large_cluster.numAttrs = 1;

    CHECK(!is_refused(two_blocks));
    CHECK(is_refused(large_block));
    CHECK(is_refused(tall_grid));
    CHECK(is_refused(empty_grid));
    CHECK(is_refused(much_shared_memory));
    CHECK(is_refused(large_cluster));
}

/* The last thread to run is the first or the last lane, of either warp, of either block. */
TEST(lanes_warps_and_blocks_run_in_both_orders) {
    enum { HALF_WARPS = 2 * PROBE_THREADS / (WARP_SIZE / 2) };
    bool was_last[HALF_WARPS] = {false};
    for (int i = 0; i < 200; i++) {
        const outcome got = run(&last_writer, two_blocks);
        REQUIRE(got.result == cudaSuccess && got.words[0] < 2 * PROBE_THREADS);
        was_last[got.words[0] / (WARP_SIZE / 2)] = true;
    }
    for (int i = 0; i < HALF_WARPS; i++) CHECK_THAT(was_last[i], "half-warp %d never ran last", i);
}

TEST(memory_that_was_not_written_is_poison) {
    const outcome got = run(&early_reader, two_blocks);
    REQUIRE(got.result == cudaSuccess);
    CHECK(got.words[0] == UINT32_MAX);
    CHECK(got.words[1] == UINT32_MAX);
    CHECK(got.words[2] == 0x3c3c3c3c); /* the target of a copy that has not landed */
}

/* A system call reports a bad address, where a load would crash. */
TEST(the_host_cannot_read_device_memory) {
    int pipe_ends[2];
    void *memory = NULL;
    REQUIRE(cudaSetDevice(0) == cudaSuccess && cudaMalloc(&memory, 1) == cudaSuccess);
    REQUIRE(pipe(pipe_ends) == 0);
    CHECK(syscall(SYS_write, pipe_ends[1], memory, 1) == -1 && errno == EFAULT);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    CHECK(cudaFree(memory) == cudaSuccess);
}

TEST(work_waits_until_its_stream_is_synchronized) {
    int sent = 1, received = 0;
    void *memory = NULL;
    REQUIRE(cudaSetDevice(0) == cudaSuccess && cudaMalloc(&memory, sizeof sent) == cudaSuccess);
    CHECK(!cudaMemcpyAsync(memory, &sent, sizeof sent, cudaMemcpyHostToDevice, NULL));
    CHECK(!cudaMemcpyAsync(&received, memory, sizeof sent, cudaMemcpyDeviceToHost, NULL));
    CHECK(received == 0);
    CHECK(cudaStreamSynchronize(NULL) == cudaSuccess && received == sent);
    CHECK(cudaFree(memory) == cudaSuccess);
}
