/* Every instruction that is particular to a GPU, each behind a small function. The rest of the
 * kernels is plain C++, so the emulator in tests/backends/cuda runs them by replacing this header.
 * It cannot test this one file: a change here must be checked on a GPU. */
#ifndef CUDA_KERNELS_NVIDIA_HARDWARE_CUH
#define CUDA_KERNELS_NVIDIA_HARDWARE_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

#define DEVICE __device__ __forceinline__
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* --- Memory --- */

/* Every access to global memory goes through these two, so that the emulator can check it. */
template <class T> DEVICE T load(const void *address) { return *static_cast<const T *>(address); }
template <class T> DEVICE void store(void *address, T value) { *static_cast<T *>(address) = value; }

/* Makes the compiler have a number in a register here, and forget how it was computed. That costs
 * no instruction, and keeps the optimizer from trading registers for arithmetic. */
DEVICE void make_opaque(float &number) { asm volatile("" : "+f"(number)); }
DEVICE void make_opaque(uint32_t &number) { asm("" : "+r"(number)); }
DEVICE void make_opaque(int64_t &number) { asm("" : "+l"(number)); }

DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char dynamic_memory[];
    return dynamic_memory;
}

DEVICE uint32_t shared_address(const void *shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

/* Our kernels are launched with programmatic stream serialization, so one may start while the
 * kernel before it in the stream still runs. Each calls this before it loads or stores.
 *
 * None calls griddepcontrol.launch_dependents. So whatever follows starts only when all of our
 * blocks have exited, even if it is a kernel that waits too late or not at all. */
DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Starts to copy 16 bytes into shared memory, without going through registers. If `present` is
 * false, it writes zeros and does not read the source. Before sm_80 the copy is synchronous. */
DEVICE void copy_async(char *shared, const char *source, bool present) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{ .reg .pred absent;\n"
        "setp.eq.u32 absent, %2, 0;\n"
        "cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(shared_address(shared)),
        "l"(__cvta_generic_to_global(source)), "r"(static_cast<int>(present))
        : "memory");
#else
    store(shared, present ? load<uint4>(source) : uint4{});
#endif
}

/* Starts to bring an address into the L2 cache. */
DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

/* Waits for all of this thread's copies. */
DEVICE void wait_for_async_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* --- Warps and blocks --- */

/* Returns the value of the lane whose index differs from this one's by `mask`. A value is a number,
 * or a struct of two values. The whole warp takes part. */
template <class T> DEVICE T shuffle_xor(T value, int mask) {
    if constexpr (std::is_floating_point_v<T>) {
        return __shfl_xor_sync(~0U, value, mask);
    } else {
        return {shuffle_xor(value.first, mask), shuffle_xor(value.second, mask)};
    }
}

DEVICE bool any_in_warp(bool condition) { return __any_sync(~0U, condition); }
DEVICE void sync_warp() { __syncwarp(); }
DEVICE void sync_block() { __syncthreads(); }

/* A barrier for the threads that share a row, which are those with the same threadIdx.y. A block
 * has at most `MaxRows` rows, and each row has its own named barrier.
 *
 * A kernel that takes a barrier's number from a register reserves all 16 of a block's barriers, and
 * a multiprocessor then fits at most four blocks. So with few rows, the numbers are constants. */
template <int MaxRows> DEVICE void sync_row_threads() {
    if constexpr (MaxRows == 1) {
        sync_block();
    } else if constexpr (MaxRows == 2) {
        asm volatile("{ .reg .pred first;\n"
                     "setp.eq.u32 first, %0, 0;\n"
                     "@first bar.sync 0, %1;\n"
                     "@!first bar.sync 1, %1; }" ::"r"(threadIdx.y),
                     "r"(blockDim.x)
                     : "memory");
    } else {
        asm volatile("bar.sync %0, %1;" ::"r"(threadIdx.y + 1), "r"(blockDim.x) : "memory");
    }
}

/* --- Clusters ---
 *
 * The blocks of a cluster store straight into each other's shared memory, where an mbarrier counts
 * the bytes. Unlike a cluster barrier, that does not wait for the sender's other accesses.
 *
 * The planner asks for clusters only of code built for sm_90 or later. Older code gets stubs. */

#if __CUDA_ARCH__ >= 900
DEVICE uint32_t cluster_index() { return __clusterIdx().x; }
DEVICE uint32_t rank_in_cluster() { return __clusterRelativeBlockRank(); }

/* The two halves of a barrier for the whole cluster, with room for work between them. */
DEVICE void cluster_arrive() { __cluster_barrier_arrive_relaxed(); }
DEVICE void cluster_wait() { __cluster_barrier_wait(); }

DEVICE void mbarrier_init(uint64_t *mbarrier) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;\n"
                 "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(mbarrier))
                 : "memory");
}

/* Says how many bytes complete the current phase. One thread calls this once in each phase, either
 * before or after the bytes arrive. */
DEVICE void mbarrier_expect(uint64_t *mbarrier, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(mbarrier)),
        "r"(bytes)
        : "memory");
}

/* The address, in block `rank` of the cluster, that corresponds to one in this block. */
DEVICE uint32_t address_in_block(int rank, const void *shared) {
    uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(shared)), "r"(rank));
    return address;
}

/* Stores a value in the shared memory of block `rank`, and counts its bytes on that block's
 * mbarrier. `place` and `mbarrier` are the corresponding addresses in this block. */
DEVICE void store_to_block(int rank, float *place, float value, uint64_t *mbarrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];"
                 :
                 : "r"(address_in_block(rank, place)), "f"(value),
                   "r"(address_in_block(rank, mbarrier))
                 : "memory");
}

DEVICE void store_to_block(int rank, double *place, double value, uint64_t *mbarrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f64 [%0], %1, [%2];"
                 :
                 : "r"(address_in_block(rank, place)), "d"(value),
                   "r"(address_in_block(rank, mbarrier))
                 : "memory");
}

/* Waits until the bytes of a phase have come. Phases are numbered 0, 1, 0, 1 and so on. */
DEVICE void mbarrier_wait(uint64_t *mbarrier, int phase) {
    uint32_t complete;
    do {
        asm volatile("{ .reg .pred done;\n"
                     "mbarrier.try_wait.parity.shared.b64 done, [%1], %2;\n"
                     "selp.b32 %0, 1, 0, done; }"
                     : "=r"(complete)
                     : "r"(shared_address(mbarrier)), "r"(phase)
                     : "memory");
    } while (!complete);
}
#else
DEVICE uint32_t cluster_index() { return 0; }
DEVICE uint32_t rank_in_cluster() { return 0; }
DEVICE void cluster_arrive() { __trap(); }
DEVICE void cluster_wait() {}
DEVICE void mbarrier_init(uint64_t *) {}
DEVICE void mbarrier_expect(uint64_t *, int) {}
DEVICE void store_to_block(int, void *, double, uint64_t *) {}
DEVICE void mbarrier_wait(uint64_t *, int) {}
#endif

/* --- Arithmetic --- */

/* 1 / value, correctly rounded, for a value from 1 to 2 or a NaN. These are the instructions that
 * ptxas makes of an IEEE division, less its branch for extreme values, which would keep a thread
 * from working on several elements at once. A test on the GPU tries every such value. */
DEVICE float reciprocal_of_1_to_2(float value) {
    float estimate;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(value));
    return fmaf(fmaf(-value, estimate, 1), estimate, estimate);
}

/* 1 / sqrt(value) to within 1 ulp, for a value from 2^-100 to 2^200 or a NaN. Likewise, this is
 * CUDA's rsqrt without its branch. The estimate has about 22 correct bits, and one third-order step
 * triples that: estimate * (1 + error / 2 + 3 * error² / 8). */
DEVICE double rsqrt_in_range(double value) {
    double estimate;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(value));
    const double error = fma(-value, estimate * estimate, 1.0);
    return fma(fma(error, 0.375, 0.5), estimate * error, estimate);
}

/* Two 16-bit values share a word, the first in its low half. */
DEVICE float2 unpack_f16(uint32_t word) {
    __half2 pair;
    memcpy(&pair, &word, sizeof word);
    return __half22float2(pair);
}

DEVICE uint32_t pack_f16(float low, float high) {
    const __half2_raw pair = __floats2half2_rn(low, high);
    uint32_t word;
    memcpy(&word, &pair, sizeof word);
    return word;
}

DEVICE uint32_t pack_bf16(float low, float high) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    uint32_t word;
    memcpy(&word, &pair, sizeof word);
    return word;
}

#endif
