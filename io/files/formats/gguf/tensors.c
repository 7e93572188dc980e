#include "io/files/formats/gguf/tensors.h"

#include <inttypes.h>
#include <rmsnorm/runtime.h>

#include "common/status.h"
#include "io/files/formats/gguf/metadata.h"

/* --- Types --- */

/* By the number that ggml gives each type. We do not rely on the size of a type that we cannot
 * load, since a fork of llama.cpp may give the same number to a type of its own. */
static const char *const type_names[] = {
    [0] = "F32",      [1] = "F16",      [2] = "Q4_0",   [3] = "Q4_1",    [6] = "Q5_0",
    [7] = "Q5_1",     [8] = "Q8_0",     [9] = "Q8_1",   [10] = "Q2_K",   [11] = "Q3_K",
    [12] = "Q4_K",    [13] = "Q5_K",    [14] = "Q6_K",  [15] = "Q8_K",   [16] = "IQ2_XXS",
    [17] = "IQ2_XS",  [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",
    [22] = "IQ2_S",   [23] = "IQ4_XS",  [24] = "I8",    [25] = "I16",    [26] = "I32",
    [27] = "I64",     [28] = "F64",     [29] = "IQ1_M", [30] = "BF16",   [34] = "TQ1_0",
    [35] = "TQ2_0",   [39] = "MXFP4",   [40] = "NVFP4", [41] = "Q1_0",   [42] = "Q2_0",
    [43] = "F8_E4M3",
};

static void set_dtype(stored_tensor *tensor, uint64_t type) {
    const char *name = type < sizeof type_names / sizeof *type_names ? type_names[type] : NULL;
    if (!name) {
        set_problem(tensor, "has the unknown type %" PRIu64 ", not F32, BF16, F16 or F64", type);
        return;
    }
    tensor->entry.dtype = rms_dtype_named(name);
    if (!tensor->entry.dtype) set_problem(tensor, "has type %s, not F32, BF16, F16 or F64", name);
    /* In a big-endian file, the gguf package's writer leaves BF16 data little-endian, but its tool
     * gguf-convert-endian swaps it. */
    if (tensor->entry.dtype == RMS_BF16 && tensor->is_big_endian)
        set_problem(tensor, "is BF16 in a big-endian file, where its byte order is not certain");
}

/* --- One description --- */

/* ggml lists the dimension whose elements are adjacent first, so the shape is reversed here. */
static rms_status read_shape(gguf_cursor *cursor, int32_t rank, rms_shape *shape) {
    shape->rank = rank;
    for (int32_t axis = rank - 1; axis >= 0; axis--) {
        uint64_t size = 0;
        TRY(cursor_read_integer(cursor, sizeof size, &size));
        if (size > INT64_MAX)
            return FAIL(RMS_ERROR_FORMAT, "it has a negative dimension" FILE_IS_DAMAGED);
        shape->dims[axis] = (int64_t)size;
    }
    return RMS_OK;
}

static rms_status set_shape_and_size(stored_tensor *tensor, rms_shape shape) {
    int64_t bytes = rms_dtype_size(tensor->entry.dtype);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (__builtin_mul_overflow(bytes, shape.dims[axis], &bytes))
            return FAIL(RMS_ERROR_FORMAT, "the size of its shape overflows" FILE_IS_DAMAGED);
    }
    tensor->entry.shape = shape;
    tensor->bytes = bytes;
    return RMS_OK;
}

/* This leaves the offset as it is stored, which is from the start of the data. A tensor that has a
 * problem gets a size of 0. */
static rms_status read_description(gguf_cursor *cursor, int64_t alignment, stored_tensor *tensor) {
    uint64_t rank = 0, type = 0, offset = 0;
    rms_shape shape = {0};
    TRY(cursor_read_integer(cursor, sizeof(uint32_t), &rank));
    TRY(rank <= RMS_MAX_RANK ? read_shape(cursor, (int32_t)rank, &shape)
                             : cursor_skip(cursor, rank, sizeof(uint64_t)));
    TRY(cursor_read_integer(cursor, sizeof(uint32_t), &type));
    TRY(cursor_read_integer(cursor, sizeof offset, &offset));
    if (offset > INT64_MAX || offset % (uint64_t)alignment != 0)
        return FAIL(RMS_ERROR_FORMAT,
                    "its offset %" PRIu64
                    " is too large, or is not a multiple of %" PRId64 FILE_IS_DAMAGED,
                    offset, alignment);

    tensor->offset = (int64_t)offset;
    tensor->is_big_endian = cursor->is_big_endian;
    set_dtype(tensor, type);
    if (rank > RMS_MAX_RANK) set_rank_problem(tensor, (int64_t)rank);
    return tensor->entry.dtype ? set_shape_and_size(tensor, shape) : RMS_OK;
}

/* --- All of them --- */

static rms_status read_alignment(const json_t *metadata, int64_t *alignment) {
    *alignment = 32;
    TRY(gguf_metadata_integer(metadata, "general.alignment", 1, UINT32_MAX, alignment));
    if ((*alignment & (*alignment - 1)) == 0) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT, "its general.alignment is not a power of 2" FILE_IS_DAMAGED);
}

/* Makes the offsets count from the start of the file. */
static rms_status place_data(const input_file *input, int64_t data_start, stored_tensor *tensors,
                             size_t count) {
    sort_by_offset(tensors, count);
    int64_t end = 0;
    for (stored_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        const int64_t earlier_end = end;
        if (__builtin_add_overflow(tensor->offset, data_start, &tensor->offset) ||
            __builtin_add_overflow(tensor->offset, tensor->bytes, &end))
            return FAIL(RMS_ERROR_FORMAT, "the end of tensor '%.200s' overflows" FILE_IS_DAMAGED,
                        tensor->entry.name);
        if (tensor->offset < earlier_end)
            return FAIL(RMS_ERROR_FORMAT, "tensor '%.200s' overlaps another" FILE_IS_DAMAGED,
                        tensor->entry.name);
    }
    return input_require_size(input, end, "the data of a tensor");
}

rms_status gguf_read_tensors(gguf_cursor *cursor, const json_t *metadata, size_t count,
                             rms_file *file) {
    int64_t alignment = 0;
    TRY(read_alignment(metadata, &alignment));
    stored_tensor *first = &file->tensors[file->count];
    for (size_t i = 0; i < count; i++) {
        gguf_text name;
        TRY(cursor_read_name(cursor, "a tensor's name", &name));
        stored_tensor *tensor = file_add_tensor(file, name.text);
        if (!tensor) return RMS_ERROR_MEMORY;
        const rms_status status = read_description(cursor, alignment, tensor);
        if (status != RMS_OK)
            return FAIL(status, "tensor '%.200s': %s", name.text, rms_last_error());
    }
    const int64_t data_start = (cursor->position + alignment - 1) / alignment * alignment;
    return place_data(cursor->input, data_start, first, count);
}
