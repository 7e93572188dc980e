/* Version, errors, names and host memory. The rules in rmsnorm.h apply. */
#ifndef RMSNORM_RUNTIME_H
#define RMSNORM_RUNTIME_H

#include "types.h"

RMS_BEGIN_DECLS

/* The loaded library's version, such as "0.3.0". A static string. */
RMS_EXPORT const char *rms_version(void);

/* The cause of this thread's latest failure. Valid until its next call into the library. It may
 * quote paths, names and plugin text as they came: escape it for a terminal or for JSON. */
RMS_EXPORT const char *rms_last_error(void);

/* Sets this thread's message and returns `status`, for your own module classes. An argument may be
 * rms_last_error(), to add context to it. */
RMS_EXPORT RMS_PRINTF(2) rms_status rms_set_error(rms_status status, const char *format, ...);

/* Static strings, such as "out of memory", "bf16" and "residual" (for one RMS_FEATURE_* bit).
 * A value that this version does not know is "unknown". */
RMS_EXPORT const char *rms_status_name(rms_status status);
RMS_EXPORT const char *rms_dtype_name(rms_dtype dtype);
RMS_EXPORT const char *rms_feature_name(uint64_t feature);
/* The dtype with this name, such as "bf16" or "bfloat16" in either case, else RMS_DTYPE_NONE. */
RMS_EXPORT rms_dtype rms_dtype_named(const char *name);

/* A source of host memory. Both functions may run on many threads at once. */
typedef struct rms_allocator {
    void *(*allocate)(size_t bytes, size_t alignment); /* NULL on failure */
    void (*free)(void *memory);                        /* never given NULL */
} rms_allocator;

/* Replaces the source of the library's own host memory; NULL restores the default. Call it while
 * no object of the library exists and no other thread is inside it. The struct is copied. */
RMS_EXPORT void rms_set_allocator(const rms_allocator *allocator);

RMS_END_DECLS

#endif
