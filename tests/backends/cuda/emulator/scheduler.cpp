/* Runs a grid one cluster at a time. A warp goes as far as it can before any other moves, and so
 * does a block, in an order that changes with each launch: a missing barrier then shows as poison
 * or as stale data. Copies into shared memory land at the last moment that they may. */
#include <fenv.h>
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <vector>

#include "fiber.h"
#include "machine.h"

namespace emulator {

const Launch *launch;
Thread *current;

namespace {

constexpr size_t guard_bytes = 4096;

struct AsyncCopy {
    void *shared;
    const void *bytes;
    size_t size;
};

struct Mbarrier {
    uint16_t magic;
    uint8_t parity;
    bool expected;
    int32_t missing;
};
constexpr uint16_t open_magic = 0x600d;

struct Order {
    bool lanes_down, warps_down, blocks_down;
};

struct alignas(128) SharedLine {
    char bytes[128];
};

Thread scheduler, threads[MAX_CLUSTER * MAX_THREADS];
std::vector<AsyncCopy> copies[MAX_CLUSTER * MAX_THREADS];
Block blocks[MAX_CLUSTER];
std::vector<SharedLine> shared_memories[MAX_CLUSTER];
Order order;
unsigned arrived; /* how many of the cluster's barriers every thread has come to */
unsigned
    barrier_after_stores; /* the one that shows that all stores to other blocks have been made */
char problem[256];

unsigned nth(unsigned i, unsigned count, bool down) { return down ? count - 1 - i : i; }

void switch_to(Thread *next) {
    Thread *self = current;
    current = next;
    emulator_switch_stack(&self->stack_pointer, next->stack_pointer);
}

void call_kernel() {
    launch->entry->function(launch->job);
    if (!copies[current - threads].empty()) fault("an asynchronous copy is never awaited");
    /* The next kernel waits for this one alone, and would overtake the one before. */
    if (current->early) fault("the earlier kernels are never awaited");
    if (current->awaited != current->arrivals) fault("the cluster's barrier is never awaited");
    if (current->awaited < barrier_after_stores)
        fault("an exit while a store to another block may be on its way");
}

/* Its frame is never left, so it must have no red zones. */
__attribute__((no_sanitize("address"))) void thread_main() {
    call_kernel();
    yield(Wait::end, 0);
}

void complain(const char *what) {
    if (!*problem) (void)snprintf(problem, sizeof problem, "%s: %s", launch->entry->name, what);
}

/* Until the warp needs other warps. Its threads hand over to each other, the last to us. */
void run_warp(Thread *warp) {
    do {
        switch_to(&warp[nth(0, WARP, order.lanes_down)]);
        bool any = false;
        for (const Thread *lane = warp; lane < warp + WARP; lane++) {
            if (lane->wait != warp->wait || lane->detail != warp->detail)
                return complain("the threads of a warp wait for different things");
            any = any || lane->vote;
        }
        for (Thread *lane = warp; lane < warp + WARP; lane++) lane->verdict = any;
    } while (!*problem && (warp->wait == Wait::shuffle || warp->wait == Wait::vote));
}

/* A warp's state is that of its first thread. */
bool all_wait(const Thread *first, unsigned count, Wait wait) {
    for (unsigned i = 0; i < count; i += WARP)
        if (first[i].wait != wait) return false;
    return true;
}

void lift_barrier(Thread *first, unsigned count, Wait wait) {
    if (!all_wait(first, count, wait)) return;
    for (unsigned i = 0; i < count; i += WARP) first[i].wait = Wait::nothing;
}

bool can_run(const Thread *warp) {
    if (warp->wait == Wait::cluster) return warp->arrivals <= arrived;
    if (warp->wait != Wait::mbarrier) return warp->wait == Wait::nothing;
    return reinterpret_cast<Mbarrier *>(warp->block->shared + warp->detail / 2)->parity !=
           warp->detail % 2;
}

/* Returns whether anything ran. */
bool run_block(Thread *first) {
    const unsigned warps = launch->threads() / WARP;
    bool ran = false;
    for (bool progress = true; progress && !*problem; ran = ran || progress) {
        progress = false;
        lift_barrier(first, launch->threads(), Wait::block);
        for (unsigned team = 0; team < launch->block.y && launch->block.x >= WARP; team++)
            lift_barrier(first + size_t{team} * launch->block.x, launch->block.x, Wait::team);
        for (unsigned i = 0; i < warps && !*problem; i++) {
            Thread *warp = first + size_t{nth(i, warps, order.warps_down)} * WARP;
            if (!can_run(warp)) continue;
            run_warp(warp);
            progress = true;
        }
    }
    return ran;
}

void start_block(unsigned rank, dim3 index) {
    std::vector<SharedLine> &memory = shared_memories[rank];
    memory.resize(std::max(memory.size(), (launch->shared_bytes + guard_bytes) / 128 + 1));
    blocks[rank] = {index, reinterpret_cast<char *>(memory.data())};
    memset(blocks[rank].shared, poison, launch->shared_bytes + guard_bytes);
    ASAN_POISON_MEMORY_REGION(blocks[rank].shared + launch->shared_bytes, guard_bytes);

    for (unsigned i = 0; i < launch->threads(); i++) {
        const unsigned number = rank * launch->threads() + i;
        Thread *thread = &threads[number];
        const bool last = i % WARP == nth(WARP - 1, WARP, order.lanes_down);
        *thread = {};
        thread->stack_pointer = new_fiber(number, thread_main);
        thread->next = last ? &scheduler : order.lanes_down ? thread - 1 : thread + 1;
        thread->index = {i % launch->block.x, i / launch->block.x, 0};
        thread->early = launch->early_start;
        thread->block = &blocks[rank];
        copies[number].clear();
    }
}

void check_guard(const Block &block) {
    const char *guard = block.shared + launch->shared_bytes;
    ASAN_UNPOISON_MEMORY_REGION(guard, guard_bytes);
    if (guard[0] != static_cast<char>(poison) || memcmp(guard, guard + 1, guard_bytes - 1) != 0)
        complain("a store past the end of shared memory");
}

void run_cluster(dim3 first) {
    const unsigned size = launch->cluster, count = size * launch->threads();
    for (unsigned rank = 0; rank < size; rank++)
        start_block(rank, {first.x + rank, first.y, first.z});
    barrier_after_stores = 0;
    for (bool progress = true; progress && !*problem;) {
        progress = false;
        arrived = UINT32_MAX;
        for (unsigned i = 0; i < count; i += WARP) arrived = std::min(arrived, threads[i].arrivals);
        for (unsigned i = 0; i < size; i++)
            progress |=
                run_block(threads + size_t{nth(i, size, order.blocks_down)} * launch->threads());
    }
    if (!all_wait(threads, count, Wait::end)) complain("threads wait for others that never come");
    for (unsigned rank = 0; rank < size; rank++) check_guard(blocks[rank]);
    if (*problem) forget_fibers(count);
}

/* Where a span of this block's shared memory starts. */
unsigned shared_offset(const void *place, size_t size) {
    const auto offset =
        static_cast<size_t>(static_cast<const char *>(place) - current->block->shared);
    if (offset >= launch->shared_bytes || offset + size > launch->shared_bytes ||
        offset % size != 0)
        fault("%zu bytes outside shared memory, or misaligned", size);
    return static_cast<unsigned>(offset);
}

Mbarrier &opened(const Block &block, const uint64_t *mbarrier) {
    auto &found = *reinterpret_cast<Mbarrier *>(block.shared + shared_offset(mbarrier, 8));
    if (found.magic != open_magic) fault("an mbarrier that is not initialized yet");
    return found;
}

void count_bytes(Mbarrier &mbarrier, int bytes) {
    mbarrier.missing += bytes;
    if (!mbarrier.expected || mbarrier.missing != 0) return;
    mbarrier.expected = false;
    mbarrier.parity ^= 1;
}

} // namespace

const char *run(const Launch &work) {
    static uint32_t random;
    random = random * 1664525 + 1013904223;
    order = {(random >> 31 & 1) != 0, (random >> 30 & 1) != 0, (random >> 29 & 1) != 0};
    launch = &work;
    current = &scheduler;
    *problem = '\0';

    /* A GPU knows nothing of the caller's rounding and flush-to-zero modes. */
    fenv_t callers;
    (void)fegetenv(&callers);
    (void)fesetenv(FE_DFL_ENV);
    const unsigned clusters = work.grid.x / work.cluster;
    const unsigned lines = work.grid.y * work.grid.z;
    for (unsigned i = 0; i < lines; i++) {
        const unsigned line = nth(i, lines, order.blocks_down);
        for (unsigned x = 0; x < clusters && !*problem; x++)
            run_cluster({nth(x, clusters, order.blocks_down) * work.cluster, line % work.grid.y,
                         line / work.grid.y});
    }
    (void)fesetenv(&callers);
    launch = nullptr;
    return *problem ? problem : nullptr;
}

void yield(Wait wait, unsigned detail) {
    current->wait = wait;
    current->detail = detail;
    switch_to(current->next);
}

void fault(const char *format, ...) {
    char what[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    (void)snprintf(problem, sizeof problem, "%s, block (%u, %u), thread %u: %s",
                   launch->entry->name, current->block->index.x, current->block->index.y,
                   current->index.x, what);
    switch_to(&scheduler);
}

void copy_async(void *shared, const void *bytes, size_t size) {
    shared_offset(shared, size);
    memset(shared, not_landed, size);
    copies[current - threads].push_back({shared, bytes, size});
}

void wait_for_async_copies() {
    for (const AsyncCopy &copy : copies[current - threads])
        memcpy(copy.shared, copy.bytes, copy.size);
    copies[current - threads].clear();
}

void cluster_arrive() {
    if (current->arrivals++ != current->awaited)
        fault("two arrivals at the cluster's barrier with no wait between");
}

void cluster_wait() {
    if (++current->awaited != current->arrivals)
        fault("a wait at the cluster's barrier with no arrival");
    yield(Wait::cluster, 0);
}

void mbarrier_init(uint64_t *mbarrier) {
    shared_offset(mbarrier, 8);
    new (mbarrier) Mbarrier{open_magic, 0, false, 0};
}

void mbarrier_expect(uint64_t *mbarrier, int bytes) {
    Mbarrier &mine = opened(*current->block, mbarrier);
    if (mine.expected) fault("bytes are expected twice in one phase");
    mine.expected = true;
    count_bytes(mine, bytes);
}

void store_to_block(int rank, void *place, const void *value, int size, uint64_t *mbarrier) {
    const auto receiver = static_cast<unsigned>(rank);
    if (receiver >= launch->cluster ||
        all_wait(threads + size_t{receiver} * launch->threads(), launch->threads(), Wait::end))
        fault("a store to block %d of the cluster, which is not running", rank);
    barrier_after_stores = std::max(barrier_after_stores, current->arrivals + 1);
    memcpy(blocks[receiver].shared + shared_offset(place, size), value, size);
    count_bytes(opened(blocks[receiver], mbarrier), -size);
}

void mbarrier_wait(uint64_t *mbarrier, int parity) {
    opened(*current->block, mbarrier);
    yield(Wait::mbarrier, 2 * shared_offset(mbarrier, 8) + static_cast<unsigned>(parity));
}

} // namespace emulator
