/* All that this library asks of the operating system, apart from threads. system.c is for Linux,
 * and a port replaces that file. */
#ifndef CHECK_SYSTEM_H
#define CHECK_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

/* Maps memory of which the last `fence_bytes` cannot be read, or returns NULL. Both sizes are whole
 * pages. Pages that are never touched cost nothing, so it may be larger than the machine's memory.
 */
void *system_map_with_fence(size_t bytes, size_t fence_bytes);
void system_unmap(void *memory, size_t bytes);

/* Gives the bytes that are allocated on the heap, or returns false if the C library cannot tell.
 * The count may wrap around, so only a difference of two has a meaning. */
bool system_count_heap(unsigned *bytes);

#endif
