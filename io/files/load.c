/* Reading the values of an open file's entries into tensors. */
#include <inttypes.h>
#include <string.h>

#include "io/files/file.h"

static void reverse_bytes(char *data, int64_t count, int64_t size) {
    for (char *element = data; element < data + count * size; element += size) {
        for (char *low = element, *high = element + size - 1; low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* Fills a tensor with the elements from `first` on, in the order that they are stored. */
static rms_status read_stored(const rms_file *file, const stored_tensor *stored, int64_t first,
                              rms_tensor *target) {
    const rms_dtype dtype = stored->entry.dtype;
    const int64_t count = rms_tensor_count(target), size = rms_dtype_size(dtype);
    const bool direct = is_packed_on_host(target) && rms_tensor_dtype(target) == dtype;
    SCOPED(char) *buffer = direct ? NULL : rms_allocate((size_t)count, (size_t)size);
    char *data = direct ? rms_tensor_data(target) : buffer;
    if (!data) return RMS_ERROR_MEMORY;
    TRY(source_read(&file->source, stored->offset + first * size, count * size, data));
    if (stored->big_endian) reverse_bytes(data, count, size);
    return direct ? RMS_OK : rms_tensor_write(target, data, dtype, count, NULL);
}

static rms_status transpose(const rms_tensor *tensor, rms_tensor **view) {
    const rms_shape shape = rms_tensor_shape(tensor);
    rms_shape reversed = shape;
    int64_t strides[RMS_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        reversed.dims[axis] = shape.dims[shape.rank - 1 - axis];
        strides[axis] = rms_tensor_strides(tensor)[shape.rank - 1 - axis];
    }
    return rms_tensor_view(tensor, reversed, strides, 0, view);
}

static rms_status read_pieces(const rms_file *file, const stored_tensor *stored, int64_t first,
                              rms_tensor *target) {
    SCOPED(rms_tensor) *transposed = NULL;
    if (stored->column_major) TRY(transpose(target, &transposed));
    for (int64_t done = 0; done < rms_tensor_count(target);) {
        SCOPED(rms_tensor) *piece = NULL;
        TRY(rms_tensor_view_piece(transposed ? transposed : target, done, TRANSFER_ELEMENTS,
                                  &piece));
        TRY(read_stored(file, stored, first + done, piece));
        done += rms_tensor_count(piece);
    }
    return RMS_OK;
}

static rms_status check_loadable(const rms_file_entry *entry) {
    if (!entry->problem) return RMS_OK;
    if (!*entry->name) return rms_set_error(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem);
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "tensor '%.200s' %s", entry->name, entry->problem);
}

static rms_status check_range(const stored_tensor *stored, int64_t first,
                              const rms_tensor *target) {
    const rms_file_entry *entry = &stored->entry;
    TRY(check_loadable(entry));
    const int64_t count = rms_tensor_count(target);
    const rms_shape_text whole = rms_shape_format(entry->shape);
    if (first < 0 || first > stored->bytes / rms_dtype_size(entry->dtype) - count) {
        return rms_set_error(RMS_ERROR_ARGUMENT,
                             "%" PRId64 " elements from index %" PRId64 " on are not within %s",
                             count, first, whole.text);
    }
    if (!stored->column_major ||
        strcmp(whole.text, rms_shape_format(rms_tensor_shape(target)).text) == 0) {
        return RMS_OK;
    }
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "it is in Fortran order, so read all of %s at once",
                         whole.text);
}

rms_status rms_file_read(const rms_file *file, const rms_file_entry *entry, int64_t first,
                         rms_tensor *target) {
    if (!file || !entry || !target)
        return rms_set_error(RMS_ERROR_ARGUMENT, "file, entry or target is NULL");
    if (rms_file_find(file, entry->name) != entry)
        return rms_set_error(RMS_ERROR_ARGUMENT, "the entry is not one of %s", file->path);
    const stored_tensor *stored = (const stored_tensor *)entry;
    TRY(error_in(file->path, check_range(stored, first, target)));
    return error_in(file->path, read_pieces(file, stored, first, target));
}

static rms_status not_found(const rms_file *file, const char *name) {
    if (file->count == 0) return rms_set_error(RMS_ERROR_NOT_FOUND, "it holds no tensor");
    near_names near = {.wanted = name ? name : ""};
    for (size_t i = 0; i < file->count; i++) near_consider(&near, file->tensors[i].entry.name);
    if (!name) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "it holds %zu tensors, so name one, such as %s",
                             file->count, near_text(&near));
    }
    if (file->count == 1 && !*near.names[0]) {
        return rms_set_error(RMS_ERROR_NOT_FOUND,
                             "its one tensor has no name, so leave out '%.200s'", name);
    }
    return rms_set_error(RMS_ERROR_NOT_FOUND, "it has no tensor '%.200s'; the nearest: %s", name,
                         near_text(&near));
}

rms_status rms_file_load(const rms_file *file, const char *name, rms_device *device,
                         rms_dtype dtype, rms_tensor **tensor) {
    if (!file || !device || !tensor) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "file, device or tensor is NULL");
    }
    const rms_file_entry *entry =
        !name && file->count == 1 ? rms_file_at(file, 0) : rms_file_find(file, name);
    if (!entry) return error_in(file->path, not_found(file, name));
    TRY(error_in(file->path, check_loadable(entry)));

    SCOPED(rms_tensor) *filled = NULL;
    if (!dtype) dtype = entry->dtype;
    TRY(error_in(file->path, rms_tensor_empty(device, dtype, entry->shape, &filled)));
    TRY(rms_file_read(file, entry, 0, filled));
    *tensor = rms_tensor_retain(filled);
    return RMS_OK;
}
