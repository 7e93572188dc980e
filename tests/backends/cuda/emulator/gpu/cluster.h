/* How the blocks of a cluster work together: the cluster's barrier, mbarriers, and stores into
 * another block's shared memory. */
#ifndef EMULATOR_GPU_CLUSTER_H
#define EMULATOR_GPU_CLUSTER_H

#include "gpu/thread.h"

namespace emulator {

/* --- For the scheduler --- */

void start_cluster();
/* The fewest arrivals at the cluster's barrier that any of its threads has made. */
unsigned completed_cluster_barriers();
/* For a warp that waits for an mbarrier: whether that phase is complete. */
bool mbarrier_is_ready(const Thread &warp);

/* --- For the current thread. The real hardware.cuh documents all but the first. --- */

/* Faults if it is too early for the thread to exit. */
void check_cluster_allows_exit();

void cluster_arrive();
void cluster_wait();

void mbarrier_init(uint64_t *mbarrier);
void mbarrier_expect(uint64_t *mbarrier, int bytes);
void mbarrier_wait(uint64_t *mbarrier, int phase);
void store_bytes_to_block(int rank, void *place, const void *value, int size, uint64_t *mbarrier);

} // namespace emulator

#endif
