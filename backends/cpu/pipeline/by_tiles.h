/* Computes one thread's share of a call, tile by tile.
 *
 * A tile goes through five stages: the prologue, the sum, rstd, the write and the epilogue. The
 * first two read it from memory, and the last two find it in the cache, unless its rows are very
 * large. Where forward has the affine stage, that is both its write and its epilogue.
 *
 * If the call is large, memory should be read and written at the same time, as in a copy. So the
 * write stage then prefetches the next tile. For wide rows that is not enough, and one stage
 * overlaps the write of each tile with the sum of the next.
 *
 * A plain call with long rows in the cache has a single stage, which takes them row by row. */
#ifndef CPU_PIPELINE_BY_TILES_H
#define CPU_PIPELINE_BY_TILES_H

#include "../plan/plan.h"

/* For a plan that is divided BY_ROWS or BY_GROUPS. It writes all outputs but dweight and dbias,
 * whose partial rows it leaves in the scratch. */
void compute_share(const cpu_plan *plan, int share_index);

#endif
