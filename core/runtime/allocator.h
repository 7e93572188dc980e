/* All of our host memory comes from one allocator, which the application may replace with
 * rms_set_allocator. Objects use rms_allocate, which zeroes them, and tensors use host_allocate. */
#ifndef CORE_RUNTIME_ALLOCATOR_H
#define CORE_RUNTIME_ALLOCATOR_H

#include "common/private_api.h"

/* Returns uninitialized memory, to be freed with rms_free. On failure it returns NULL, and has set
 * the error message. */
void *host_allocate(size_t bytes, size_t alignment);

#endif
