/* Tensors: a dtype, a shape and strides over one device's memory. The rules in rmsnorm.h apply.
 * A dtype that the device lacks is RMS_ERROR_UNSUPPORTED; every device can hold f32. */
#ifndef RMSNORM_TENSOR_H
#define RMSNORM_TENSOR_H

#include "device.h"

RMS_BEGIN_DECLS

typedef struct rms_tensor rms_tensor;

typedef struct rms_shape {
    int32_t rank; /* 0 to RMS_MAX_RANK */
    int64_t dims[RMS_MAX_RANK];
} rms_shape;

/* RMS_SHAPE(32, 10, 256) is an rms_shape of rank 3. */
#ifdef __cplusplus
extern "C++" template <typename... Dims> constexpr rms_shape rms_shape_of(Dims... dims) {
    return {sizeof...(dims), {static_cast<int64_t>(dims)...}};
}
#define RMS_SHAPE(...) rms_shape_of(__VA_ARGS__)
#else
#define RMS_SHAPE(...)                                                                             \
    ((rms_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#endif

typedef struct rms_shape_text {
    char text[RMS_MAX_RANK * 22 + 3];
} rms_shape_text;

/* Formats a shape as "[32, 10, 256]" for a message: printf("%s", rms_shape_format(shape).text). */
RMS_EXPORT rms_shape_text rms_shape_format(rms_shape shape);

/* These make packed tensors, whose elements are contiguous and in row-major order. `empty` leaves
 * the elements unset. `randn` draws standard normal values, each of which depends only on the seed,
 * the dtype and its index. */
RMS_EXPORT rms_status rms_tensor_empty(rms_device *device, rms_dtype dtype, rms_shape shape,
                                       rms_tensor **tensor);
RMS_EXPORT rms_status rms_tensor_zeros(rms_device *device, rms_dtype dtype, rms_shape shape,
                                       rms_tensor **tensor);
RMS_EXPORT rms_status rms_tensor_ones(rms_device *device, rms_dtype dtype, rms_shape shape,
                                      rms_tensor **tensor);
RMS_EXPORT rms_status rms_tensor_randn(rms_device *device, rms_dtype dtype, rms_shape shape,
                                       uint64_t seed, rms_tensor **tensor);

/* Describes memory of your own, for rms_tensor_wrap. */
typedef struct rms_external {
    uint32_t size;         /* sizeof(rms_external) */
    rms_location location; /* where it lives; the device must work on such memory */
    rms_buffer buffer;     /* the element at index 0, aligned to its own size */
    rms_dtype dtype;
    rms_shape shape;
    const int64_t *strides;       /* in elements, any sign; NULL for packed row-major */
    void (*release)(void *owner); /* optional: runs once, when the last view is released */
    void *owner;
} rms_external;

/* Makes a tensor over that memory, with no copy. The memory must outlive it and its views. On
 * failure `release` does not run. */
RMS_EXPORT rms_status rms_tensor_wrap(rms_device *device, const rms_external *external,
                                      rms_tensor **tensor);

/* Makes a view of `base`'s memory, starting `offset` elements after its element 0. NULL strides
 * mean packed. The view must lie within the allocation, or within the span that was wrapped. */
RMS_EXPORT rms_status rms_tensor_view(const rms_tensor *base, rms_shape shape,
                                      const int64_t *strides, int64_t offset, rms_tensor **view);

/* Makes a packed copy that requires no grad. A NULL device or RMS_DTYPE_NONE keeps the source's. */
RMS_EXPORT rms_status rms_tensor_to(const rms_tensor *source, rms_device *device, rms_dtype dtype,
                                    rms_tensor **copy);

/* Adds a reference, which is yours to release, and returns `tensor`. Any thread may call this. */
RMS_EXPORT rms_tensor *rms_tensor_retain(rms_tensor *tensor);
RMS_EXPORT void rms_tensor_release(rms_tensor *tensor);

/* These copy from and to `count` packed values in host memory, and convert their dtype. `count`
 * must be the tensor's number of elements. Both take their turn on the stream, and wait for it. */
RMS_EXPORT rms_status rms_tensor_write(rms_tensor *tensor, const void *values, rms_dtype dtype,
                                       int64_t count, void *stream);
RMS_EXPORT rms_status rms_tensor_read(const rms_tensor *tensor, void *values, rms_dtype dtype,
                                      int64_t count, void *stream);

/* Copies between two tensors that have the same shape and device, and converts the dtype. The
 * tensors must not share an element. */
RMS_EXPORT rms_status rms_tensor_copy(rms_tensor *target, const rms_tensor *source, void *stream);

RMS_EXPORT rms_device *rms_tensor_device(const rms_tensor *tensor);
RMS_EXPORT rms_dtype rms_tensor_dtype(const rms_tensor *tensor);
RMS_EXPORT rms_shape rms_tensor_shape(const rms_tensor *tensor);
/* One stride for each dimension, in elements. */
RMS_EXPORT const int64_t *rms_tensor_strides(const rms_tensor *tensor);
/* The number of elements. */
RMS_EXPORT int64_t rms_tensor_count(const rms_tensor *tensor);
/* Where element 0 is, as a handle and an offset. */
RMS_EXPORT rms_buffer rms_tensor_buffer(const rms_tensor *tensor);
/* The address of element 0 in the device's memory. NULL for a placeholder or an opaque handle. */
RMS_EXPORT void *rms_tensor_data(const rms_tensor *tensor);

/* Turning this on gives the tensor a gradient of zeros, in f32 (f64 for an f64 tensor), into which
 * a module's backward adds. Turning it off drops the gradient. */
RMS_EXPORT rms_status rms_tensor_set_requires_grad(rms_tensor *tensor, bool requires_grad);
RMS_EXPORT bool rms_tensor_requires_grad(const rms_tensor *tensor);
/* The gradient, or NULL unless the tensor requires grad and has memory. It is borrowed, and stays
 * valid until either of those changes. */
RMS_EXPORT rms_tensor *rms_tensor_grad(const rms_tensor *tensor);

RMS_END_DECLS

#endif
