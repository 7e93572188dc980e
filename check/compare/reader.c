#include "check/compare/reader.h"

#include <inttypes.h>

#include "common/private_api.h"
#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

rms_status check_row_width(int64_t width) {
    if (width <= RMS_MAX_JUDGED_WIDTH) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "a row of x has %" PRId64 " elements, but the widest that can be judged has %d; if "
                "x holds many rows, give it their shape",
                width, RMS_MAX_JUDGED_WIDTH);
}

static bool is_as_requested(const rms_tensor *piece, const rms_tensor *outline, rms_shape shape) {
    if (!piece) return false;
    const rms_shape given = rms_tensor_shape(piece);
    return shape_equal(&given, &shape) && rms_tensor_dtype(piece) == rms_tensor_dtype(outline) &&
           rms_tensor_device(piece) == rms_tensor_device(outline);
}

rms_status fetch_piece(tensor_source source, const rms_tensor *outline, int64_t first,
                       rms_shape shape, rms_tensor **piece) {
    TRY(source.reader(source.user, outline, first, shape, piece));
    if (is_as_requested(*piece, outline, shape)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "the reader did not give %s of shape %s on %s; it must give the shape that it is "
                "asked for, with the outline's dtype and device",
                rms_dtype_name(rms_tensor_dtype(outline)), SHAPE_TEXT(shape),
                rms_device_name(rms_tensor_device(outline)));
}

rms_status read_elements(tensor_source source, const rms_tensor *tensor, int64_t first,
                         int64_t count, void *values) {
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    /* A reader gives all of the range at once, but a strided tensor may take several views. */
    for (int64_t done = 0; done < count;) {
        SCOPED(rms_tensor) *piece = NULL;
        if (source.reader) {
            TRY(fetch_piece(source, tensor, first, RMS_SHAPE(count), &piece));
        } else {
            TRY(rms_tensor_view_piece(tensor, first + done, count - done, &piece));
        }
        char *target = (char *)values + done * rms_dtype_size(dtype);
        TRY(rms_tensor_read(piece, target, dtype, rms_tensor_count(piece), NULL));
        done += rms_tensor_count(piece);
    }
    return RMS_OK;
}
