/* The threads that hold one row, and how they add it up in the order of docs/numerics.md. */
#ifndef CUDA_TEAM_CUH
#define CUDA_TEAM_CUH

#include "elements.cuh"

template <class T> struct Two { T first, second; };

template <class T> DEVICE Two<T> operator+(Two<T> a, Two<T> b) {
    return {a.first + b.first, a.second + b.second};
}

/* Member by member, since choosing between whole structs would put them in local memory. */
template <class T> DEVICE T choose(bool condition, T yes, T no) { return condition ? yes : no; }
template <class T> DEVICE Two<T> choose(bool condition, Two<T> yes, Two<T> no) {
    return {choose(condition, yes.first, no.first), choose(condition, yes.second, no.second)};
}

/* pairs() of item(first) to item(first + length - 1), for a length of 1 to the power of two N. */
template <int N, class Index, class Item> DEVICE auto pairs(Index first, Index length, Item item) {
    if constexpr (N == 1) {
        return item(first);
    } else {
        const auto left = pairs<N / 2>(first, length, item);
        return length > N / 2 ? left + pairs<N / 2>(first + N / 2, length - N / 2, item) : left;
    }
}

/* pairs() of any number of items, 0 included, taken `Batch` at a time to overlap their loads.
 * Finished subtrees wait on a stack, and merge as the digits of a binary counter carry. */
template <class T, int Batch, int Depth, class Item>
DEVICE T long_pairs(int64_t first, int64_t length, Item item) {
    T stack[Depth];
    int depth = 0;
    for (int64_t done = 0; done < length; done += Batch) {
        T items[Batch];
#pragma unroll
        for (int i = 0; i < Batch; i++) items[i] = done + i < length ? item(first + done + i) : T{};
        T sum = pairs<Batch>(0, Batch, [&](int i) { return items[i]; });
        for (int64_t carry = done / Batch; carry & 1; carry >>= 1) sum = stack[--depth] + sum;
        stack[depth++] = sum;
    }
    T total{};
    while (depth > 0) total = stack[--depth] + total;
    return total;
}

/* The aligned run of a list that falls to one of `takers`. Its length may be 0. */
struct Portion {
    int64_t first, length;

    DEVICE Portion(int64_t count, int takers, int taker) : length(1) {
        while (length * takers < count) length *= 2;
        first = length * taker;
        if (first + length > count) length = first < count ? count - first : 0;
    }
};

/* The 16 lanes that are left of a sum lie in an octet, two to a thread. Teams of several warps
 * share a block only where they are `Neighbourly`. */
template <class L, bool Neighbourly = false> class Team {
  public:
    DEVICE explicit Team(const grid_shape &shape) : grid(shape) {
        if (!in_cluster()) return;
        if (threadIdx.x < 2) open_mailbox(mailboxes() + threadIdx.x);
        greet_cluster();
    }

    /* Before the first sum: after this, every block of the cluster has its mailboxes open. */
    DEVICE void gather() const {
        if (in_cluster()) await_cluster();
    }

    /* After the last sum. A block's shared memory must last while others may address it. */
    DEVICE void begin_leaving() const {
        if (in_cluster()) greet_cluster();
    }
    DEVICE void leave() const { gather(); }

    /* Which of the 16 lanes this thread has as `first` (0) or `second` (1). */
    DEVICE static int lane(int which) {
        const int t = static_cast<int>(threadIdx.x % OCTET);
        if (L::run == 1) return 8 * which + t;
        return (L::run == 8 ? 8 * (t & 1) + 2 * (t & 2) : 4 * (t & 3)) + t / 4 * 2 + which;
    }

    /* A whole dot() from this thread's chains. Every thread of the team gets the result. */
    template <class T> DEVICE T sum(const T (&chains)[8]) { return fold(join(segment(chains))); }

    /* Adds a segment's four vectors. In a shuffle each thread gives away half of its lanes and
     * receives its partner's part of the other half. */
    template <class T> DEVICE static Two<T> segment(const T (&c)[8]) {
        if constexpr (L::run == 8) {
            using Four = Two<Two<T>>;
            const Four half =
                trade(Four{{c[0], c[1]}, {c[2], c[3]}}, Four{{c[4], c[5]}, {c[6], c[7]}}, 2);
            return trade(half.first, half.second, 4);
        } else if constexpr (L::run == 4) {
            using Four = Two<Two<T>>;
            const Four half =
                trade(Four{{c[0], c[1]}, {c[4], c[5]}}, Four{{c[2], c[3]}, {c[6], c[7]}}, 4);
            return half.first + half.second;
        } else {
            return {(c[0] + c[2]) + (c[4] + c[6]), (c[1] + c[3]) + (c[5] + c[7])};
        }
    }

    /* Adds the lanes of all the team's octets in pairs: across a warp, a block, then a cluster. */
    template <class T> DEVICE Two<T> join(Two<T> lanes) {
        if constexpr (!L::narrow) {
            if (blockDim.x > 8) lanes = lanes + exchange(lanes, 8);
            if (blockDim.x > 16) lanes = lanes + exchange(lanes, 16);
            if (blockDim.x > WARP) lanes = join_warps(lanes);
        }
        return lanes;
    }

    template <class T> DEVICE static T fold(Two<T> lanes) {
        if constexpr (L::run == 1) {
            T sum = lanes.first + lanes.second;
#pragma unroll
            for (int mask = 4; mask > 0; mask /= 2) sum = sum + exchange(sum, mask);
            return sum + T{};
        } else {
            lanes = lanes + exchange(lanes, L::run == 8 ? 1 : 2);
            lanes = lanes + exchange(lanes, L::run == 8 ? 2 : 1);
            lanes = lanes + exchange(lanes, 4);
            return (lanes.first + lanes.second) + T{};
        }
    }

  private:
    const grid_shape &grid;
    int sums_taken = 0;

    DEVICE bool in_cluster() const { return !L::narrow && grid.cluster > 1; }

    template <class T> DEVICE static T trade(T low, T high, int mask) {
        const bool upper = threadIdx.x & mask;
        return choose(upper, high, low) + exchange(choose(upper, low, high), mask);
    }

    template <class T> struct alignas(TABLE_ENTRY_BYTES) Entry {
        struct alignas(sizeof(Two<T>)) {
            Two<T> lanes;
        } threads[OCTET];

        DEVICE Two<T> &mine() { return threads[threadIdx.x % OCTET].lanes; }
    };

    /* Shared memory starts with two mailboxes, in the room of one entry, and then has two tables
     * for each team. */
    DEVICE static uint64_t *mailboxes() { return reinterpret_cast<uint64_t *>(shared_memory()); }

    /* Each octet takes a quarter of the table. */
    template <class T> DEVICE static Two<T> add_table(Entry<T> *table, int count) {
        constexpr int quarter = 4;
        static_assert(MAX_THREADS <= 4 * quarter * WARP && MAX_CLUSTER <= 4 * quarter, "too long");
        const int first = static_cast<int>(threadIdx.x % WARP / OCTET * quarter);
        Two<T> lanes = pairs<quarter>(0, quarter, [&](int i) {
            return i < count - first ? (table + first)[i].mine() : Two<T>{};
        });
        lanes = lanes + exchange(lanes, 8);
        return lanes + exchange(lanes, 16);
    }

    /* Sums use the two tables by turns, so one barrier is enough: whoever writes a table again has
     * passed a barrier that its readers reached after reading, or has mail sent after one. */
    template <class T> DEVICE Two<T> join_warps(Two<T> lanes) {
        static_assert(sizeof(Entry<T>) == TABLE_ENTRY_BYTES, "the planner sizes the tables");
        const uint32_t thread = threadIdx.x;
        const auto warps = static_cast<int>(blockDim.x / WARP);
        const int turn = sums_taken & 1, parity = sums_taken >> 1;
        sums_taken = (sums_taken + 1) & 3;
        auto *table = reinterpret_cast<Entry<T> *>(shared_memory()) + 1;
        table += (2 * static_cast<int>(threadIdx.y) + turn) * (warps + grid.cluster);
        if (thread % WARP < OCTET) table[thread / WARP].mine() = lanes;
        Neighbourly ? sync_team() : sync_block();
        lanes = add_table(table, warps);
        if (grid.cluster == 1) return lanes;
        return join_blocks(lanes, table + warps, mailboxes() + turn, parity);
    }

    /* Octet i sends this block's lanes to block i. */
    template <class T>
    DEVICE Two<T> join_blocks(Two<T> lanes, Entry<T> *table, uint64_t *mailbox, int parity) const {
        constexpr int count = sizeof lanes / sizeof(uint64_t);
        const int octet = static_cast<int>(threadIdx.x / OCTET);
        const int rank = static_cast<int>(rank_in_cluster());
        if (threadIdx.x == 0) expect_mail(mailbox, grid.cluster * OCTET * int{sizeof lanes});
        if (octet < grid.cluster) {
            uint64_t words[count];
            memcpy(words, &lanes, sizeof lanes);
            auto *place = reinterpret_cast<uint64_t *>(&table[rank].mine());
#pragma unroll
            for (int i = 0; i < count; i++) send_mail(octet, place + i, mailbox, words[i]);
        }
        await_mail(mailbox, parity);
        return add_table(table, grid.cluster);
    }
};

/* A thread's place. Along x the grid counts batches of teams, a cluster to each, along y the
 * slices of rows that no cluster holds, and along z the groups. */
template <class L> struct Place {
    uint32_t batch = blockIdx.x, slice = 0;

    DEVICE explicit Place(const grid_shape &grid) {
        if (L::narrow) return;
        slice = grid.cluster > 1 ? rank_in_cluster() : blockIdx.y;
        if (grid.cluster > 1) batch = cluster_index();
    }

    DEVICE static uint32_t slice_width() {
        return (L::narrow ? uint32_t{OCTET} : blockDim.x) * L::count;
    }
    DEVICE uint32_t slice_start() const { return slice * slice_width(); }
    DEVICE Columns<L> columns(const grid_shape &grid) const {
        return Columns<L>::of(threadIdx.x, slice_start(), grid.columns);
    }
};

#endif
