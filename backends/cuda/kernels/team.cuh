/* How the threads that hold one row add it up, in the order of docs/numerics.md.
 *
 * Each thread brings the totals of its chains. Shuffles reduce a segment's 64 lanes to 16, which
 * are then added across the segments of a warp, the warps of a block, and the blocks of a cluster.
 * The fold adds the 16 lanes last, and every thread of the team gets the result. */
#ifndef CUDA_TEAM_CUH
#define CUDA_TEAM_CUH

#include "pairs.cuh"
#include "tiling.cuh"

/* A block holds at most `Barriers` teams of several warps. */
template <class T, int Barriers = 1> class Team {
  public:
    /* A thread's part of the 16 lanes: two where 8 threads hold a segment, and one where 16 do. */
    template <class Sum> using Lanes = std::conditional_t<T::lanes == 8, Two<Sum>, Sum>;

    DEVICE explicit Team(const grid_shape &shape) : grid(shape) {
        if (!in_cluster()) return;
        if (threadIdx.x < 2) mbarrier_init(mbarriers() + threadIdx.x);
        cluster_arrive();
    }

    /* Comes before the first sum. Then every block of the cluster is ready to receive. */
    DEVICE void wait_for_cluster() const {
        if (in_cluster()) cluster_wait();
    }

    /* A block's shared memory must last while other blocks may address it. So a thread says when it
     * has taken its last sum, and before it exits it waits until all have. */
    DEVICE void finish_sums() const {
        if (in_cluster()) cluster_arrive();
    }
    DEVICE void wait_before_exit() const { wait_for_cluster(); }

    /* A whole dot() of docs/numerics.md. Every thread of the warp and of the team must call it. */
    template <class Sum> DEVICE Sum sum(const Sum (&chains)[T::lanes]) {
        return fold<Sum>(add_segments(reduce_segment(chains)));
    }

    /* Adds a segment's four vectors of 16 lanes. */
    template <class Sum> DEVICE static Lanes<Sum> reduce_segment(const Sum (&c)[T::lanes]) {
        using Four = Two<Two<Sum>>;
        if constexpr (T::run == 1) {
            return (c[0] + c[1]) + (c[2] + c[3]);
        } else if constexpr (T::lanes == 4) {
            const Two<Sum> half = trade(Two<Sum>{c[0], c[1]}, Two<Sum>{c[2], c[3]}, 4);
            return trade(half.first, half.second, 8);
        } else if constexpr (T::run == 4) {
            const Four half =
                trade(Four{{c[0], c[1]}, {c[4], c[5]}}, Four{{c[2], c[3]}, {c[6], c[7]}}, 4);
            return half.first + half.second;
        } else {
            const Four half =
                trade(Four{{c[0], c[1]}, {c[2], c[3]}}, Four{{c[4], c[5]}, {c[6], c[7]}}, 2);
            return trade(half.first, half.second, 4);
        }
    }

    /* Which of the 16 lanes reduce_segment leaves with this thread, where 16 hold a segment. */
    DEVICE static uint32_t lane() {
        static_assert(T::segment_threads == FOLD_LANES, "a thread has one lane");
        const uint32_t t = threadIdx.x % FOLD_LANES;
        return T::run == 1 ? t : t % 4 * 4 + t / 4 % 2 * 2 + t / 8;
    }

    /* Adds the lanes of all of the team's segments in pairs. */
    template <class ThreadLanes> DEVICE ThreadLanes add_segments(ThreadLanes lanes) {
        if constexpr (!T::narrow) {
#pragma unroll
            for (int mask = T::segment_threads; mask < WARP; mask *= 2) {
                const bool is_in_team = mask < static_cast<int>(blockDim.x);
                lanes = choose(is_in_team, lanes + shuffle_xor(lanes, mask), lanes);
            }
            if (blockDim.x > WARP) lanes = add_warps(lanes);
        }
        return lanes;
    }

    /* Adds lanes that are 8, 4, 2 and 1 apart. The masks say which threads hold such lanes. */
    template <class Sum> DEVICE static Sum fold(Lanes<Sum> lanes) {
        const auto add_across = [&](auto... masks) {
            ((lanes = lanes + shuffle_xor(lanes, masks)), ...);
        };
        if constexpr (T::lanes == 8) {
            T::run == 8 ? add_across(1, 2, 4) : add_across(2, 1, 4);
            return (lanes.first + lanes.second) + Sum{};
        } else {
            T::run == 1 ? add_across(8, 4, 2, 1) : add_across(2, 1, 4, 8);
            return lanes + Sum{};
        }
    }

  private:
    const grid_shape &grid;
    int sums_taken = 0; /* across warps, modulo 4 */

    DEVICE static int warps() { return static_cast<int>(blockDim.x / WARP); }
    DEVICE int blocks() const { return T::has_slices ? grid.cluster : 1; }
    DEVICE bool in_cluster() const { return blocks() > 1; }

    /* Two threads add their lanes and keep half of the sums each: the lower thread those of `low`.
     * That takes half the shuffles of giving both threads all of the sums. */
    template <class Half> DEVICE static Half trade(Half low, Half high, int mask) {
        const bool upper = threadIdx.x & mask;
        return choose(upper, high, low) + shuffle_xor(choose(upper, low, high), mask);
    }

    /* The 16 lanes of one warp or block. */
    template <class ThreadLanes> struct alignas(TABLE_ENTRY_BYTES) Entry {
        ThreadLanes lanes[T::segment_threads];

        DEVICE ThreadLanes &mine() { return lanes[threadIdx.x % T::segment_threads]; }
    };

    /* Shared memory starts with two mbarriers, in the room of one entry. Each team then has two
     * tables, with an entry for each of its warps and for each block of the cluster. */
    DEVICE static uint64_t *mbarriers() { return reinterpret_cast<uint64_t *>(shared_memory()); }

    /* Adds `count` entries in pairs. Each segment's threads take `Length` of them. */
    template <int Length, class ThreadLanes>
    DEVICE static ThreadLanes add_entries(Entry<ThreadLanes> *table, int count) {
        const int first = static_cast<int>(threadIdx.x % WARP / T::segment_threads * Length);
        ThreadLanes lanes = pairs<Length>(
            [&](int i) { return i < count - first ? (table + first)[i].mine() : ThreadLanes{}; });
#pragma unroll
        for (int mask = T::segment_threads; mask < WARP; mask *= 2)
            lanes = lanes + shuffle_xor(lanes, mask);
        return lanes;
    }

    template <class ThreadLanes>
    DEVICE static ThreadLanes add_table(Entry<ThreadLanes> *table, int count) {
        constexpr int most = 16, length = most * T::segment_threads / WARP;
        static_assert(MAX_THREADS / WARP <= most && MAX_CLUSTER <= most, "the table is too long");
        return count <= most / 2 ? add_entries<length / 2>(table, count)
                                 : add_entries<length>(table, count);
    }

    /* Sums use the two tables by turns, so one barrier is enough: whoever writes a table again has
     * passed a barrier that the table's readers reached after reading, or has received lanes that
     * were sent after such a barrier. */
    template <class ThreadLanes> DEVICE ThreadLanes add_warps(ThreadLanes lanes) {
        static_assert(sizeof(Entry<ThreadLanes>) == TABLE_ENTRY_BYTES,
                      "the planner sizes the tables");
        const int turn = sums_taken & 1, parity = sums_taken >> 1;
        sums_taken = (sums_taken + 1) & 3;
        auto *table = reinterpret_cast<Entry<ThreadLanes> *>(shared_memory()) + 1;
        table += (2 * static_cast<int>(threadIdx.y) + turn) * (warps() + blocks());
        if (threadIdx.x % WARP < T::segment_threads) table[threadIdx.x / WARP].mine() = lanes;
        sync_team<Barriers>();
        lanes = add_table(table, warps());
        if (!in_cluster()) return lanes;
        return add_blocks(lanes, table + warps(), mbarriers() + turn, parity);
    }

    template <class ThreadLanes>
    DEVICE static void send(int receiver, ThreadLanes *place, ThreadLanes lanes,
                            uint64_t *mbarrier) {
        if constexpr (std::is_floating_point_v<ThreadLanes>) {
            store_to_block(receiver, place, lanes, mbarrier);
        } else {
            send(receiver, &place->first, lanes.first, mbarrier);
            send(receiver, &place->second, lanes.second, mbarrier);
        }
    }

    /* The threads of segment i send this block's lanes to block i. The planner sees to it that a
     * block has as many segments as its cluster has blocks. */
    template <class ThreadLanes>
    DEVICE ThreadLanes add_blocks(ThreadLanes lanes, Entry<ThreadLanes> *table, uint64_t *mbarrier,
                                  int parity) const {
        const int receiver = static_cast<int>(threadIdx.x / T::segment_threads);
        if (threadIdx.x == 0)
            mbarrier_expect(mbarrier, grid.cluster * T::segment_threads * int{sizeof lanes});
        if (receiver < grid.cluster)
            send(receiver, &table[rank_in_cluster()].mine(), lanes, mbarrier);
        mbarrier_wait(mbarrier, parity);
        return add_table(table, grid.cluster);
    }
};

#endif
