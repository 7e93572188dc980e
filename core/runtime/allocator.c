#include "core/runtime/allocator.h"

#include <rmsnorm/runtime.h>
#include <stdalign.h>
#include <stdlib.h>

#include "core/system.h"

#define HUGE_PAGE ((size_t)2 << 20)

/* Asks for huge pages for a large block. With small pages, a kernel would meet a TLB miss and a
 * pause in the hardware's prefetching every 4 KiB. */
static void *default_allocate(size_t bytes, size_t alignment) {
    const bool is_large = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, is_large ? HUGE_PAGE : alignment, bytes) != 0) return NULL;
    if (is_large) system_prefer_huge_pages(memory, bytes - bytes % HUGE_PAGE);
    return memory;
}

static rms_allocator host_allocator = {default_allocate, free};

void rms_set_allocator(const rms_allocator *allocator) {
    host_allocator = allocator ? *allocator : (rms_allocator){default_allocate, free};
}

void *host_allocate(size_t bytes, size_t alignment) {
    /* An allocator may return NULL for 0 bytes, which would look like a failure. */
    void *memory = host_allocator.allocate(bytes ? bytes : 1, alignment);
    if (!memory) rms_set_error(RMS_ERROR_MEMORY, "out of host memory for %zu bytes", bytes);
    return memory;
}

void *rms_allocate(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        rms_set_error(RMS_ERROR_MEMORY, "out of host memory for %zu × %zu bytes", count, size);
        return NULL;
    }
    void *memory = host_allocate(bytes, alignof(max_align_t));
    return memory ? memset(memory, 0, bytes) : NULL;
}

void rms_free(void *memory) {
    if (memory) host_allocator.free(memory);
}
