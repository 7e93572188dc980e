#include "region.h"

#include <omp.h>

#include "clock.h"

/* The time that the leader spends waiting for cache lines that other cores hold. A thread that
 * worked alone would not spend it, so the estimate of the serial time leaves it out. */
#define CACHE_SHARING_NS 400

int64_t run_region(const parallel_task *task, int threads) {
    int64_t serial_ns = 0;
#pragma omp parallel num_threads(threads)
    {
        /* OpenMP may give fewer threads than there are shares, or more. */
        const int member = omp_get_thread_num(), members = omp_get_num_threads();
        const bool is_leader = member == 0;
        const int64_t start_ns = is_leader ? monotonic_ns() : 0;
        for (int share = member; share < task->shares; share += members)
            task->compute(task->context, share);
        if (is_leader) {
            const int leaders_shares = (task->shares + members - 1) / members;
            const int64_t leaders_ns = monotonic_ns() - start_ns - CACHE_SHARING_NS;
            serial_ns = leaders_ns * task->shares / leaders_shares;
        }
        if (task->finish) {
#pragma omp barrier
            for (int share = member; share < task->shares; share += members)
                task->finish(task->context, share);
        }
    }
    return serial_ns > 0 ? serial_ns : 0;
}
