/* Copies host memory as fast as we know how, on OpenMP's threads. There are two ways to do it, and
 * which is faster depends on the size. The better one is the copy rate that `rmsnorm bench` and the
 * peer benchmark compare a CPU's norm with. */
#ifndef CLI_RUN_PLAIN_COPY_H
#define CLI_RUN_PLAIN_COPY_H

#include <stdbool.h>
#include <stdint.h>

/* Copies with memcpy, or if `streaming` is set, with stores that bypass the cache. `target` must be
 * aligned to 16 bytes. */
void copy_on_threads(char *target, const char *source, int64_t bytes, bool streaming);

#endif
