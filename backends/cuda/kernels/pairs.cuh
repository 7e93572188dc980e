/* pairs() of docs/numerics.md: adding a list as a binary tree, in one thread or across a block.
 * Zeros that pad a list change only the sign of a zero, which the last step of each sum erases. */
#ifndef CUDA_PAIRS_CUH
#define CUDA_PAIRS_CUH

#include <type_traits>

#include "tiling.cuh"

/* Two sums that are added side by side. */
template <class Sum> struct alignas(sizeof(Sum) == 4 ? 8 : 16) Two { Sum first, second; };

template <class Sum> DEVICE Two<Sum> operator+(Two<Sum> a, Two<Sum> b) {
    return {a.first + b.first, a.second + b.second};
}

/* Member by member, since choosing between whole structs would put them in local memory. */
template <class Sum> DEVICE Sum choose(bool condition, Sum yes, Sum no) {
    return condition ? yes : no;
}
template <class Sum> DEVICE Two<Sum> choose(bool condition, Two<Sum> yes, Two<Sum> no) {
    return {choose(condition, yes.first, no.first), choose(condition, yes.second, no.second)};
}

/* Adds item(0) to item(N - 1). N is a power of two. */
template <int N, class Item> DEVICE auto pairs(Item item, int first = 0) {
    if constexpr (N == 1) {
        return item(first);
    } else {
        const auto left = pairs<N / 2>(item, first);
        return left + pairs<N / 2>(item, first + N / 2);
    }
}

/* Adds item(0) to item(length - 1), for any length under Unroll << Depth. It asks for them in
 * order, `Unroll` at a time, so that their loads overlap. Finished subtrees wait on a stack, and
 * merge as the digits of a binary counter carry. */
template <int Unroll, int Depth, class Index, class Item>
DEVICE auto long_pairs(Index length, Item item) {
    using Sum = decltype(item(length));
    Sum stack[Depth];
    int depth = 0;
    for (Index done = 0;; done += Unroll) {
        Sum items[Unroll];
#pragma unroll
        for (int i = 0; i < Unroll; i++) items[i] = i < length - done ? item(done + i) : Sum{};
        Sum sum = pairs<Unroll>([&](int i) { return items[i]; });
        const bool is_last = length - done <= Unroll;
        for (Index carry = done / Unroll; is_last ? depth > 0 : carry & 1; carry >>= 1)
            sum = stack[--depth] + sum;
        if (is_last) return sum;
        stack[depth++] = sum;
    }
}

/* Adds the values of the threads that share threadIdx.x, in the order of threadIdx.y. Those with
 * threadIdx.y 0 get the sums. blockDim.y is a power of two, and `table` is idle shared memory with
 * room for the values of every thread. */
template <int N> DEVICE void pairs_across_block(float (&values)[N], float *table) {
    constexpr int run = N < 4 ? N : 4;
    struct alignas(run * sizeof(float)) Run {
        float values[run];
    };
    Run *mine = reinterpret_cast<Run *>(table) + thread_in_block();
    const auto threads = static_cast<int>(blockDim.x * blockDim.y);
    const auto place_of = [&](int i) { return i / run * threads; };
#pragma unroll 1
    for (uint32_t distance = 1; distance < blockDim.y; distance *= 2) {
        const uint32_t place_in_pair = threadIdx.y & (2 * distance - 1);
        if (place_in_pair == distance) {
#pragma unroll
            for (int i = 0; i < N; i += run) {
                Run given;
                memcpy(given.values, &values[i], sizeof given);
                mine[place_of(i)] = given;
            }
        }
        sync_block();
        if (place_in_pair == 0) {
#pragma unroll
            for (int i = 0; i < N; i += run) {
                const Run taken = mine[place_of(i) + static_cast<int>(distance * blockDim.x)];
#pragma unroll
                for (int e = 0; e < run; e++) values[i + e] += taken.values[e];
            }
        }
    }
}

#endif
