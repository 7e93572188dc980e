/* Opening a tensor file, and finding its entries. load.c reads their values. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/files/file.h"

rms_status read_start(const source *from, char start[START_BYTES]) {
    memset(start, 0, START_BYTES);
    return source_read(from, 0, from->size < START_BYTES ? from->size : START_BYTES - 1, start);
}

rms_status refuse_other_format(const char *start) {
    const char *kind = NULL;
    if (starts_with(start, "version https://git-lfs"))
        kind = "a Git LFS pointer; run `git lfs pull` to get the file itself";
    if (starts_with(start, "PK\3\4") || starts_with(start, "PK\5\6"))
        kind = "a zip archive, as .npz and .pt files are; save the tensors as safetensors or .npy";
    if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
        kind = "a Python pickle; save the tensors as safetensors or .npy";
    if (starts_with(start, "GGUF")) kind = "a GGUF file; only safetensors and .npy are read";
    return kind ? rms_set_error(RMS_ERROR_FORMAT, "it is %s", kind) : RMS_OK;
}

static rms_status read_header(rms_file *file, rms_dtype dtype, const rms_shape *shape) {
    const source *from = &file->source;
    char start[START_BYTES];
    TRY(read_start(from, start));
    if (starts_with(start, "\x93NUMPY")) return npy_read_header(file, dtype);

    /* A header's length can look like another format's magic, so safetensors comes first. */
    uint64_t length;
    memcpy(&length, start, sizeof length);
    const bool has_header = length <= JSON_MAX_BYTES && strspn(start + 8, "{ \t\r\n") > 0;
    const bool may_be_raw = dtype && shape;
    if (has_header) {
        json_auto_t *header = NULL;
        const rms_status status = safetensors_parse_header(from, (int64_t)length, &header);
        if (status == RMS_OK) return safetensors_describe(file, header, (int64_t)length);
        /* Elements can look like the start of a header, but not like a whole one. */
        if (status != RMS_ERROR_FORMAT || !may_be_raw) return status;
        SCOPED(char) *cause = format_text("%s", rms_last_error());
        const rms_status as_raw = cause ? raw_describe(file, dtype, *shape) : RMS_ERROR_MEMORY;
        if (as_raw != RMS_ERROR_FORMAT) return as_raw;
        return rms_set_error(as_raw, "%s; and as safetensors, %s", rms_last_error(), cause);
    }
    if (may_be_raw) return raw_describe(file, dtype, *shape);
    TRY(refuse_other_format(start));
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

rms_status rms_file_open_as(const char *path, rms_dtype dtype, const rms_shape *shape,
                            rms_file **file) {
    if (!path || !file) return rms_set_error(RMS_ERROR_ARGUMENT, "path or file is NULL");
    if ((dtype && !rms_dtype_feature(dtype)) || (shape && (uint32_t)shape->rank > RMS_MAX_RANK))
        return rms_set_error(RMS_ERROR_ARGUMENT, "the dtype or the rank is not valid");
    SCOPED(rms_file) *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    opened->source.fd = -1;
    opened->path = format_text("%s", path);
    TRY(error_in(path, opened->path ? source_open(path, &opened->source) : RMS_ERROR_MEMORY));
    TRY(error_in(path, read_header(opened, dtype, shape)));
    qsort(opened->tensors, opened->count, sizeof *opened->tensors, compare_names);
    for (size_t i = 0; i < opened->count; i++) {
        stored_tensor *tensor = &opened->tensors[i];
        if (*tensor->problem) tensor->entry.problem = tensor->problem;
    }
    *file = opened;
    opened = NULL;
    return RMS_OK;
}

rms_status rms_file_open(const char *path, rms_file **file) {
    return rms_file_open_as(path, RMS_DTYPE_NONE, NULL, file);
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
