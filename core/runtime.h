/* What every part of the core uses: errors, host memory and reference counts. */
#ifndef CORE_RUNTIME_H
#define CORE_RUNTIME_H

#include <rmsnorm/args.h>
#include <rmsnorm/rmsnorm.h>
#include <stdatomic.h>

#include "common/private_api.h"
#include "common/shapes.h"
#include "common/structs.h"

#define MESSAGE_CAPACITY 2048

/* Unset memory for rms_free. NULL, with the error set, on failure. */
void *host_allocate(size_t bytes, size_t alignment);

/* "prefix.name", for rms_free; NULL on failure. The prefix may be NULL or "", or end in the dot. */
char *join_names(const char *prefix, const char *name);

/* Adds to the string in `text`, as far as it fits. */
RMS_PRINTF(3) void append(char *text, size_t capacity, const char *format, ...);

rms_status refuse_newer(const char *type);
rms_status check_dtype(rms_dtype dtype);

typedef _Atomic int64_t reference_count;

static inline void reference_add(reference_count *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* True for the caller that dropped the last reference. */
static inline bool reference_drop(reference_count *count) {
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
