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

/* RMS_SHAPE(32, 10, 256). In C++, write rms_shape{3, {32, 10, 256}}. */
#define RMS_SHAPE(...)                                                                             \
    ((rms_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

typedef struct rms_shape_text {
    char text[RMS_MAX_RANK * 22 + 3];
} rms_shape_text;

/* "[32, 10, 256]", for messages: printf("%s", rms_shape_format(shape).text). */
RMS_EXPORT rms_shape_text rms_shape_format(rms_shape shape);

/* New packed, row-major tensors. `empty` leaves the elements unset. `randn` draws standard normal
 * values that depend on the seed, the dtype and the element's index alone. */
RMS_EXPORT rms_status rms_tensor_empty(rms_device *device, rms_dtype dtype, rms_shape shape,
                                       rms_tensor **tensor);
RMS_EXPORT rms_status rms_tensor_zeros(rms_device *device, rms_dtype dtype, rms_shape shape,
                                       rms_tensor **tensor);
RMS_EXPORT rms_status rms_tensor_ones(rms_device *device, rms_dtype dtype, rms_shape shape,
                                      rms_tensor **tensor);
RMS_EXPORT rms_status rms_tensor_randn(rms_device *device, rms_dtype dtype, rms_shape shape,
                                       uint64_t seed, rms_tensor **tensor);

/* Memory of your own. */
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

/* A tensor over that memory, with no copy. The memory must outlive it and its views. On failure
 * `release` does not run. */
RMS_EXPORT rms_status rms_tensor_wrap(rms_device *device, const rms_external *external,
                                      rms_tensor **tensor);

/* Shares `base`'s memory, starting `offset` elements after its element 0. NULL strides mean packed.
 * The view must lie within the allocation, or within the span that was wrapped. */
RMS_EXPORT rms_status rms_tensor_view(const rms_tensor *base, rms_shape shape,
                                      const int64_t *strides, int64_t offset, rms_tensor **view);

/* A view of the elements from row-major index `first` on: at least one, and at most `most`. With
 * any strides, that is a range on one axis and all of the axes after it. */
RMS_EXPORT rms_status rms_tensor_view_piece(const rms_tensor *base, int64_t first, int64_t most,
                                            rms_tensor **view);

/* A new packed copy that requires no grad. A NULL device or RMS_DTYPE_NONE keeps the source's. */
RMS_EXPORT rms_status rms_tensor_to(const rms_tensor *source, rms_device *device, rms_dtype dtype,
                                    rms_tensor **copy);

/* Returns `tensor` with one more reference, yours to release. Any thread. */
RMS_EXPORT rms_tensor *rms_tensor_retain(rms_tensor *tensor);
RMS_EXPORT void rms_tensor_release(rms_tensor *tensor);

/* From and to `count` packed values in host memory, converting their dtype. `count` must be the
 * tensor's number of elements. Both take their turn on the stream, and wait for it. */
RMS_EXPORT rms_status rms_tensor_write(rms_tensor *tensor, const void *values, rms_dtype dtype,
                                       int64_t count, void *stream);
RMS_EXPORT rms_status rms_tensor_read(const rms_tensor *tensor, void *values, rms_dtype dtype,
                                      int64_t count, void *stream);

/* Copies between tensors of one shape on one device, converting the dtype. They share no element.
 */
RMS_EXPORT rms_status rms_tensor_copy(rms_tensor *target, const rms_tensor *source, void *stream);

RMS_EXPORT rms_device *rms_tensor_device(const rms_tensor *tensor);
RMS_EXPORT rms_dtype rms_tensor_dtype(const rms_tensor *tensor);
RMS_EXPORT rms_shape rms_tensor_shape(const rms_tensor *tensor);
RMS_EXPORT const int64_t *rms_tensor_strides(const rms_tensor *tensor);
RMS_EXPORT int64_t rms_tensor_count(const rms_tensor *tensor);
RMS_EXPORT rms_buffer rms_tensor_buffer(const rms_tensor *tensor);
/* The address of element 0 in the device's memory. NULL for a placeholder or an opaque handle. */
RMS_EXPORT void *rms_tensor_data(const rms_tensor *tensor);

/* Turning this on gives the tensor a gradient of zeros, in f32 (f64 for an f64 tensor), into which
 * a module's backward adds. Turning it off drops the gradient. */
RMS_EXPORT rms_status rms_tensor_set_requires_grad(rms_tensor *tensor, bool requires_grad);
RMS_EXPORT bool rms_tensor_requires_grad(const rms_tensor *tensor);
/* NULL unless the tensor requires grad and has memory. Borrowed until either changes. */
RMS_EXPORT rms_tensor *rms_tensor_grad(const rms_tensor *tensor);

RMS_END_DECLS

#endif
