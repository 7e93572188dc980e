/* Takes the place of backends/cuda/kernels/nvidia/hardware.cuh, which documents these functions,
 * and defines the few words that nvcc adds to C++. With it, a kernel is a plain C++ function. */
#ifndef EMULATOR_HARDWARE_CUH
#define EMULATOR_HARDWARE_CUH

#include <math.h>
#include <string.h>

#include "gpu/cluster.h"
#include "gpu/conversions.h"
#include "gpu/memory.h"
#include "gpu/shared_memory.h"
#include "gpu/thread.h"

/* --- The language --- */

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)

inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
// NOLINTEND(bugprone-reserved-identifier)

#define DEVICE inline
#define RARELY(condition) (condition)
#define threadIdx (emulator::current->index)
#define blockIdx (emulator::current->block->index)
#define blockDim (emulator::launch->block)

struct alignas(8) uint2 {
    uint32_t x, y;
};
struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

template <class T> void make_opaque(T &) {}

/* --- Memory --- */

/* Returns the host bytes behind a T in device memory, or faults. `access` is for the message. */
template <class T> char *checked_access(const void *address, const char *access) {
    char *bytes = emulator::to_host(address, sizeof(T), emulator::launch->device);
    if (emulator::current->is_early) emulator::fault("%s before the earlier kernels end", access);
    if (!bytes) emulator::fault("%s of %zu bytes outside device memory", access, sizeof(T));
    if (reinterpret_cast<uintptr_t>(address) % alignof(T) != 0)
        emulator::fault("misaligned %s of %zu bytes", access, sizeof(T));
    return bytes;
}

template <class T> T load(const void *address) {
    T value;
    memcpy(&value, checked_access<T>(address, "load"), sizeof value);
    return value;
}

template <class T> void store(void *address, T value) {
    memcpy(checked_access<T>(address, "store"), &value, sizeof value);
}

inline char *shared_memory() { return emulator::current->block->shared; }

inline void wait_for_earlier_kernels() { emulator::current->is_early = false; }

inline void copy_async(char *shared, const char *source, bool present) {
    static const char zeros[sizeof(uint4)] = {};
    const char *bytes = present ? checked_access<uint4>(source, "copy") : zeros;
    emulator::start_async_copy(shared, bytes, sizeof(uint4));
}

using emulator::wait_for_async_copies;

inline void prefetch(const void *address) {
    if (!emulator::to_host(address, 1, emulator::launch->device))
        emulator::fault("prefetch outside device memory");
}

/* --- Warps and blocks --- */

template <class T> T shuffle_xor(T value, int mask) {
    emulator::Thread *self = emulator::current;
    static_assert(sizeof value <= sizeof self->outboxes[0], "the value does not fit an outbox");
    self->current_outbox ^= 1;
    const unsigned outbox = self->current_outbox;
    memcpy(self->outboxes[outbox], &value, sizeof value);
    emulator::wait_for({emulator::Event::shuffle, static_cast<uint8_t>(mask), sizeof value});

    const auto lane = static_cast<int>((self->index.y * blockDim.x + self->index.x) % WARP_SIZE);
    const emulator::Thread *partner = self - lane + (lane ^ mask);
    memcpy(&value, partner->outboxes[outbox], sizeof value);
    return value;
}

inline bool any_in_warp(bool condition) {
    emulator::current->vote = condition;
    emulator::wait_for({emulator::Event::vote});
    return emulator::current->warp_voted_yes;
}

inline void sync_warp() { emulator::wait_for({emulator::Event::warp_barrier}); }
inline void sync_block() { emulator::wait_for({emulator::Event::block_barrier}); }

template <int MaxRows> void sync_row_threads() {
    if (threadIdx.y >= MaxRows || blockDim.x % WARP_SIZE != 0)
        emulator::fault("a barrier for a row that can have none");
    emulator::wait_for({emulator::Event::row_barrier});
}

/* --- Clusters --- */

inline uint32_t cluster_index() { return blockIdx.x / emulator::launch->cluster_blocks; }
inline uint32_t rank_in_cluster() { return blockIdx.x % emulator::launch->cluster_blocks; }

using emulator::cluster_arrive;
using emulator::cluster_wait;
using emulator::mbarrier_expect;
using emulator::mbarrier_init;
using emulator::mbarrier_wait;

template <class T> void store_to_block(int rank, T *place, T value, uint64_t *mbarrier) {
    emulator::store_bytes_to_block(rank, place, &value, sizeof value, mbarrier);
}

/* --- Arithmetic --- */

inline float reciprocal_of_1_to_2(float value) {
    if (value < 1 || value > 2) emulator::fault("the reciprocal of %g", value);
    return 1 / value;
}

/* The GPU's result is within 1 ulp. This one is always off by that much, in a direction that the
 * value's last bit picks. Out of range it is plainly wrong, so that any use of it shows. */
inline double rsqrt_in_range(double value) {
    if (value < 0x1p-100 || value > 0x1p200) return 1.1;
    const auto nearest = static_cast<double>(1 / sqrtl(value));
    const bool errs_downwards = __builtin_bit_cast(uint64_t, value) & 1;
    return nextafter(nearest, errs_downwards ? 0 : INFINITY);
}

#endif
