#include "gpu/scheduler.h"

#include <fenv.h>
#include <string.h>

#include "gpu/cluster.h"
#include "gpu/fiber.h"
#include "gpu/shared_memory.h"

namespace emulator {
namespace {

struct Order {
    bool lanes_descend, warps_descend, blocks_descend;
};
Order order;

/* The sequence is the same in every process, so a failure can be repeated. It comes from the top
 * bits of a linear congruential generator. */
Order next_order() {
    static uint32_t state;
    state = state * 1664525 + 1013904223;
    const auto bit = [](int position) { return (state >> position & 1) != 0; };
    return {bit(31), bit(30), bit(29)};
}

/* Which of `count` things runs in position i. */
unsigned in_order(unsigned i, unsigned count, bool descends) {
    return descends ? count - 1 - i : i;
}

bool has_faulted() { return *fault_message != '\0'; }

/* --- Threads --- */

void call_kernel() {
    launch->entry->function(launch->params);
    if (has_unfinished_copies()) fault("an asynchronous copy is never awaited");
    /* The next kernel waits for this one alone, and so would overtake the one before. */
    if (current->is_early) fault("the earlier kernels are never awaited");
    check_cluster_allows_exit();
}

/* Its frame is never left, so AddressSanitizer must put no red zones in it. */
__attribute__((no_sanitize("address"))) void thread_main() {
    call_kernel();
    wait_for({Event::exit});
}

void start_block(unsigned rank, dim3 index) {
    blocks[rank] = {index, new_shared_memory(rank)};
    const unsigned last_lane = in_order(WARP_SIZE - 1, WARP_SIZE, order.lanes_descend);
    for (unsigned i = 0; i < launch->block_threads(); i++) {
        Thread *thread = first_thread_of(rank) + i;
        *thread = {};
        thread->stack_pointer = new_fiber(static_cast<unsigned>(thread - threads), thread_main);
        if (i % WARP_SIZE == last_lane) {
            thread->next = &scheduler;
        } else {
            thread->next = order.lanes_descend ? thread - 1 : thread + 1;
        }
        thread->index = {i % launch->block.x, i / launch->block.x, 0};
        thread->block = &blocks[rank];
        thread->is_early = launch->starts_early;
    }
}

/* --- Warps. A warp is given as its first lane, whose `wait` stands for all of them. --- */

bool involves_only_the_warp(Event event) {
    return event == Event::shuffle || event == Event::vote || event == Event::warp_barrier;
}

/* Runs the warp until it needs other warps. In each round every lane runs up to its next wait. */
void run_warp(Thread *warp) {
    do {
        switch_to(&warp[in_order(0, WARP_SIZE, order.lanes_descend)]);
        bool any_yes = false;
        for (const Thread *lane = warp; lane < warp + WARP_SIZE; lane++) {
            if (memcmp(&lane->wait, &warp->wait, sizeof(Wait)) != 0)
                return report_fault("the threads of a warp wait for different things");
            any_yes = any_yes || lane->vote;
        }
        for (Thread *lane = warp; lane < warp + WARP_SIZE; lane++) lane->warp_voted_yes = any_yes;
    } while (!has_faulted() && involves_only_the_warp(warp->wait.event));
}

bool can_run(const Thread *warp, unsigned completed_barriers) {
    const Event event = warp->wait.event;
    if (event == Event::cluster_barrier) return warp->cluster_arrivals <= completed_barriers;
    if (event == Event::mbarrier) return mbarrier_is_ready(*warp);
    return event == Event::none;
}

/* --- Blocks and clusters --- */

void release_if_all_wait(Event barrier, Thread *first, unsigned count) {
    if (!all_wait_for(barrier, first, count)) return;
    for (unsigned i = 0; i < count; i += WARP_SIZE) first[i].wait = {};
}

void release_full_barriers(Thread *block) {
    release_if_all_wait(Event::block_barrier, block, launch->block_threads());
    if (launch->block.x < WARP_SIZE) return; /* such rows have no barriers of their own */
    for (size_t y = 0; y < launch->block.y; y++)
        release_if_all_wait(Event::row_barrier, block + y * launch->block.x, launch->block.x);
}

/* Runs the block until it needs other blocks. Returns whether any of its warps could run. */
bool run_block(Thread *block, unsigned completed_barriers) {
    const unsigned warps = launch->block_threads() / WARP_SIZE;
    bool has_run = false;
    for (bool progress = true; progress && !has_faulted();) {
        progress = false;
        release_full_barriers(block);
        for (unsigned i = 0; i < warps && !has_faulted(); i++) {
            Thread *warp = block + size_t{in_order(i, warps, order.warps_descend)} * WARP_SIZE;
            if (!can_run(warp, completed_barriers)) continue;
            run_warp(warp);
            progress = has_run = true;
        }
    }
    return has_run;
}

void run_cluster(dim3 first_block) {
    const unsigned size = launch->cluster_blocks, thread_count = size * launch->block_threads();
    start_cluster();
    for (unsigned rank = 0; rank < size; rank++)
        start_block(rank, {first_block.x + rank, first_block.y, first_block.z});

    for (bool progress = true; progress && !has_faulted();) {
        progress = false;
        const unsigned completed_barriers = completed_cluster_barriers();
        for (unsigned i = 0; i < size; i++) {
            Thread *block = first_thread_of(in_order(i, size, order.blocks_descend));
            if (run_block(block, completed_barriers)) progress = true;
        }
    }

    if (!all_wait_for(Event::exit, threads, thread_count))
        report_fault("threads wait for others that never come");
    for (unsigned rank = 0; rank < size; rank++) check_guard_zone(blocks[rank]);
    if (has_faulted()) forget_fibers(thread_count);
}

void run_all_clusters() {
    const dim3 grid = launch->grid;
    const size_t along_x = grid.x / launch->cluster_blocks, count = along_x * grid.y * grid.z;
    for (size_t i = 0; i < count && !has_faulted(); i++) {
        const size_t cluster = order.blocks_descend ? count - 1 - i : i;
        const auto x = static_cast<unsigned>(cluster % along_x);
        const auto y_and_z = static_cast<unsigned>(cluster / along_x);
        run_cluster({x * launch->cluster_blocks, y_and_z % grid.y, y_and_z / grid.y});
    }
}

} // namespace

const char *run_grid(const Launch &work) {
    order = next_order();
    launch = &work;
    current = &scheduler;
    *fault_message = '\0';

    /* A GPU knows nothing of the caller's rounding and flush-to-zero modes. */
    fenv_t callers_modes;
    (void)fegetenv(&callers_modes);
    (void)fesetenv(FE_DFL_ENV);
    run_all_clusters();
    (void)fesetenv(&callers_modes);

    launch = nullptr;
    return has_faulted() ? fault_message : nullptr;
}

} // namespace emulator
