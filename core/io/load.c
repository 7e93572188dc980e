#include "file.h"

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

static void swap_bytes(char *data, int64_t bytes, int64_t element_size) {
    for (char *element = data; element < data + bytes; element += element_size) {
        for (char *low = element, *high = element + element_size - 1; low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* Fills a packed tensor with the elements in the order that they are stored. */
static rms_status read_elements(const rms_file *file, const stored_tensor *stored,
                                rms_tensor *tensor) {
    if (stored->bytes == 0) return RMS_OK;
    const rms_dtype dtype = stored->entry.dtype;
    const bool direct = is_in_host_memory(tensor) && rms_tensor_dtype(tensor) == dtype;
    char *data = direct ? rms_tensor_data(tensor) : rms_allocate((size_t)stored->bytes, 1);
    if (!data) return RMS_ERROR_MEMORY;
    rms_status status = source_read(&file->source, stored->offset, stored->bytes, data);
    if (status == RMS_OK && stored->big_endian)
        swap_bytes(data, stored->bytes, rms_dtype_size(dtype));
    if (direct) return status;
    if (status == RMS_OK)
        status = rms_tensor_write(tensor, data, dtype, rms_tensor_count(tensor), NULL);
    rms_free(data);
    return status;
}

/* A row-major copy of a tensor whose elements were filled in column-major order. */
static rms_status reorder(const rms_tensor *filled, rms_tensor **tensor) {
    const rms_shape shape = rms_tensor_shape(filled);
    int64_t strides[RMS_MAX_RANK] = {1};
    for (int axis = 1; axis < shape.rank; axis++) {
        strides[axis] = strides[axis - 1] * shape.dims[axis - 1];
    }
    rms_tensor *view = NULL;
    rms_status status = rms_tensor_view(filled, shape, strides, 0, &view);
    if (status == RMS_OK) status = rms_tensor_to(view, NULL, RMS_DTYPE_NONE, tensor);
    rms_tensor_release(view);
    return status;
}

static rms_status load(const rms_file *file, const stored_tensor *stored, rms_device *device,
                       rms_dtype dtype, rms_tensor **tensor) {
    const rms_file_entry *entry = &stored->entry;
    if (entry->problem && !*entry->name) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem);
    }
    if (entry->problem) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "tensor '%.200s' %s", entry->name,
                             entry->problem);
    }
    rms_tensor *filled = NULL;
    rms_status status =
        rms_tensor_empty(device, dtype ? dtype : entry->dtype, entry->shape, &filled);
    if (status == RMS_OK) status = read_elements(file, stored, filled);
    if (status == RMS_OK && stored->column_major && stored->bytes > 0) {
        status = reorder(filled, tensor);
    } else if (status == RMS_OK) {
        *tensor = rms_tensor_retain(filled);
    }
    rms_tensor_release(filled);
    return status;
}

rms_status rms_file_load(const rms_file *file, const char *name, rms_device *device,
                         rms_dtype dtype, rms_tensor **tensor) {
    if (!file || !device || !tensor) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "file, device or tensor is NULL");
    }
    const rms_file_entry *entry =
        !name && file->count == 1 ? rms_file_at(file, 0) : rms_file_find(file, name);
    if (!entry) return error_in(file->path, not_found(file, name));
    return error_in(file->path, load(file, (const stored_tensor *)entry, device, dtype, tensor));
}
