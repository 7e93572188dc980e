/* Pairwise summation, which docs/reference/numerics.md calls pairs(): a list is added as a binary
 * tree.
 *
 * These functions pad a list with zeros as they please. That can change only the sign of a zero,
 * which the last step of every sum erases. */
#ifndef CUDA_KERNELS_REDUCE_PAIRWISE_CUH
#define CUDA_KERNELS_REDUCE_PAIRWISE_CUH

#include "kernels/tile/tiling.cuh"

/* Two independent sums that are taken side by side. The alignment lets one access move both. */
template <class Sum> struct alignas(sizeof(Sum) == 4 ? 8 : 16) Two { Sum first, second; };

template <class Sum> DEVICE Two<Sum> operator+(Two<Sum> a, Two<Sum> b) {
    return {a.first + b.first, a.second + b.second};
}

/* `condition ? yes : no`, member by member. Choosing between whole structs would put them in local
 * memory. */
template <class Sum> DEVICE Sum choose(bool condition, Sum yes, Sum no) {
    return condition ? yes : no;
}
template <class Sum> DEVICE Two<Sum> choose(bool condition, Two<Sum> yes, Two<Sum> no) {
    return {choose(condition, yes.first, no.first), choose(condition, yes.second, no.second)};
}

/* The two lanes that differ by `mask` add their values, and each keeps half of the sums: the lower
 * lane those of `low`. That takes half the shuffles of giving both all of the sums. */
template <class Half> DEVICE Half reduce_scatter(Half low, Half high, uint32_t lane, int mask) {
    const bool is_upper = lane & mask;
    return choose(is_upper, high, low) + shuffle_xor(choose(is_upper, low, high), mask);
}

/* Adds N items, from item(first) on. N is a power of two. */
template <int N, class Item> DEVICE auto pairwise_sum(Item item, int first = 0) {
    if constexpr (N == 1) {
        return item(first);
    } else {
        const auto left = pairwise_sum<N / 2>(item, first);
        return left + pairwise_sum<N / 2>(item, first + N / 2);
    }
}

/* Adds item(0) to item(length - 1), for any length under Batch << Depth. It asks for the items in
 * order, `Batch` at a time, so that their loads overlap.
 *
 * The sum of a finished subtree waits on a stack for its sibling. Each trailing 1 bit in a batch's
 * number stands for one subtree that the batch completes, as in the carries of a binary counter.
 * The last batch completes them all. */
template <int Batch, int Depth, class Index, class Item>
DEVICE auto streaming_pairwise_sum(Index length, Item item) {
    using Sum = decltype(item(length));
    Sum stack[Depth];
    int depth = 0;
    for (Index done = 0;; done += Batch) {
        Sum items[Batch];
#pragma unroll
        for (int i = 0; i < Batch; i++) items[i] = i < length - done ? item(done + i) : Sum{};
        Sum sum = pairwise_sum<Batch>([&](int i) { return items[i]; });
        const bool is_last = length - done <= Batch;
        for (Index carry = done / Batch; is_last ? depth > 0 : carry & 1; carry >>= 1)
            sum = stack[--depth] + sum;
        if (is_last) return sum;
        stack[depth++] = sum;
    }
}

/* Adds the values of the threads that share threadIdx.x, in the order of threadIdx.y, and leaves
 * the sums with those whose threadIdx.y is 0. The whole block must call it. blockDim.y is a power
 * of two, and `exchange` is idle shared memory with room for the values of every thread. */
template <int N> DEVICE void pairwise_sum_along_y(float (&values)[N], float *exchange) {
    constexpr int vector_size = N < 4 ? N : 4;
    struct alignas(vector_size * sizeof(float)) Vector {
        float values[vector_size];
    };
    /* The threads' vectors are interleaved, which avoids bank conflicts. */
    Vector *own = reinterpret_cast<Vector *>(exchange) + thread_in_block();
    const auto threads = static_cast<int>(blockDim.x * blockDim.y);
    const auto place_of = [&](int i) { return i / vector_size * threads; };
#pragma unroll 1
    for (uint32_t distance = 1; distance < blockDim.y; distance *= 2) {
        const uint32_t y_in_subtree = threadIdx.y & (2 * distance - 1);
        if (y_in_subtree == distance) {
#pragma unroll
            for (int i = 0; i < N; i += vector_size) {
                Vector sent;
                memcpy(sent.values, &values[i], sizeof sent);
                own[place_of(i)] = sent;
            }
        }
        sync_block();
        if (y_in_subtree == 0) {
#pragma unroll
            for (int i = 0; i < N; i += vector_size) {
                const Vector received = own[place_of(i) + static_cast<int>(distance * blockDim.x)];
#pragma unroll
                for (int j = 0; j < vector_size; j++) values[i + j] += received.values[j];
            }
        }
    }
}

#endif
