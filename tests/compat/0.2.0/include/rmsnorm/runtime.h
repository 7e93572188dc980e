/* Version, errors, names and host memory. The rules in rmsnorm.h apply. */
#ifndef RMSNORM_RUNTIME_H
#define RMSNORM_RUNTIME_H

#include "types.h"

RMS_BEGIN_DECLS

/* The loaded library's version, such as "0.2.0". A static string. */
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

/* For our own libraries. Structs grow at the end, from `first_size` bytes on. This copies a
 * caller's into one of this version, with zeros for what it lacks. A later version's is
 * RMS_ERROR_UNSUPPORTED if it uses anything new. */
RMS_EXPORT rms_status rms_struct_read(const char *type, size_t first_size, const void *given,
                                      size_t given_size, void *current, size_t current_size);

/* Both functions may run on many threads at once. */
typedef struct rms_allocator {
    void *(*allocate)(size_t bytes, size_t alignment); /* NULL on failure */
    void (*free)(void *memory);                        /* never given NULL */
} rms_allocator;

/* Replaces the source of the library's own host memory; NULL restores the default. Call it while
 * no object of the library exists and no other thread is inside it. The struct is copied. */
RMS_EXPORT void rms_set_allocator(const rms_allocator *allocator);

/* Zeroed memory from that allocator, yours to rms_free. NULL, with the error set, on failure. */
RMS_EXPORT void *rms_allocate(size_t count, size_t size);
RMS_EXPORT void rms_free(void *memory);

RMS_END_DECLS

#endif
