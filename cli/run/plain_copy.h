/* The two ways to copy host memory, on OpenMP's threads. The faster one is the CPU's copy rate. */
#ifndef CLI_PLAIN_COPY_H
#define CLI_PLAIN_COPY_H

#include <stdbool.h>
#include <stdint.h>

/* With memcpy, or with stores that bypass the cache. `target` is aligned to 16 bytes. */
void copy_on_threads(char *target, const char *source, int64_t bytes, bool streaming);

#endif
