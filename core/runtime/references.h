/* Reference counts, which any thread may change. An object starts with a count of 1. */
#ifndef CORE_RUNTIME_REFERENCES_H
#define CORE_RUNTIME_REFERENCES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef _Atomic int64_t reference_count;

static inline void reference_add(reference_count *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* Returns true if that was the last reference. The caller must then free the object. */
static inline bool reference_drop(reference_count *count) {
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
