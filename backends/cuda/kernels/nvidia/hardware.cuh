/* All that the kernels ask of the hardware. The emulator has a header of the same name. */
#ifndef CUDA_HARDWARE_CUH
#define CUDA_HARDWARE_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#define DEVICE __device__ __forceinline__

template <class T> DEVICE T load(const void *address) { return *static_cast<const T *>(address); }
template <class T> DEVICE void store(void *address, T value) { *static_cast<T *>(address) = value; }

DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char dynamic_memory[];
    return dynamic_memory;
}

DEVICE uint32_t shared_address(const void *shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

/* Starts to copy 8 or 16 bytes into shared memory, past the registers. Unless `present`, they are
 * zeros and the address is not read. */
template <class T> DEVICE void fetch(T *shared, const void *address, bool present) {
#if __CUDA_ARCH__ >= 800
    const size_t source = __cvta_generic_to_global(address);
    if constexpr (sizeof(T) == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                     "l"(source), "r"(present ? 16 : 0)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(shared_address(shared)),
                     "l"(source), "r"(present ? 8 : 0)
                     : "memory");
    }
#else
    *shared = present ? load<T>(address) : T{};
#endif
}

/* Starts to bring an address into the L2 cache. */
DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

/* A kernel may start while the one before it in the stream still runs. It calls this before it
 * loads or stores, and so lets the next one start too. */
DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n"
                 "griddepcontrol.launch_dependents;" ::
                     : "memory");
#endif
}

DEVICE void end_fetch_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all but this thread's latest groups. */
template <int Pending> DEVICE void await_fetches() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

/* The value of the thread whose index differs by `mask`. The whole warp takes part. */
template <class T> DEVICE T exchange(T value, int mask) {
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (size_t i = 0; i < sizeof(T) / 4; i++) words[i] = __shfl_xor_sync(~0U, words[i], mask);
    memcpy(&value, words, sizeof value);
    return value;
}

DEVICE bool any_in_warp(bool condition) { return __any_sync(~0U, condition); }
DEVICE void sync_block() { __syncthreads(); }

/* A barrier for the threads that share threadIdx.y, which is under 4. Were its number in a
 * register, a block would hold all 16 barriers, and fewer blocks would fit a multiprocessor. */
DEVICE void sync_team() {
    asm volatile("{ .reg .pred mine;\n"
                 "setp.eq.u32 mine, %0, 0; @mine bar.sync 1, %1;\n"
                 "setp.eq.u32 mine, %0, 1; @mine bar.sync 2, %1;\n"
                 "setp.eq.u32 mine, %0, 2; @mine bar.sync 3, %1;\n"
                 "setp.eq.u32 mine, %0, 3; @mine bar.sync 4, %1; }" ::"r"(threadIdx.y),
                 "r"(blockDim.x)
                 : "memory");
}

/* The blocks of a cluster send bytes straight into each other's shared memory, where a mailbox
 * counts them. Unlike a cluster barrier, that does not wait for the sender's other accesses.
 * The planner asks for clusters only of code built for sm_90 or later. */
#if __CUDA_ARCH__ >= 900
DEVICE void open_mailbox(uint64_t *mailbox) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;\n"
                 "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(mailbox))
                 : "memory");
}

DEVICE uint32_t cluster_index() { return __clusterIdx().x; }
DEVICE uint32_t rank_in_cluster() { return __clusterRelativeBlockRank(); }

/* The two halves of a barrier for the whole cluster, with room for work between them. */
DEVICE void greet_cluster() { __cluster_barrier_arrive_relaxed(); }
DEVICE void await_cluster() { __cluster_barrier_wait(); }

/* One thread says this once for each delivery, before or after its bytes come. */
DEVICE void expect_mail(uint64_t *mailbox, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(mailbox)),
                 "r"(bytes)
                 : "memory");
}

/* `place` and `mailbox` are given as this block's, and mean those of block `rank`. */
DEVICE void send_mail(int rank, void *place, uint64_t *mailbox, uint64_t value) {
    asm volatile("{ .reg .b32 place, mailbox;\n"
                 "mapa.shared::cluster.u32 place, %1, %0;\n"
                 "mapa.shared::cluster.u32 mailbox, %2, %0;\n"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64"
                 " [place], %3, [mailbox]; }" ::"r"(rank),
                 "r"(shared_address(place)), "r"(shared_address(mailbox)), "l"(value)
                 : "memory");
}

/* Waits for the mailbox's next delivery. `parity` is that of the number of earlier ones. */
DEVICE void await_mail(uint64_t *mailbox, int parity) {
    uint32_t delivered;
    do {
        asm volatile("{ .reg .pred done;\n"
                     "mbarrier.try_wait.parity.shared.b64 done, [%1], %2;\n"
                     "selp.b32 %0, 1, 0, done; }"
                     : "=r"(delivered)
                     : "r"(shared_address(mailbox)), "r"(parity)
                     : "memory");
    } while (!delivered);
}
#else
DEVICE void open_mailbox(uint64_t *) {}
DEVICE uint32_t cluster_index() { return 0; }
DEVICE uint32_t rank_in_cluster() { return 0; }
DEVICE void greet_cluster() { __trap(); }
DEVICE void await_cluster() {}
DEVICE void expect_mail(uint64_t *, int) {}
DEVICE void send_mail(int, void *, uint64_t *, uint64_t) {}
DEVICE void await_mail(uint64_t *, int) {}
#endif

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
