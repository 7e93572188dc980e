#include "probe_kernels.h"

#include <hardware.cuh>

static char *memory_of(const kernel_params &params) { return params.copy.target.data; }

static void overrun(kernel_params params) {
    store(memory_of(params) + PROBE_MEMORY_BYTES, uint16_t{0});
}

static void underrun(kernel_params params) { load<uint16_t>(memory_of(params) - 2); }
static void misalign(kernel_params params) { load<uint4>(memory_of(params) + 8); }

static void skip_shuffle(kernel_params) {
    if (threadIdx.x != 5) shuffle_xor(1.0F, 1);
}

static void skip_barrier(kernel_params) {
    if (threadIdx.x < WARP_SIZE) sync_block();
}

static void copy_too_far(kernel_params params) {
    copy_async(shared_memory() + PROBE_SHARED_BYTES, memory_of(params), true);
}

static void abandon_copy(kernel_params params) {
    copy_async(shared_memory(), memory_of(params), true);
}

static void write_own_index(kernel_params params) {
    store(memory_of(params), blockIdx.x * PROBE_THREADS + threadIdx.x);
}

static void read_too_early(kernel_params params) {
    if (blockIdx.x != 0 || threadIdx.x != 0) return;
    auto *words = reinterpret_cast<uint32_t *>(memory_of(params));
    auto *shared = reinterpret_cast<uint4 *>(shared_memory());
    store(words, load<uint32_t>(memory_of(params) + PROBE_MEMORY_BYTES / 2));
    store(words + 1, shared->x);
    *shared = {};
    copy_async(shared_memory(), memory_of(params), false);
    store(words + 2, shared->x);
    wait_for_async_copies();
}

/* clang-format off */
#define PROBE(function) {#function, function, PROBE_THREADS, {}}
/* clang-format on */

const faulty_kernel faulty_kernels[] = {{PROBE(overrun), "store of 2 bytes outside device memory"},
                                        {PROBE(underrun), "load of 2 bytes outside device memory"},
                                        {PROBE(misalign), "misaligned load of 16 bytes"},
                                        {PROBE(skip_shuffle), "wait for different things"},
                                        {PROBE(skip_barrier), "wait for others that never come"},
                                        {PROBE(copy_too_far), "outside shared memory"},
                                        {PROBE(abandon_copy), "never awaited"},
                                        {}};

const kernel last_writer = PROBE(write_own_index);
const kernel early_reader = PROBE(read_too_early);
