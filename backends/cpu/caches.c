#include "caches.h"

#include <stdio.h>
#include <stdlib.h>

/* For a system that does not list its caches. */
#define ASSUMED_LAST_CACHE_BYTES (INT64_C(8) << 20)

/* sysfs lists the caches that one core can use, from the first data cache to the last level.
 * sysconf would not do: on AMD it gives the whole socket's. */
cache_sizes read_cache_sizes(void) {
    cache_sizes sizes = {.first = SMALL_FIRST_CACHE_BYTES, .last = ASSUMED_LAST_CACHE_BYTES};
    for (int index = 0;; index++) {
        char path[80], kibibytes[32];
        (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        FILE *file = fopen(path, "re");
        if (!file) return sizes;
        if (fgets(kibibytes, sizeof kibibytes, file))
            sizes.last = strtoll(kibibytes, NULL, 10) * 1024;
        (void)fclose(file);
        if (index == 0 && sizes.last >= LARGE_FIRST_CACHE_BYTES)
            sizes.first = LARGE_FIRST_CACHE_BYTES;
    }
}
