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

rms_status rms_file_load(const rms_file *file, const char *name, rms_device *device,
                         rms_dtype dtype, rms_tensor **tensor) {
    if (!file || !device || !tensor) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "file, device or tensor is NULL");
    }
    const rms_file_entry *entry =
        !name && file->count == 1 ? rms_file_at(file, 0) : rms_file_find(file, name);
    if (!entry) return error_in(file->path, not_found(file, name));
    rms_status status = check_loadable(entry);
    if (status != RMS_OK) return error_in(file->path, status);

    rms_tensor *filled = NULL;
    status = rms_tensor_empty(device, dtype ? dtype : entry->dtype, entry->shape, &filled);
    if (status != RMS_OK) return error_in(file->path, status);
    status = rms_file_read(file, entry, 0, filled);
    if (status == RMS_OK) *tensor = rms_tensor_retain(filled);
    rms_tensor_release(filled);
    return status;
}
