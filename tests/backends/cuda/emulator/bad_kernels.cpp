#include "bad_kernels.h"

#include <hardware.cuh>

static void overrun(kernel_job job) { store(job.copy.target.data + 256, uint16_t{0}); }
static void underrun(kernel_job job) { load<uint16_t>(job.copy.target.data - 2); }
static void misalign(kernel_job job) { load<uint4>(job.copy.target.data + 8); }

static void diverge(kernel_job) {
    if (threadIdx.x != 5) shuffle_xor(1.0F, 1);
}

static void skip_barrier(kernel_job) {
    if (threadIdx.x < WARP) sync_block();
}

static void copy_too_far(kernel_job job) {
    copy_async(shared_memory() + 256, job.copy.target.data, true);
}

static void abandon_copy(kernel_job job) {
    copy_async(shared_memory(), job.copy.target.data, true);
}

const kernel bad_kernels[] = {{"store of 2 bytes outside device memory", overrun, 64, {}},
                              {"load of 2 bytes outside device memory", underrun, 64, {}},
                              {"misaligned load of 16 bytes", misalign, 64, {}},
                              {"wait for different things", diverge, 64, {}},
                              {"wait for others that never come", skip_barrier, 64, {}},
                              {"outside shared memory", copy_too_far, 64, {}},
                              {"never awaited", abandon_copy, 64, {}},
                              {}};

static void write_place(kernel_job job) {
    store(job.copy.target.data, blockIdx.x * 64 + threadIdx.x);
}

static void read_early(kernel_job job) {
    if (blockIdx.x != 0 || threadIdx.x != 0) return;
    char *memory = job.copy.target.data;
    auto *shared = reinterpret_cast<uint4 *>(shared_memory());
    store(memory, load<uint32_t>(memory + 128));
    store(memory + 4, shared->x);
    *shared = {};
    copy_async(shared_memory(), memory, false);
    store(memory + 8, shared->x);
    wait_for_async_copies();
}

const kernel last_writer = {"last_writer", write_place, 64, {}};
const kernel early_reader = {"early_reader", read_early, 64, {}};
