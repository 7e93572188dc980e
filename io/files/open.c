/* Opens a tensor file. Its first bytes choose the format, which then reads the header. A file that
 * no format recognizes is taken for raw elements if the caller gave a dtype and a shape. */
#include <rmsnorm/io.h>

#include "common/scoped.h"
#include "common/status.h"
#include "io/files/file.h"
#include "io/files/formats/raw.h"
#include "io/files/formats/registry.h"
#include "io/files/formats/unrecognized.h"
#include "io/support/text.h"

/* For a file whose header has just failed to parse. If it is not raw either, the message gives both
 * reasons, since we cannot tell which the user meant. */
static rms_status retry_as_raw(rms_file *file, rms_dtype dtype, rms_shape shape) {
    SCOPED(char) *header_error = format_text("%s", rms_last_error());
    if (!header_error) return RMS_ERROR_MEMORY;
    const rms_status status = raw_add_tensor(file, dtype, shape);
    if (status != RMS_ERROR_FORMAT) return status;
    return FAIL(status, "%s; and read as a file with a header, %s", rms_last_error(), header_error);
}

static rms_status list_tensors(rms_file *file, rms_dtype dtype, const rms_shape *shape) {
    file_start start;
    TRY(input_read_start(&file->input, &start));
    const bool accepts_raw = dtype && shape;
    const file_format *format = format_for_reading(&start);
    if (!format && accepts_raw) return raw_add_tensor(file, dtype, *shape);
    if (!format) return explain_unrecognized_file(&start, file->input.size);

    header_request request = {.start = &start, .untyped_dtype = dtype};
    const rms_status status = format->read_header(file, &request);
    return request.may_be_raw && accepts_raw ? retry_as_raw(file, dtype, *shape) : status;
}

static rms_status open_and_list(rms_file *file, const char *path, rms_dtype dtype,
                                const rms_shape *shape) {
    TRY(input_open(path, &file->input)); /* first, since releasing the file closes its input */
    file->path = format_text("%s", path);
    if (!file->path) return RMS_ERROR_MEMORY;
    TRY(list_tensors(file, dtype, shape));
    return file_finish(file);
}

rms_status rms_file_open_as(const char *path, rms_dtype dtype, const rms_shape *shape,
                            rms_file **file) {
    NOT_NULL(path);
    NOT_NULL(file);
    if (dtype && !rms_dtype_feature(dtype))
        return FAIL(RMS_ERROR_ARGUMENT, "dtype %d is not valid; pass an rms_dtype", (int)dtype);
    if (shape && (shape->rank < 0 || shape->rank > RMS_MAX_RANK))
        return FAIL(RMS_ERROR_ARGUMENT, "a rank of %d is not valid; it must be 0 to %d",
                    (int)shape->rank, RMS_MAX_RANK);

    SCOPED(rms_file) *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    TRY(error_in(path, open_and_list(opened, path, dtype, shape)));
    *file = opened;
    opened = NULL;
    return RMS_OK;
}

rms_status rms_file_open(const char *path, rms_file **file) {
    return rms_file_open_as(path, RMS_DTYPE_NONE, NULL, file);
}
