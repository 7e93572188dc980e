/* The emulator's twin of backends/cuda/kernels/nvidia/hardware.cuh, and of the few words that nvcc
 * adds to C++. */
#ifndef EMULATED_HARDWARE_CUH
#define EMULATED_HARDWARE_CUH

#include <math.h>

#include "machine.h"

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
struct float2 {
    float x, y;
};

template <class T> char *checked(const void *address, const char *access) {
    char *bytes = emulator::translate(address, sizeof(T), emulator::launch->device);
    if (emulator::current->early) emulator::fault("%s before the earlier kernels end", access);
    if (!bytes) emulator::fault("%s of %zu bytes outside device memory", access, sizeof(T));
    if (reinterpret_cast<uintptr_t>(address) % alignof(T) != 0)
        emulator::fault("misaligned %s of %zu bytes", access, sizeof(T));
    return bytes;
}

template <class T> T load(const void *address) {
    T value;
    memcpy(&value, checked<T>(address, "load"), sizeof value);
    return value;
}

template <class T> void store(void *address, T value) {
    memcpy(checked<T>(address, "store"), &value, sizeof value);
}

inline char *shared_memory() { return emulator::current->block->shared; }

template <class T> void make_opaque(T &) {}

inline void copy_async(char *shared, const char *source, bool present) {
    static const char zeros[sizeof(uint4)] = {};
    emulator::copy_async(shared, present ? checked<uint4>(source, "copy") : zeros, sizeof zeros);
}

inline void prefetch(const void *address) {
    if (!emulator::translate(address, 1, emulator::launch->device))
        emulator::fault("prefetch outside device memory");
}

inline void wait_for_earlier_kernels() { emulator::current->early = false; }

/* Outboxes alternate, since a thread may reach its next shuffle before its partner has read. */
template <class T> T shuffle_xor(T value, int mask) {
    emulator::Thread *self = emulator::current;
    static_assert(sizeof value <= sizeof self->outbox[0], "the outbox is too small");
    const unsigned turn = self->turn ^= 1;
    memcpy(self->outbox[turn], &value, sizeof value);
    emulator::yield(emulator::Wait::shuffle, static_cast<unsigned>(mask) << 8 | sizeof value);
    const auto lane = static_cast<int>((self->index.y * blockDim.x + self->index.x) % WARP);
    memcpy(&value, self[(lane ^ mask) - lane].outbox[turn], sizeof value);
    return value;
}

inline bool any_in_warp(bool condition) {
    emulator::current->vote = condition;
    emulator::yield(emulator::Wait::vote, 0);
    return emulator::current->verdict;
}

inline void sync_warp() { emulator::yield(emulator::Wait::vote, 1); }
inline void sync_block() { emulator::yield(emulator::Wait::block, 0); }

template <int Teams> void sync_team() {
    if (threadIdx.y >= Teams || blockDim.x % WARP != 0) emulator::fault("no such barrier");
    emulator::yield(emulator::Wait::team, 0);
}

inline uint32_t cluster_index() { return blockIdx.x / emulator::launch->cluster; }
inline uint32_t rank_in_cluster() { return blockIdx.x % emulator::launch->cluster; }

template <class T> void store_to_block(int rank, T *place, T value, uint64_t *mbarrier) {
    emulator::store_to_block(rank, place, &value, sizeof value, mbarrier);
}

inline float reciprocal_of_1_to_2(float value) {
    if (value < 1 || value > 2) emulator::fault("the reciprocal of %g", value);
    return 1 / value;
}

/* The GPU's is within 1 ulp. This is off by as much, one way or the other, and means nothing out of
 * range. */
inline double rsqrt_in_range(double value) {
    if (value < 0x1p-100 || value > 0x1p200) return 1.1;
    const auto nearest = static_cast<double>(1 / sqrtl(value));
    return nextafter(nearest, __builtin_bit_cast(uint64_t, value) & 1 ? 0 : INFINITY);
}

using emulator::cluster_arrive;
using emulator::cluster_wait;
using emulator::mbarrier_expect;
using emulator::mbarrier_init;
using emulator::mbarrier_wait;
using emulator::wait_for_async_copies;

float2 unpack_f16(uint32_t word);
uint32_t pack_f16(float low, float high);
uint32_t pack_bf16(float low, float high);

#endif
