/* Adds up a row across the threads that hold it, in the order of docs/reference/numerics.md.
 * kernels/sizes.h defines the words.
 *
 * Each thread brings the totals of its chains, and every thread of the row gets the sum:
 *
 *   1. reduce_segment   shuffles turn a segment's 64 chains into 16 subtotals
 *   2. add_segments     those are added across the segments of a warp by shuffles, across the warps
 *                       of a block through a table in shared memory, and across the blocks of a
 *                       cluster through each other's tables
 *   3. fold             shuffles add the 16 subtotals
 *
 * A kernel calls wait_until_ready before its first sum, finish_sums after its last, and
 * wait_before_exit at its end. Outside a cluster, those three do nothing. */
#ifndef CUDA_KERNELS_REDUCE_ROW_REDUCER_CUH
#define CUDA_KERNELS_REDUCE_ROW_REDUCER_CUH

#include <type_traits>

#include "kernels/reduce/pairwise.cuh"
#include "kernels/tables.h"
#include "kernels/tile/tiling.cuh"

/* A row that takes several warps needs a barrier of its own, and `Barriers` is the most such rows
 * that a block works on at once. A `Sum` is a float, a double, or Two floats. */
template <class Tiling, int Barriers = 1> class RowReducer {
  public:
    /* One thread's subtotals: two where 8 threads hold a segment, and one where 16 do. */
    template <class Sum> using SubtotalsOf = std::conditional_t<Tiling::chains == 8, Two<Sum>, Sum>;

    DEVICE explicit RowReducer(const grid_params &shape) : grid(shape) {
        if (!in_cluster()) return;
        if (threadIdx.x < TABLES_PER_ROW) mbarrier_init(mbarriers() + threadIdx.x);
        cluster_arrive();
    }

    /* Waits until every block of the cluster has set up its mbarriers, and so can receive. */
    DEVICE void wait_until_ready() const {
        if (in_cluster()) cluster_wait();
    }

    /* A block's shared memory must last while other blocks may address it. So a thread says when it
     * has taken its last sum, and before it exits it waits until all have. */
    DEVICE void finish_sums() const {
        if (in_cluster()) cluster_arrive();
    }
    DEVICE void wait_before_exit() const {
        if (in_cluster()) cluster_wait();
    }

    /* All three steps. Every thread of the warp and of the row must call it. */
    template <class Sum> DEVICE Sum sum(const Sum (&chains)[Tiling::chains]) {
        return fold<Sum>(add_segments(reduce_segment(chains)));
    }

    /* Subtotal j is (chain j + chain j+16) + (chain j+32 + chain j+48). The tiling decides which
     * threads hold those four. Below, t is the thread's index within its segment. */
    template <class Sum>
    DEVICE static SubtotalsOf<Sum> reduce_segment(const Sum (&c)[Tiling::chains]) {
        using Four = Two<Two<Sum>>;
        if constexpr (Tiling::vector_size == 1) {
            /* Thread t holds the chains t, t+16, t+32 and t+48, and so needs no shuffle. */
            return (c[0] + c[1]) + (c[2] + c[3]);
        } else if constexpr (Tiling::chains == 4) {
            /* It holds 4t to 4t+3. Chains 16 apart are 4 threads apart. */
            const Two<Sum> half =
                reduce_scatter(Two<Sum>{c[0], c[1]}, Two<Sum>{c[2], c[3]}, threadIdx.x, 4);
            return reduce_scatter(half.first, half.second, threadIdx.x, 8);
        } else if constexpr (Tiling::vector_size == 4) {
            /* It holds 4t to 4t+3, and the four chains that are 32 further on. */
            const Four half = reduce_scatter(Four{{c[0], c[1]}, {c[4], c[5]}},
                                             Four{{c[2], c[3]}, {c[6], c[7]}}, threadIdx.x, 4);
            return half.first + half.second;
        } else {
            /* It holds 8t to 8t+7. Chains 16 apart are 2 threads apart. */
            const Four half = reduce_scatter(Four{{c[0], c[1]}, {c[2], c[3]}},
                                             Four{{c[4], c[5]}, {c[6], c[7]}}, threadIdx.x, 2);
            return reduce_scatter(half.first, half.second, threadIdx.x, 4);
        }
    }

    /* Which subtotal reduce_segment leaves with this thread, where 16 threads hold a segment. */
    DEVICE static uint32_t subtotal_index() {
        static_assert(Tiling::segment_threads == SUBTOTALS, "a thread must have one subtotal");
        const uint32_t t = threadIdx.x % SUBTOTALS;
        /* The thread's two low bits choose a vector of chains. Its third and fourth bits chose the
         * halves that reduce_scatter kept of that vector. */
        return Tiling::vector_size == 1 ? t : t % 4 * 4 + t / 4 % 2 * 2 + t / 8;
    }

    /* Adds the subtotals of all of the row's segments pairwise. */
    template <class Subtotals> DEVICE Subtotals add_segments(Subtotals own) {
        if constexpr (!Tiling::narrow) {
#pragma unroll
            for (int mask = Tiling::segment_threads; mask < WARP_SIZE; mask *= 2) {
                const bool is_same_row = mask < static_cast<int>(blockDim.x);
                own = choose(is_same_row, own + shuffle_xor(own, mask), own);
            }
            if (blockDim.x > WARP_SIZE) own = add_warps(own);
        }
        return own;
    }

    /* Adds the subtotals whose indices are 8, 4, 2 and 1 apart, and then 0.0, which erases the sign
     * of a zero. Each shuffle mask is the distance between the lanes that hold such subtotals,
     * which depends on where reduce_segment left them. If a thread has two subtotals, their indices
     * are 1 apart, so it takes the last step without a shuffle. */
    template <class Sum> DEVICE static Sum fold(SubtotalsOf<Sum> own) {
        const auto add_across_lanes = [&](auto... masks) {
            ((own = own + shuffle_xor(own, masks)), ...);
        };
        if constexpr (Tiling::chains == 8) {
            if constexpr (Tiling::vector_size == 8) {
                add_across_lanes(1, 2, 4);
            } else {
                add_across_lanes(2, 1, 4);
            }
            return (own.first + own.second) + Sum{};
        } else {
            if constexpr (Tiling::vector_size == 1) {
                add_across_lanes(8, 4, 2, 1);
            } else {
                add_across_lanes(2, 1, 4, 8);
            }
            return own + Sum{};
        }
    }

  private:
    const grid_params &grid;
    /* How many sums have gone through the tables, modulo 4. The low bit is the next sum's table and
     * mbarrier, and the high bit is that mbarrier's phase. */
    int sums_taken = 0;

    DEVICE static int row_warps() { return static_cast<int>(blockDim.x / WARP_SIZE); }
    DEVICE int cluster_blocks() const { return Tiling::has_slices ? grid.cluster_blocks : 1; }
    DEVICE bool in_cluster() const { return cluster_blocks() > 1; }

    /* An entry of a table, as kernels/tables.h lays them out. */
    template <class Subtotals> struct alignas(TABLE_ENTRY_BYTES) Entry {
        Subtotals of_thread[Tiling::segment_threads];

        DEVICE Subtotals &own() { return of_thread[threadIdx.x % Tiling::segment_threads]; }
    };

    DEVICE static uint64_t *mbarriers() { return reinterpret_cast<uint64_t *>(shared_memory()); }

    /* Adds `count` entries pairwise. Each warp does all of that by itself: the threads of each of
     * its segments take `Length` entries, and shuffles add their results. */
    template <int Length, class Subtotals>
    DEVICE static Subtotals add_entries(Entry<Subtotals> *table, int count) {
        const int first =
            static_cast<int>(threadIdx.x % WARP_SIZE / Tiling::segment_threads * Length);
        Subtotals own = pairwise_sum<Length>(
            [&](int i) { return i < count - first ? (table + first)[i].own() : Subtotals{}; });
#pragma unroll
        for (int mask = Tiling::segment_threads; mask < WARP_SIZE; mask *= 2)
            own = own + shuffle_xor(own, mask);
        return own;
    }

    /* Short tables are common, and get code that reads half as many entries. */
    template <class Subtotals>
    DEVICE static Subtotals add_table(Entry<Subtotals> *table, int count) {
        constexpr int most = 16, length = most * Tiling::segment_threads / WARP_SIZE;
        static_assert(MAX_BLOCK_THREADS / WARP_SIZE <= most && MAX_CLUSTER_BLOCKS <= most,
                      "a table can have more entries than this adds");
        return count <= most / 2 ? add_entries<length / 2>(table, count)
                                 : add_entries<length>(table, count);
    }

    /* Each warp writes its subtotals to a table, and after a barrier each warp adds up that table.
     *
     * No second barrier has to protect the readers, because sums use the row's two tables
     * alternately. A warp writes a table again only after the barrier of the sum in between, which
     * every reader reached after reading. Another block does so only after it has received the
     * subtotals of that sum, which were sent after the same barrier. */
    template <class Subtotals> DEVICE Subtotals add_warps(Subtotals own) {
        static_assert(sizeof(Entry<Subtotals>) == TABLE_ENTRY_BYTES, "the subtotals do not fit");
        const int which = sums_taken & 1, phase = sums_taken >> 1;
        sums_taken = (sums_taken + 1) & 3;
        auto *table = reinterpret_cast<Entry<Subtotals> *>(shared_memory()) + MBARRIER_ENTRIES;
        const int table_index = tables_before_row(static_cast<int>(threadIdx.y)) + which;
        table += table_index * entries_per_table(row_warps(), cluster_blocks());
        if (threadIdx.x % WARP_SIZE < Tiling::segment_threads)
            table[threadIdx.x / WARP_SIZE].own() = own;
        sync_row_threads<Barriers>();
        own = add_table(table, row_warps());
        if (!in_cluster()) return own;
        return add_blocks(own, table + row_warps(), mbarriers() + which, phase);
    }

    template <class Subtotals>
    DEVICE static void send(int receiver, Subtotals *place, Subtotals own, uint64_t *mbarrier) {
        if constexpr (std::is_floating_point_v<Subtotals>) {
            store_to_block(receiver, place, own, mbarrier);
        } else {
            send(receiver, &place->first, own.first, mbarrier);
            send(receiver, &place->second, own.second, mbarrier);
        }
    }

    /* The threads of segment i send this block's subtotals to block i. The planner sees to it that
     * a block has at least as many segments as its cluster has blocks. */
    template <class Subtotals>
    DEVICE Subtotals add_blocks(Subtotals own, Entry<Subtotals> *table, uint64_t *mbarrier,
                                int phase) const {
        const int receiver = static_cast<int>(threadIdx.x / Tiling::segment_threads);
        if (threadIdx.x == 0)
            mbarrier_expect(mbarrier,
                            grid.cluster_blocks * Tiling::segment_threads * int{sizeof own});
        if (receiver < grid.cluster_blocks)
            send(receiver, &table[rank_in_cluster()].own(), own, mbarrier);
        mbarrier_wait(mbarrier, phase);
        return add_table(table, grid.cluster_blocks);
    }
};

#endif
