/* A block's shared memory, and the asynchronous copies into it.
 *
 * It starts as poison, and is followed by a guard zone that shows a store past its end. A copy
 * lands at the last moment that it may, which is when its thread waits for it. */
#ifndef EMULATOR_GPU_SHARED_MEMORY_H
#define EMULATOR_GPU_SHARED_MEMORY_H

#include "gpu/thread.h"

namespace emulator {

/* --- For the scheduler --- */

/* Returns fresh memory for the block with this rank, and drops that block's unfinished copies. */
char *new_shared_memory(unsigned rank);
/* Reports a fault if the block has written past the end of its memory. */
void check_guard_zone(const Block &block);

/* --- For the current thread --- */

/* Where a span starts in the block's memory. Faults unless it is inside, and aligned to
 * its size. */
unsigned shared_offset(const void *place, size_t size);

void start_async_copy(void *shared, const void *host_bytes, size_t size);
void wait_for_async_copies();
bool has_unfinished_copies();

} // namespace emulator

#endif
