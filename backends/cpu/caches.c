#include "caches.h"

#include "system.h"

/* For a system that does not list its caches. */
#define ASSUMED_LAST_CACHE_BYTES (INT64_C(8) << 20)

cache_sizes read_cache_sizes(void) {
    cache_sizes sizes = {.first = SMALL_FIRST_CACHE_BYTES, .last = ASSUMED_LAST_CACHE_BYTES};
    for (int index = 0;; index++) {
        const int64_t bytes = system_cache_bytes(index);
        if (bytes == 0) return sizes;
        if (index == 0 && bytes >= LARGE_FIRST_CACHE_BYTES) sizes.first = LARGE_FIRST_CACHE_BYTES;
        sizes.last = bytes;
    }
}
