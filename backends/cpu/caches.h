/* The sizes of this processor's data caches, by which calls are cut into tiles and prefetched. */
#ifndef CPU_CACHES_H
#define CPU_CACHES_H

#include <stdint.h>

/* In bytes. The first level is a core's own, and the last is shared with its neighbours. */
typedef struct cache_sizes {
    int64_t first, last;
} cache_sizes;

/* Most processors have a first cache of this size. Recent ones have half as much again. */
enum { SMALL_FIRST_CACHE_BYTES = 32768, LARGE_FIRST_CACHE_BYTES = 49152 };

/* `first` is one of those two, since tiles are tuned for no other size. */
cache_sizes read_cache_sizes(void);

#endif
