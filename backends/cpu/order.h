/* The sizes that fix the order of summation, and so the bits. docs/reference/numerics.md defines
 * them, under "The order of operations". None of them is a tuning parameter. */
#ifndef CPU_ORDER_H
#define CPU_ORDER_H

#include <stdint.h>

/* A row is summed in segments. Each segment has 64 independent accumulators, called chains, which
 * are held in vectors of 16 lanes. A link is a run of 64 elements, one for each chain. */
#define LANES INT64_C(16)
#define LINK INT64_C(64)
#define SEGMENT INT64_C(256)
#define VECTORS_PER_LINK 4
#define LINKS_PER_SEGMENT 4

/* dweight is summed in blocks of consecutive rows. The number of blocks is capped at a power of
 * two, which falls as the rows get wider, so that all blocks together hold about 2^21 values. */
enum {
    MIN_BLOCK_ROWS = 8,
    LOG2_LARGEST_BLOCK_CAP = 13,
    LOG2_SMALLEST_BLOCK_CAP = 8,
    LOG2_VALUES_IN_ALL_BLOCKS = 21
};

#endif
