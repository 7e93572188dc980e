#define _GNU_SOURCE 1
#include "check/system.h"

#include <malloc.h>
#include <sys/mman.h>

void *system_map_with_fence(size_t bytes, size_t fence_bytes) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return NULL;
    if (mprotect(memory + bytes - fence_bytes, fence_bytes, PROT_NONE) == 0) return memory;
    system_unmap(memory, bytes);
    return NULL;
}

void system_unmap(void *memory, size_t bytes) { (void)munmap(memory, bytes); }

bool system_count_heap(unsigned *bytes) {
#ifdef __GLIBC__
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* mallinfo2 needs glibc 2.33. */
    const struct mallinfo heap = mallinfo();
    *bytes = (unsigned)heap.uordblks + (unsigned)heap.hblkhd;
    return true;
#else
    *bytes = 0; /* musl keeps no such count. */
    return false;
#endif
}
