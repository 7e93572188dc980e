#include "io/files/formats/raw.h"

#include <inttypes.h>

#include "common/shapes.h"
#include "common/status.h"

/* Returns how many of the shape's last dimensions take exactly `size` bytes, or 0 if none do. Where
 * dimensions of size 1 allow several answers, it is the largest. */
static int32_t fitting_rank(rms_dtype dtype, rms_shape shape, int64_t size) {
    int32_t rank = 0;
    int64_t bytes = rms_dtype_size(dtype);
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        if (shape.dims[axis] < 1 || __builtin_mul_overflow(bytes, shape.dims[axis], &bytes)) break;
        if (bytes == size) rank = shape.rank - axis;
    }
    return rank;
}

static rms_status explain_wrong_size(rms_dtype dtype, rms_shape shape, int64_t size) {
    double expected = (double)rms_dtype_size(dtype); /* an integer might overflow */
    for (int32_t axis = 0; axis < shape.rank; axis++) expected *= (double)shape.dims[axis];
    return FAIL(RMS_ERROR_FORMAT,
                "its %" PRId64 " bytes are not raw %s of shape %s (%.0f bytes), nor of that "
                "shape's last dimensions",
                size, rms_dtype_name(dtype), SHAPE_TEXT(shape), expected);
}

rms_status raw_add_tensor(rms_file *file, rms_dtype dtype, rms_shape shape) {
    const int32_t rank = fitting_rank(dtype, shape, file->input.size);
    if (rank == 0) return explain_wrong_size(dtype, shape, file->input.size);

    TRY(file_reserve(file, 1));
    stored_tensor *tensor = file_add_tensor(file, "");
    if (!tensor) return RMS_ERROR_MEMORY;
    tensor->bytes = file->input.size;
    tensor->entry.dtype = dtype;
    tensor->entry.shape.rank = rank;
    for (int32_t axis = 0; axis < rank; axis++)
        tensor->entry.shape.dims[axis] = shape.dims[shape.rank - rank + axis];
    return RMS_OK;
}
