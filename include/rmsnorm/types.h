/* The vocabulary that applications and plugins share. Every value here is part of the ABI. */
#ifndef RMSNORM_TYPES_H
#define RMSNORM_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "options.h"

#define RMS_EXPORT __attribute__((visibility("default")))
#define RMS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#ifdef __cplusplus
#define RMS_BEGIN_DECLS extern "C" {
#define RMS_END_DECLS }
#else
#define RMS_BEGIN_DECLS
#define RMS_END_DECLS
#endif

#define RMS_MAX_RANK 8

typedef enum rms_direction { RMS_FORWARD = 0, RMS_BACKWARD = 1 } rms_direction;

typedef enum rms_status {
    RMS_OK = 0,
    RMS_ERROR_ARGUMENT = 1,    /* the call is wrong, whichever backend gets it */
    RMS_ERROR_UNSUPPORTED = 2, /* the call is right, but this backend or version cannot do it */
    RMS_ERROR_UNAVAILABLE = 3, /* a backend or device exists but cannot be used */
    RMS_ERROR_NOT_FOUND = 4,   /* no backend, file, tensor or layer has that name */
    RMS_ERROR_MEMORY = 5,      /* an allocation failed, on the host or on a device */
    RMS_ERROR_DEVICE = 6,      /* the backend failed while working */
    RMS_ERROR_IO = 7,          /* the system refused a read or a write */
    RMS_ERROR_FORMAT = 8       /* a file's content is damaged or of another kind */
} rms_status;

/* The low byte is DLPack's type code and the next is the number of bits. */
typedef enum rms_dtype {
    RMS_DTYPE_NONE = 0,
    RMS_F16 = 2 | 16 << 8,
    RMS_F32 = 2 | 32 << 8,
    RMS_F64 = 2 | 64 << 8,
    RMS_BF16 = 4 | 16 << 8
} rms_dtype;

/* The size of one element, in bytes. */
static inline int64_t rms_dtype_size(rms_dtype dtype) { return (int64_t)dtype >> 11; }

/* Where bytes live, as a DLPack device type. A backend may use any of DLPack's values. */
typedef int32_t rms_memory;
enum { RMS_MEMORY_HOST = 1, RMS_MEMORY_CUDA = 2, RMS_MEMORY_OPENCL = 4, RMS_MEMORY_OTHER = 12 };

/* The one list of dtypes. Its columns are the value, its name, its name in NumPy and PyTorch, the
 * bits of its fraction, and the feature that a device declares for it. */
#define RMS_DTYPES(ROW)                                                                            \
    ROW(RMS_F32, "f32", "float32", 23, RMS_FEATURE_F32)                                            \
    ROW(RMS_BF16, "bf16", "bfloat16", 7, RMS_FEATURE_BF16)                                         \
    ROW(RMS_F16, "f16", "float16", 10, RMS_FEATURE_F16)                                            \
    ROW(RMS_F64, "f64", "float64", 52, RMS_FEATURE_F64)

/* These two look a dtype up in that list, and return 0 for a value that is not there. */
#define RMS_FRACTION_OF(value, name, long_name, fraction, feature) dtype == (value) ? (fraction):
#define RMS_FEATURE_OF(value, name, long_name, fraction, feature) dtype == (value) ? (feature):
static inline int rms_fraction_bits(rms_dtype dtype) { return RMS_DTYPES(RMS_FRACTION_OF) 0; }
static inline uint64_t rms_dtype_feature(rms_dtype dtype) { return RMS_DTYPES(RMS_FEATURE_OF) 0; }
#undef RMS_FRACTION_OF
#undef RMS_FEATURE_OF

/* The rules of docs/reference/numerics.md that a device keeps. `rmsnorm conform` holds it to them.
 */
enum {
    RMS_PROMISE_ACCURATE = 1 << 0,   /* its errors are within the tight bounds */
    RMS_PROMISE_FULL_RANGE = 1 << 1, /* it is right where squares overflow or underflow f32 */
    RMS_PROMISE_SAME_BITS = 1 << 2,  /* it follows the specified order of operations */
    RMS_FLUSHES_SUBNORMALS = 1 << 3  /* not a promise: it may treat any f32 subnormal as zero */
};

/* A place in a device's memory. For host memory and CUDA the handle is an address. */
typedef struct rms_buffer {
    void *handle;
    int64_t offset; /* in bytes; may be negative where the handle is an address */
} rms_buffer;

/* A backend fills this in when it opens a device, and applications read it. */
typedef struct rms_device_info {
    uint32_t size;         /* set by the core */
    uint32_t promises;     /* RMS_PROMISE_* */
    uint64_t features;     /* RMS_FEATURE_* */
    char description[128]; /* for people: "avx2, 8 threads" */
} rms_device_info;

#endif
