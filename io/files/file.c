#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "file.h"

rms_status read_start(const source *from, char start[START_BYTES]) {
    memset(start, 0, START_BYTES);
    return source_read(from, 0, from->size < START_BYTES ? from->size : START_BYTES - 1, start);
}

const char *other_kind(const char *start) {
    if (starts_with(start, "version https://git-lfs")) {
        return "a Git LFS pointer; run `git lfs pull` to get the file itself";
    }
    if (starts_with(start, "PK\3\4") || starts_with(start, "PK\5\6")) {
        return "a zip archive, as .npz and .pt files are; save the tensors as safetensors or .npy";
    }
    if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
        return "a Python pickle; save the tensors as safetensors or .npy";
    }
    if (starts_with(start, "GGUF")) return "a GGUF file; only safetensors and .npy are read";
    return NULL;
}

static rms_status read_header(rms_file *file) {
    const source *from = &file->source;
    char start[START_BYTES];
    const rms_status status = read_start(from, start);
    if (status != RMS_OK) return status;
    if (starts_with(start, "\x93NUMPY")) return npy_read_header(file);

    /* A header's length can look like another format's magic, so safetensors comes first. */
    uint64_t length;
    memcpy(&length, start, sizeof length);
    if (length <= JSON_MAX_BYTES && strspn(start + 8, "{ \t\r\n") > 0) {
        return safetensors_read_header(file, (int64_t)length);
    }
    if (other_kind(start)) return rms_set_error(RMS_ERROR_FORMAT, "it is %s", other_kind(start));
    if (from->size <= 8) {
        return rms_set_error(RMS_ERROR_FORMAT, "it is %s: it has %" PRId64 " bytes",
                             from->size ? "cut short" : "empty", from->size);
    }
    if (start[8] == '{') {
        return rms_set_error(RMS_ERROR_FORMAT,
                             "its header claims %" PRIu64 " bytes; the limit is %d", length,
                             JSON_MAX_BYTES);
    }
    return rms_set_error(RMS_ERROR_FORMAT, "it is neither a safetensors nor a .npy file");
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const rms_file_entry *)left)->name, ((const rms_file_entry *)right)->name);
}

rms_status rms_file_open(const char *path, rms_file **file) {
    if (!path || !file) return rms_set_error(RMS_ERROR_ARGUMENT, "path or file is NULL");
    rms_file *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    opened->source.fd = -1;
    opened->path = format_text("%s", path);
    rms_status status = opened->path ? source_open(path, &opened->source) : RMS_ERROR_MEMORY;
    if (status == RMS_OK) status = read_header(opened);
    if (status != RMS_OK) {
        rms_file_release(opened);
        return error_in(path, status);
    }
    qsort(opened->tensors, opened->count, sizeof *opened->tensors, compare_names);
    for (size_t i = 0; i < opened->count; i++) {
        stored_tensor *tensor = &opened->tensors[i];
        if (*tensor->problem) tensor->entry.problem = tensor->problem;
    }
    *file = opened;
    return RMS_OK;
}

void rms_file_release(rms_file *file) {
    if (!file) return;
    for (size_t i = 0; i < file->count; i++) rms_free((char *)file->tensors[i].entry.name);
    source_close(&file->source);
    rms_free(file->tensors);
    rms_free(file->path);
    rms_free(file);
}

size_t rms_file_count(const rms_file *file) { return file->count; }

const rms_file_entry *rms_file_at(const rms_file *file, size_t index) {
    return index < file->count ? &file->tensors[index].entry : NULL;
}

const rms_file_entry *rms_file_find(const rms_file *file, const char *name) {
    const rms_file_entry key = {.name = name};
    if (!name) return NULL;
    return bsearch(&key, file->tensors, file->count, sizeof *file->tensors, compare_names);
}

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
    const bool direct =
        is_in_host_memory(target) && is_packed(target) && rms_tensor_dtype(target) == dtype;
    char *data = direct ? rms_tensor_data(target) : rms_allocate((size_t)count, (size_t)size);
    if (!data) return RMS_ERROR_MEMORY;
    rms_status status =
        source_read(&file->source, stored->offset + first * size, count * size, data);
    if (status == RMS_OK && stored->big_endian) reverse_bytes(data, count, size);
    if (direct) return status;
    if (status == RMS_OK) status = rms_tensor_write(target, data, dtype, count, NULL);
    rms_free(data);
    return status;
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
    rms_tensor *transposed = NULL;
    rms_status status = stored->column_major ? transpose(target, &transposed) : RMS_OK;
    for (int64_t done = 0; status == RMS_OK && done < rms_tensor_count(target);) {
        rms_tensor *piece = NULL;
        status = rms_tensor_view_piece(transposed ? transposed : target, done, TRANSFER_ELEMENTS,
                                       &piece);
        if (status != RMS_OK) break;
        status = read_stored(file, stored, first + done, piece);
        done += rms_tensor_count(piece);
        rms_tensor_release(piece);
    }
    rms_tensor_release(transposed);
    return status;
}

rms_status check_loadable(const rms_file_entry *entry) {
    if (!entry->problem) return RMS_OK;
    if (!*entry->name) return rms_set_error(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem);
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "tensor '%.200s' %s", entry->name, entry->problem);
}

static rms_status check_range(const stored_tensor *stored, int64_t first,
                              const rms_tensor *target) {
    const rms_file_entry *entry = &stored->entry;
    if (entry->problem) return check_loadable(entry);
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
    const rms_status status = check_range(stored, first, target);
    return error_in(file->path, status ? status : read_pieces(file, stored, first, target));
}
