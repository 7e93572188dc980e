/* The state of the kernel that is running, and the two ways in which one of its threads stops: it
 * waits for other threads, or it faults.
 *
 * One launch runs at a time, and one cluster of that launch. A launch without clusters counts as
 * having clusters of one block. Each thread is a fiber, so only one of them runs at any moment. */
#ifndef EMULATOR_GPU_THREAD_H
#define EMULATOR_GPU_THREAD_H

#include <cuda_runtime_api.h>

#include "backends/cuda/kernels/lists.h"

namespace emulator {

struct Launch {
    const kernel *entry;
    kernel_params params;
    dim3 grid, block;
    size_t shared_bytes;
    unsigned cluster_blocks;
    bool starts_early; /* it was launched with programmatic stream serialization */
    int device;

    unsigned block_threads() const { return block.x * block.y; }
};

enum class Event : uint8_t {
    none,
    /* These involve only the warp. */
    shuffle,
    vote,
    warp_barrier,
    /* These involve other warps. */
    row_barrier,
    block_barrier,
    cluster_barrier,
    mbarrier,
    exit
};

/* What a thread is waiting for. All lanes of a warp must agree on every field. */
struct Wait {
    Event event = Event::none;
    uint8_t shuffle_mask = 0, shuffle_bytes = 0;
    uint8_t mbarrier_phase = 0;
    uint32_t mbarrier_offset = 0; /* in shared memory */
};

struct Block {
    dim3 index;
    char *shared;
};

struct Thread {
    void *stack_pointer;
    Thread
        *next; /* runs when this one waits: the next lane, or after the last lane the scheduler */
    dim3 index;
    Block *block;
    Wait wait;
    bool vote, warp_voted_yes;
    bool is_early; /* the kernel before this one may still be running */
    /* How often it has passed each half of the cluster's barrier. */
    unsigned cluster_arrivals, cluster_waits;
    /* The values that it offers in shuffles. It uses the two alternately, since it may reach its
     * next shuffle before its partner has read the last. */
    char outboxes[2][32];
    unsigned current_outbox;
};

constexpr int max_cluster_threads = MAX_CLUSTER_BLOCKS * MAX_BLOCK_THREADS;

extern const Launch *launch;
/* The running cluster's blocks by rank, and its threads block after block. */
extern Block blocks[MAX_CLUSTER_BLOCKS];
extern Thread threads[max_cluster_threads];
/* The host thread that runs the launch is a Thread too, so that fibers can switch back to it. */
extern Thread scheduler;
extern Thread *current;
/* The first thing that the kernel did wrong, or an empty string. */
extern char fault_message[256];

inline Thread *first_thread_of(unsigned rank) {
    return threads + size_t{rank} * launch->block_threads();
}

/* Whether these threads, which are whole warps, all wait for the event. */
bool all_wait_for(Event event, const Thread *first, unsigned count);

void switch_to(Thread *next);

/* Suspends the current thread until the event has come. */
void wait_for(Wait wait);

/* Ends the launch because of what the current thread did. It never returns to that thread. */
RMS_PRINTF(1) void fault(const char *format, ...);

/* The same, for the scheduler, when it finds something wrong that is no single thread's doing. */
void report_fault(const char *what);

} // namespace emulator

#endif
