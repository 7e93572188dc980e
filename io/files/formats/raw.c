/* Bare elements, with no header: the caller says what they are. */
#include <inttypes.h>
#include <string.h>

#include "io/files/file.h"

rms_status raw_describe(rms_file *file, rms_dtype dtype, rms_shape shape) {
    const int64_t size = file->source.size;
    int64_t bytes = rms_dtype_size(dtype);
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        if (shape.dims[axis] < 1 || __builtin_mul_overflow(bytes, shape.dims[axis], &bytes)) break;
        if (bytes != size || (axis > 0 && shape.dims[axis - 1] == 1)) continue;
        TRY(reserve_tensors(file, 1));
        stored_tensor *tensor = add_tensor(file, "");
        if (!tensor) return RMS_ERROR_MEMORY;
        tensor->bytes = bytes;
        tensor->entry.dtype = dtype;
        tensor->entry.shape.rank = shape.rank - axis;
        memcpy(tensor->entry.shape.dims, shape.dims + axis,
               (size_t)(shape.rank - axis) * sizeof(int64_t));
        return RMS_OK;
    }
    double whole = (double)rms_dtype_size(dtype); /* an integer may overflow */
    for (int32_t axis = 0; axis < shape.rank; axis++) whole *= (double)shape.dims[axis];
    return rms_set_error(RMS_ERROR_FORMAT,
                         "its %" PRId64 " bytes are not raw %s of shape %s (%.0f bytes), nor of "
                         "that shape's last dimensions",
                         size, rms_dtype_name(dtype), rms_shape_format(shape).text, whole);
}
