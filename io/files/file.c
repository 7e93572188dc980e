#include "io/files/file.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/private_api.h"
#include "common/status.h"
#include "io/support/text.h"

/* --- Building the list --- */

rms_status file_reserve(rms_file *file, size_t count) {
    /* The spare element keeps an empty list from being NULL, which qsort and bsearch forbid. */
    file->tensors = rms_allocate(count + 1, sizeof *file->tensors);
    return file->tensors ? RMS_OK : RMS_ERROR_MEMORY;
}

stored_tensor *file_add_tensor(rms_file *file, const char *name) {
    stored_tensor *tensor = &file->tensors[file->count];
    tensor->entry.name = format_text("%s", name);
    if (!tensor->entry.name) return NULL;
    file->count++;
    return tensor;
}

void set_problem(stored_tensor *tensor, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(tensor->problem, sizeof tensor->problem, format, arguments);
    va_end(arguments);
    tensor->entry.dtype = RMS_DTYPE_NONE;
}

void set_rank_problem(stored_tensor *tensor, int64_t rank) {
    set_problem(tensor, "has %" PRId64 " dimensions; the limit is %d", rank, RMS_MAX_RANK);
}

static int compare_data_ranges(const void *left, const void *right) {
    const stored_tensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return 0;
}

void sort_by_offset(stored_tensor *tensors, size_t count) {
    qsort(tensors, count, sizeof *tensors, compare_data_ranges);
}

static int compare_names(const void *left, const void *right) {
    const rms_file_entry *a = left, *b = right;
    return strcmp(a->name, b->name);
}

rms_status file_finish(rms_file *file) {
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_names);
    /* An entry points into its own tensor, so this must wait until the tensors no longer move. */
    for (size_t i = 0; i < file->count; i++) {
        stored_tensor *tensor = &file->tensors[i];
        if (*tensor->problem) tensor->entry.problem = tensor->problem;
        if (i > 0 && compare_names(tensor - 1, tensor) == 0)
            return FAIL(RMS_ERROR_FORMAT, "it has two tensors named '%.200s'" FILE_IS_DAMAGED,
                        tensor->entry.name);
    }
    return RMS_OK;
}

/* --- The public functions on the list --- */

size_t rms_file_count(const rms_file *file) { return file->count; }

const rms_file_entry *rms_file_at(const rms_file *file, size_t index) {
    return index < file->count ? &file->tensors[index].entry : NULL;
}

const rms_file_entry *rms_file_find(const rms_file *file, const char *name) {
    if (!name) return NULL;
    const rms_file_entry key = {.name = name};
    return bsearch(&key, file->tensors, file->count, sizeof *file->tensors, compare_names);
}

void rms_file_release(rms_file *file) {
    if (!file) return;
    for (size_t i = 0; i < file->count; i++) rms_free((char *)file->tensors[i].entry.name);
    for (size_t i = 0; i < file->other_part_count; i++) {
        release_input_file(&file->other_parts[i].input);
        rms_free(file->other_parts[i].path);
    }
    release_input_file(&file->input);
    json_decref(file->metadata);
    rms_free(file->other_parts);
    rms_free(file->incomplete);
    rms_free(file->tensors);
    rms_free(file->path);
    rms_free(file);
}
