#include "io/files/formats/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/private_api.h"
#include "common/shapes.h"
#include "common/status.h"
#include "io/files/transfer.h"
#include "io/support/json.h"

enum { LENGTH_BYTES = sizeof(uint64_t) };

/* The one key of the header that is not a tensor's name. */
static const char metadata_key[] = "__metadata__";

/* The format's name for a dtype of ours. */
static const char *stored_dtype_name(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return "F16";
    case RMS_BF16: return "BF16";
    case RMS_F32: return "F32";
    case RMS_F64: return "F64";
    case RMS_DTYPE_NONE: break;
    }
    return "";
}

/* Returns RMS_DTYPE_NONE for a dtype that we lack. */
static rms_dtype dtype_stored_as(const char *name) {
    const rms_dtype dtype = rms_dtype_named(name); /* which also takes other spellings */
    return strcmp(name, stored_dtype_name(dtype)) == 0 ? dtype : RMS_DTYPE_NONE;
}

/* --- Reading one tensor's description --- */

/* Nearly all of the format's dtypes have their width in their names, as I64, F8_E4M3 and F4 do. So
 * this knows the width of dtypes that we lack. It returns 0 for a name of another form. */
static int64_t element_bits(const char *dtype_name) {
    enum { MAX_BITS = 128 }; /* of a complex double */
    if (strcmp(dtype_name, "BOOL") == 0) return 8;
    const size_t letters = strspn(dtype_name, "BCFIU"); /* the prefix is BF, C, F, I or U */
    const long bits = strtol(dtype_name + letters, NULL, 10);
    return bits > 0 && bits <= MAX_BITS ? bits : 0;
}

static int64_t integer_at(const json_t *list, size_t index) {
    return json_integer_value(json_array_get(list, index));
}

static bool is_list_of_sizes(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_integer(json_array_get(list, i)) || integer_at(list, i) < 0) return false;
    }
    return json_is_array(list);
}

static rms_status set_data_range(stored_tensor *tensor, const json_t *offsets, int64_t data_start) {
    const bool is_pair = is_list_of_sizes(offsets) && json_array_size(offsets) == 2;
    const int64_t start = integer_at(offsets, 0), end = integer_at(offsets, 1);
    if (!is_pair || start > end || end > INT64_MAX - data_start)
        return FAIL(RMS_ERROR_FORMAT, "its data_offsets are not a start and an end");
    tensor->offset = data_start + start;
    tensor->bytes = end - start;
    return RMS_OK;
}

static rms_status check_data_size(int64_t bytes, const char *dtype_name, const json_t *shape) {
    int64_t bits = element_bits(dtype_name);
    if (bits == 0) return RMS_OK;
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        if (__builtin_mul_overflow(bits, integer_at(shape, axis), &bits))
            return FAIL(RMS_ERROR_FORMAT, "the size of its shape overflows");
    }
    if (bits % 8 == 0 && bits / 8 == bytes) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT,
                "its data_offsets span %" PRId64 " bytes, but its shape in %s takes %.17g", bytes,
                dtype_name, (double)bits / 8);
}

static void set_dtype_and_shape(stored_tensor *tensor, const char *dtype_name,
                                const json_t *shape) {
    const size_t rank = json_array_size(shape);
    tensor->entry.dtype = dtype_stored_as(dtype_name);
    if (!tensor->entry.dtype) {
        set_problem(tensor, "has dtype %.24s, not F32, BF16, F16 or F64", dtype_name);
    } else if (rank > RMS_MAX_RANK) {
        set_rank_problem(tensor, (int64_t)rank);
    } else {
        tensor->entry.shape.rank = (int32_t)rank;
        for (size_t axis = 0; axis < rank; axis++)
            tensor->entry.shape.dims[axis] = integer_at(shape, axis);
    }
}

static rms_status read_description(stored_tensor *tensor, const json_t *description,
                                   int64_t data_start) {
    const char *dtype_name = string_member(description, "dtype", NULL);
    const json_t *shape = json_object_get(description, "shape");
    if (!dtype_name) return FAIL(RMS_ERROR_FORMAT, "it has no dtype");
    if (!is_list_of_sizes(shape)) return FAIL(RMS_ERROR_FORMAT, "its shape is not a list of sizes");
    TRY(set_data_range(tensor, json_object_get(description, "data_offsets"), data_start));
    TRY(check_data_size(tensor->bytes, dtype_name, shape));
    set_dtype_and_shape(tensor, dtype_name, shape);
    return RMS_OK;
}

/* --- Reading the header --- */

static uint64_t header_length(const file_start *start) {
    uint64_t length;
    memcpy(&length, start->bytes, sizeof length);
    return length;
}

/* The format has no magic number, so this looks for a plausible length and the start of JSON. */
static bool recognizes(const file_start *start) {
    return header_length(start) <= MAX_JSON_BYTES &&
           strspn(start->bytes + LENGTH_BYTES, "{ \t\r\n") > 0;
}

static rms_status parse_header(const input_file *input, int64_t length, json_t **header) {
    TRY(input_require_size(input, LENGTH_BYTES + length, "its header"));
    return read_json(input, LENGTH_BYTES, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, header);
}

static rms_status add_tensors(rms_file *file, json_t *header, int64_t data_start) {
    TRY(file_reserve(file, json_object_size(header)));
    const char *name;
    json_t *description;
    json_object_foreach(header, name, description) {
        if (strcmp(name, metadata_key) == 0) continue;
        stored_tensor *tensor = file_add_tensor(file, name);
        if (!tensor) return RMS_ERROR_MEMORY;
        const rms_status status = read_description(tensor, description, data_start);
        if (status != RMS_OK)
            return FAIL(status, "tensor '%.200s': %s" FILE_IS_DAMAGED, name, rms_last_error());
    }
    return RMS_OK;
}

static rms_status check_tensors_cover_data(rms_file *file, int64_t data_start) {
    sort_by_offset(file->tensors, file->count);
    int64_t end = data_start;
    for (size_t i = 0; i < file->count; i++) {
        const stored_tensor *tensor = &file->tensors[i];
        if (tensor->offset != end)
            return FAIL(RMS_ERROR_FORMAT,
                        "tensor '%.200s' %s: it starts at offset %" PRId64
                        ", and the data before it ends at %" PRId64 FILE_IS_DAMAGED,
                        tensor->entry.name,
                        tensor->offset < end ? "overlaps another" : "follows a gap",
                        tensor->offset - data_start, end - data_start);
        end += tensor->bytes;
    }
    if (end < file->input.size)
        return FAIL(RMS_ERROR_FORMAT,
                    "%" PRId64 " bytes at its end belong to no tensor" FILE_IS_DAMAGED,
                    file->input.size - end);
    return input_require_size(&file->input, end, "its data");
}

static rms_status read_header(rms_file *file, header_request *request) {
    const int64_t length = (int64_t)header_length(request->start);
    json_auto_t *header = NULL;
    const rms_status parsed = parse_header(&file->input, length, &header);
    /* A raw file may pass `recognizes` by chance, but it will not parse as JSON. So after this
     * error, the caller may still try to read the file as raw elements. */
    request->may_be_raw = parsed == RMS_ERROR_FORMAT;
    if (parsed != RMS_OK) return parsed;

    file->metadata = json_incref(json_object_get(header, metadata_key));
    TRY(add_tensors(file, header, LENGTH_BYTES + length));
    return check_tensors_cover_data(file, LENGTH_BYTES + length);
}

/* --- Writing --- */

enum { WIDEST_ELEMENT_BYTES = sizeof(double) };

static rms_status add_description(json_t *header, const char *name, const rms_tensor *tensor,
                                  json_int_t offset) {
    if (strcmp(name, metadata_key) == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "safetensors reserves the name %s; rename the tensor",
                    name);
    /* Jansson fails in the same way for a key that is not UTF-8 and for a lack of memory. Only
     * errno tells the two apart. */
    errno = 0;
    /* We print a shape as [2, 3], which is valid JSON. */
    json_t *shape = json_loads(SHAPE_TEXT(rms_tensor_shape(tensor)), 0, NULL);
    json_t *description =
        json_pack("{s:s, s:o, s:[I, I]}", "dtype", stored_dtype_name(rms_tensor_dtype(tensor)),
                  "shape", shape, "data_offsets", offset, offset + tensor_bytes(tensor));
    if (!description) return out_of_json_memory();
    if (json_object_set_new(header, name, description) == 0) return RMS_OK;
    if (errno == ENOMEM) return out_of_json_memory();
    return FAIL(RMS_ERROR_ARGUMENT, "the name '%.200s' is not UTF-8; rename the tensor", name);
}

/* Spaces follow the JSON, so that the data is aligned for any dtype. */
static rms_status serialize_header(const json_t *header, file_layout *layout) {
    const size_t json_bytes = json_dumpb(header, NULL, 0, JSON_COMPACT);
    if (json_bytes == 0) return out_of_json_memory();
    const uint64_t length =
        (json_bytes + WIDEST_ELEMENT_BYTES - 1) / WIDEST_ELEMENT_BYTES * WIDEST_ELEMENT_BYTES;
    layout->header_bytes = LENGTH_BYTES + (int64_t)length;
    layout->header = rms_allocate((size_t)layout->header_bytes, 1);
    if (!layout->header) return RMS_ERROR_MEMORY;

    char *text = layout->header + LENGTH_BYTES;
    memcpy(layout->header, &length, LENGTH_BYTES);
    memset(text, ' ', length);
    if (json_dumpb(header, text, json_bytes, JSON_COMPACT) != json_bytes)
        return out_of_json_memory();
    return RMS_OK;
}

/* The tensors with the widest elements come first, which aligns each one without any gap. */
static rms_status lay_out(const rms_dict *tensors, file_layout *layout) {
    json_auto_t *header = json_object();
    if (!header) return out_of_json_memory();
    int64_t offset = 0;
    for (int64_t element_bytes = WIDEST_ELEMENT_BYTES; element_bytes >= 1; element_bytes /= 2) {
        for (size_t i = 0; i < rms_dict_count(tensors); i++) {
            const rms_tensor *tensor = rms_dict_tensor(tensors, i);
            if (rms_dtype_size(rms_tensor_dtype(tensor)) != element_bytes) continue;
            TRY(add_description(header, rms_dict_name(tensors, i), tensor, offset));
            layout->data_offsets[i] = offset;
            offset += tensor_bytes(tensor);
        }
    }
    return serialize_header(header, layout);
}

const file_format safetensors_format = {.recognizes = recognizes,
                                        .read_header = read_header,
                                        .extension = ".safetensors",
                                        .lay_out = lay_out};
