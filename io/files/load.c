/* Reads the values of an open file's tensors. Only the bytes that were asked for are read, and they
 * are converted on the way to the target's dtype, strides and device. */
#include <inttypes.h>
#include <rmsnorm/io.h>

#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"
#include "io/files/file.h"
#include "io/files/transfer.h"
#include "io/support/suggestions.h"
#include "io/support/text.h"

/* --- Reading a range of elements --- */

static void swap_byte_order(char *data, int64_t count, int64_t element_bytes) {
    for (int64_t i = 0; i < count; i++) {
        char *element = data + i * element_bytes;
        for (char *low = element, *high = element + element_bytes - 1; low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* `first` counts the elements in the order in which they are stored. */
static rms_status read_elements(const rms_file *file, const stored_tensor *stored, int64_t first,
                                int64_t count, char *into) {
    const int64_t element_bytes = rms_dtype_size(stored->entry.dtype);
    const int64_t offset = stored->offset + first * element_bytes;
    const file_part *part = stored->part;
    const rms_status status =
        input_read(part ? &part->input : &file->input, offset, count * element_bytes, into);
    TRY(part ? error_in(part->path, status) : status);
    if (stored->is_big_endian) swap_byte_order(into, count, element_bytes);
    return RMS_OK;
}

static rms_status read_chunk(const rms_file *file, const stored_tensor *stored, int64_t first,
                             rms_tensor *chunk) {
    const rms_dtype dtype = stored->entry.dtype;
    const int64_t count = rms_tensor_count(chunk);
    if (is_packed_on_host(chunk) && rms_tensor_dtype(chunk) == dtype)
        return read_elements(file, stored, first, count, rms_tensor_data(chunk));

    SCOPED(char) *buffer = rms_allocate((size_t)count, (size_t)rms_dtype_size(dtype));
    if (!buffer) return RMS_ERROR_MEMORY;
    TRY(read_elements(file, stored, first, count, buffer));
    return rms_tensor_write(chunk, buffer, dtype, count, NULL);
}

static rms_status read_in_chunks(const rms_file *file, const stored_tensor *stored, int64_t first,
                                 rms_tensor *target) {
    for (int64_t done = 0; done < rms_tensor_count(target);) {
        SCOPED(rms_tensor) *chunk = NULL;
        TRY(rms_tensor_view_piece(target, done, CHUNK_ELEMENTS, &chunk));
        TRY(read_chunk(file, stored, first + done, chunk));
        done += rms_tensor_count(chunk);
    }
    return RMS_OK;
}

/* Column-major order is the row-major order of a view whose axes are reversed. */
static rms_status read_column_major(const rms_file *file, const stored_tensor *stored,
                                    rms_tensor *target) {
    const rms_shape shape = rms_tensor_shape(target);
    if (!shape_equal(&shape, &stored->entry.shape))
        return FAIL(RMS_ERROR_UNSUPPORTED, "it is in Fortran order, so read all of %s at once",
                    SHAPE_TEXT(stored->entry.shape));

    rms_shape reversed_shape = shape;
    int64_t reversed_strides[RMS_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        reversed_shape.dims[axis] = shape.dims[shape.rank - 1 - axis];
        reversed_strides[axis] = rms_tensor_strides(target)[shape.rank - 1 - axis];
    }
    SCOPED(rms_tensor) *reversed = NULL;
    TRY(rms_tensor_view(target, reversed_shape, reversed_strides, 0, &reversed));
    return read_in_chunks(file, stored, 0, reversed);
}

static rms_status require_no_problem(const rms_file_entry *entry) {
    if (!entry->problem) return RMS_OK;
    if (!*entry->name) return FAIL(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem);
    return FAIL(RMS_ERROR_UNSUPPORTED, "tensor '%.200s' %s", entry->name, entry->problem);
}

static rms_status read_range(const rms_file *file, const stored_tensor *stored, int64_t first,
                             rms_tensor *target) {
    TRY(require_no_problem(&stored->entry));
    const int64_t count = rms_tensor_count(target);
    const int64_t stored_count = stored->bytes / rms_dtype_size(stored->entry.dtype);
    if (first < 0 || first > stored_count - count)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "%" PRId64 " elements from index %" PRId64 " on are not within %s", count,
                    first, SHAPE_TEXT(stored->entry.shape));
    if (stored->is_column_major) return read_column_major(file, stored, target);
    return read_in_chunks(file, stored, first, target);
}

rms_status rms_file_read(const rms_file *file, const rms_file_entry *entry, int64_t first,
                         rms_tensor *target) {
    NOT_NULL(file);
    NOT_NULL(entry);
    NOT_NULL(target);
    if (rms_file_find(file, entry->name) != entry)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the entry is not one of %s; pass the pointer that rms_file_at or "
                    "rms_file_find gave for that file",
                    file->path);
    return error_in(file->path, read_range(file, (const stored_tensor *)entry, first, target));
}

/* --- Loading a whole tensor by its name --- */

/* `name` is NULL if the caller asked for the file's only tensor. */
static rms_status explain_missing_tensor(const rms_file *file, const char *name) {
    if (name && file->incomplete)
        return FAIL(RMS_ERROR_NOT_FOUND, "it has no tensor '%.200s', but %s", name,
                    file->incomplete);
    if (file->count == 0) return FAIL(RMS_ERROR_NOT_FOUND, "it holds no tensor");
    if (file->count == 1 && !*file->tensors[0].entry.name)
        return FAIL(RMS_ERROR_NOT_FOUND, "its one tensor has no name, so leave out '%.200s'", name);

    suggestions names = {.wanted = name ? name : ""};
    for (size_t i = 0; i < file->count; i++) suggestions_offer(&names, file->tensors[i].entry.name);
    if (!name)
        return FAIL(RMS_ERROR_ARGUMENT, "it holds %zu tensors, so name one, such as %s",
                    file->count, suggestions_text(&names));
    return FAIL(RMS_ERROR_NOT_FOUND, "it has no tensor '%.200s'; the nearest: %s", name,
                suggestions_text(&names));
}

static rms_status load_by_name(const rms_file *file, const char *name, rms_device *device,
                               rms_dtype dtype, rms_tensor **tensor) {
    const bool wants_only_tensor = !name && file->count == 1;
    const rms_file_entry *entry =
        wants_only_tensor ? rms_file_at(file, 0) : rms_file_find(file, name);
    if (!entry) return explain_missing_tensor(file, name);
    TRY(require_no_problem(entry));

    SCOPED(rms_tensor) *loaded = NULL;
    TRY(rms_tensor_empty(device, dtype ? dtype : entry->dtype, entry->shape, &loaded));
    TRY(read_range(file, (const stored_tensor *)entry, 0, loaded));
    *tensor = rms_tensor_retain(loaded);
    return RMS_OK;
}

rms_status rms_file_load(const rms_file *file, const char *name, rms_device *device,
                         rms_dtype dtype, rms_tensor **tensor) {
    NOT_NULL(file);
    NOT_NULL(device);
    NOT_NULL(tensor);
    return error_in(file->path, load_by_name(file, name, device, dtype, tensor));
}
