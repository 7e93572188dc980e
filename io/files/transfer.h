/* What loading and saving share. Both move a tensor in chunks, so that a tensor that is strided or
 * on another device needs only a small buffer. A packed tensor on the host needs none. */
#ifndef IO_FILES_TRANSFER_H
#define IO_FILES_TRANSFER_H

#include <rmsnorm/tensor.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "files are little-endian, and their elements and lengths are copied as they are");

enum { CHUNK_ELEMENTS = 1 << 20 };

static inline int64_t tensor_bytes(const rms_tensor *tensor) {
    return rms_tensor_count(tensor) * rms_dtype_size(rms_tensor_dtype(tensor));
}

/* Whether the system can read or write the tensor's memory directly. A placeholder has none. */
static inline bool is_packed_on_host(const rms_tensor *tensor) {
    const rms_shape shape = rms_tensor_shape(tensor);
    int64_t packed_stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (rms_tensor_strides(tensor)[axis] != packed_stride) return false;
        packed_stride *= shape.dims[axis];
    }
    return rms_device_location(rms_tensor_device(tensor)).memory == RMS_MEMORY_HOST &&
           rms_tensor_data(tensor);
}

#endif
