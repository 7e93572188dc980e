#include "io/files/formats/gguf/gguf.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/scoped.h"
#include "common/status.h"
#include "io/files/formats/gguf/metadata.h"
#include "io/files/formats/gguf/tensors.h"
#include "io/files/formats/unrecognized.h"
#include "io/support/text.h"

#define MAGIC "GGUF"
#define PART_SUFFIX "-%05" PRId64 "-of-%05" PRId64 GGUF_EXTENSION

/* Both are for a whole model. Each part stays open, as it does in llama.cpp. */
enum { MAX_TENSORS = 100000, MAX_PARTS = 10000 };

static bool recognizes(const file_start *start) { return starts_with(start->bytes, MAGIC); }

/* --- One header, up to the descriptions of its tensors --- */

typedef struct gguf_header {
    gguf_cursor cursor;
    json_t *metadata;
    size_t tensor_count;
    /* A file that is not split is part 0 of 1. */
    int64_t part, part_count, tensors_in_all_parts;
} gguf_header;

/* For SCOPED(gguf_header). */
static void release_gguf_header(gguf_header *header) { json_decref(header->metadata); }

/* Nothing else in a file tells its byte order. */
static rms_status read_version(gguf_cursor *cursor) {
    uint64_t stored = 0;
    TRY(cursor_skip(cursor, strlen(MAGIC), 1));
    TRY(cursor_read_integer(cursor, sizeof(uint32_t), &stored));
    cursor->is_big_endian = stored > UINT16_MAX;
    const uint32_t version =
        cursor->is_big_endian ? __builtin_bswap32((uint32_t)stored) : (uint32_t)stored;
    if (version == 2 || version == 3) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT, "it is GGUF of version %" PRIu32 "; only 2 and 3 are read",
                version);
}

/* A file that llama-gguf-split has merged has a split.count of 0. */
static rms_status read_split_keys(gguf_header *header) {
    const json_t *metadata = header->metadata;
    header->tensors_in_all_parts = (int64_t)header->tensor_count;
    TRY(gguf_metadata_integer(metadata, "split.count", 0, MAX_PARTS, &header->part_count));
    if (header->part_count <= 1) {
        header->part_count = 1;
        return RMS_OK;
    }
    TRY(gguf_metadata_integer(metadata, "split.no", 0, header->part_count - 1, &header->part));
    return gguf_metadata_integer(metadata, "split.tensors.count", (int64_t)header->tensor_count,
                                 MAX_TENSORS, &header->tensors_in_all_parts);
}

static rms_status read_counts_and_metadata(gguf_header *header) {
    uint64_t tensor_count = 0, key_count = 0;
    TRY(cursor_read_integer(&header->cursor, sizeof tensor_count, &tensor_count));
    TRY(cursor_read_integer(&header->cursor, sizeof key_count, &key_count));
    if (tensor_count > MAX_TENSORS)
        return FAIL(RMS_ERROR_FORMAT, "its header claims %" PRIu64 " tensors; the limit is %d",
                    tensor_count, MAX_TENSORS);
    header->tensor_count = tensor_count;
    TRY(gguf_read_metadata(&header->cursor, key_count, &header->metadata));
    return read_split_keys(header);
}

static rms_status add_tensors(gguf_header *header, rms_file *file) {
    return gguf_read_tensors(&header->cursor, header->metadata, header->tensor_count, file);
}

/* --- The other parts of a split model --- */

/* Gives the path of another part than the one that `file` is. */
static rms_status path_of_part(const rms_file *file, const gguf_header *header, int64_t part,
                               char **path) {
    char suffix[64];
    (void)snprintf(suffix, sizeof suffix, PART_SUFFIX, header->part + 1, header->part_count);
    if (!ends_with(file->path, suffix))
        return FAIL(RMS_ERROR_NOT_FOUND,
                    "its name does not end in %s, so the other parts cannot be found", suffix);
    const int stem_length = (int)(strlen(file->path) - strlen(suffix));
    *path = format_text("%.*s" PART_SUFFIX, stem_length, file->path, part + 1, header->part_count);
    return *path ? RMS_OK : RMS_ERROR_MEMORY;
}

/* Keeps the first reason why tensors are left out. That is the thread's latest error. */
static rms_status mark_incomplete(const gguf_header *header, rms_file *file) {
    if (file->incomplete) return RMS_OK;
    file->incomplete = format_text("it is part %" PRId64 " of %" PRId64 " of a split model: %s",
                                   header->part + 1, header->part_count, rms_last_error());
    return file->incomplete ? RMS_OK : RMS_ERROR_MEMORY;
}

static rms_status read_other_part(const gguf_header *first, int64_t part, file_part *opened,
                                  rms_file *file) {
    TRY(input_open(opened->path, &opened->input));
    file_start start;
    TRY(input_read_start(&opened->input, &start));
    if (!recognizes(&start)) {
        TRY(refuse_foreign_format(&start));
        return FAIL(RMS_ERROR_FORMAT, "it is not a GGUF file; download it again");
    }

    SCOPED(gguf_header) header = {.cursor.input = &opened->input};
    TRY(read_version(&header.cursor));
    TRY(read_counts_and_metadata(&header));
    const size_t count_before = file->count;
    const bool fits = (int64_t)(count_before + header.tensor_count) <= first->tensors_in_all_parts;
    if (header.part != part || header.part_count != first->part_count || !fits)
        return FAIL(RMS_ERROR_FORMAT,
                    "its header says that it is not part %" PRId64
                    " of this model; download all the parts again",
                    part + 1);
    TRY(add_tensors(&header, file));
    for (size_t i = count_before; i < file->count; i++) file->tensors[i].part = opened;
    return RMS_OK;
}

static rms_status add_other_part(const gguf_header *first, int64_t part, rms_file *file) {
    file_part *added = &file->other_parts[file->other_part_count];
    TRY(path_of_part(file, first, part, &added->path));
    added->input.fd = -1;
    file->other_part_count++;
    return error_in(added->path, read_other_part(first, part, added, file));
}

static rms_status add_other_parts(const gguf_header *first, rms_file *file) {
    file->other_parts = rms_allocate((size_t)first->part_count - 1, sizeof *file->other_parts);
    if (!file->other_parts) return RMS_ERROR_MEMORY;
    for (int64_t part = 1; part < first->part_count; part++) {
        const rms_status status = add_other_part(first, part, file);
        TRY(status == RMS_ERROR_NOT_FOUND ? mark_incomplete(first, file) : status);
    }
    if (file->incomplete || (int64_t)file->count == first->tensors_in_all_parts) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT,
                "its parts hold %zu tensors, where it says %" PRId64 "; download them all again",
                file->count, first->tensors_in_all_parts);
}

static rms_status refer_to_first_part(const gguf_header *header, rms_file *file) {
    SCOPED(char) *first_path = NULL;
    const rms_status status = path_of_part(file, header, 0, &first_path);
    if (status == RMS_ERROR_MEMORY) return status;
    if (status == RMS_OK) rms_set_error(RMS_ERROR_NOT_FOUND, "give the first, %s", first_path);
    return mark_incomplete(header, file);
}

/* --- The file --- */

static rms_status read_header(rms_file *file, header_request *request) {
    SCOPED(gguf_header) header = {.cursor.input = &file->input};
    const rms_status has_version = read_version(&header.cursor);
    request->may_be_raw = has_version == RMS_ERROR_FORMAT; /* the magic is also a finite f32 */
    if (has_version != RMS_OK) return has_version;

    TRY(read_counts_and_metadata(&header));
    file->metadata = json_incref(header.metadata);
    TRY(file_reserve(file, (size_t)header.tensors_in_all_parts));
    TRY(add_tensors(&header, file));
    if (header.part_count == 1) return RMS_OK;
    return header.part == 0 ? add_other_parts(&header, file) : refer_to_first_part(&header, file);
}

const file_format gguf_format = {.recognizes = recognizes, .read_header = read_header};
