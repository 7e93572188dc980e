/* What every part of the core uses: errors, host memory and reference counts. */
#ifndef CORE_RUNTIME_H
#define CORE_RUNTIME_H

#include <rmsnorm/args.h>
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

/* For loops over the tables of args.h, which then cost a call nothing. */
#define UNROLLED _Pragma("GCC unroll 24")
#define INLINE static inline __attribute__((always_inline))

/* Points `given` at a struct of this version: at `current`, unless it is one. `last` is the field
 * that ended the struct in its first version. */
#define READ_STRUCT(type, last, given, current)                                                    \
    do {                                                                                           \
        NOT_NULL(given);                                                                           \
        if ((given)->size == sizeof(type)) break;                                                  \
        TRY(rms_struct_read(#type, RMS_END_OF(type, last), given, (given)->size, &(current),       \
                            sizeof(type)));                                                        \
        (given) = &(current);                                                                      \
    } while (0)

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
