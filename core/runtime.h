/* What every part of the core uses: errors, host memory and reference counts. */
#ifndef CORE_RUNTIME_H
#define CORE_RUNTIME_H

#include <rmsnorm/plugin.h>
#include <rmsnorm/rmsnorm.h>
#include <stdatomic.h>

#define MESSAGE_CAPACITY 2048

/* Sets the message and yields the status, in a way that the compiler can follow. */
#define FAIL(status, ...) (rms_set_error(status, __VA_ARGS__), status)

/* Returns from the calling function on failure. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const rms_status tried = (call);                                                           \
        if (tried != RMS_OK) return tried;                                                         \
    } while (0)

#define NOT_NULL(pointer)                                                                          \
    do {                                                                                           \
        if (!(pointer)) return FAIL(RMS_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);     \
    } while (0)

/* Unset memory for rms_free. NULL, with the error set, on failure. */
void *host_allocate(size_t bytes, size_t alignment);

/* "prefix.name", for rms_free; NULL on failure. The prefix may be NULL or "", or end in the dot. */
char *join_names(const char *prefix, const char *name);

/* Adds to the string in `text`, as far as it fits. */
RMS_PRINTF(3) void append(char *text, size_t capacity, const char *format, ...);

/* Accepts a caller's struct from this version, or a later one that uses nothing new. */
rms_status check_struct_size(const void *start, size_t known, const char *type);

/* The RMS_FEATURE_* bit of a dtype, or 0 if it is none of ours. */
static inline uint64_t dtype_feature(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F32: return RMS_FEATURE_F32;
    case RMS_F16: return RMS_FEATURE_F16;
    case RMS_BF16: return RMS_FEATURE_BF16;
    case RMS_F64: return RMS_FEATURE_F64;
    default: return 0;
    }
}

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
