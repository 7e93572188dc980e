/* The safetensors format: the header's length in 8 bytes, a JSON object, and the data. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/files/file.h"

static const char metadata_key[] = "__metadata__";

typedef struct dtype_spelling {
    char text[16];
} dtype_spelling;

/* The format spells a dtype as we do, but in capitals. */
static dtype_spelling spell(rms_dtype dtype) {
    dtype_spelling name = {""};
    for (int i = 0; rms_dtype_name(dtype)[i]; i++)
        name.text[i] = (char)toupper(rms_dtype_name(dtype)[i]);
    return name;
}

/* The format's names give the width: I64, F8_E4M3, F4. It is 0 for a name of another form. */
static int64_t element_bits(const char *dtype) {
    if (strcmp(dtype, "BOOL") == 0) return 8;
    const long bits = strtol(dtype + strspn(dtype, "BCFIU"), NULL, 10);
    return bits > 0 && bits <= 128 ? bits : 0;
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

static rms_status check_span(const stored_tensor *tensor, const char *dtype, const json_t *shape) {
    int64_t bits = element_bits(dtype);
    if (bits == 0) return RMS_OK;
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        if (__builtin_mul_overflow(bits, integer_at(shape, axis), &bits)) {
            return rms_set_error(RMS_ERROR_FORMAT, "the size of its shape overflows");
        }
    }
    if (bits % 8 == 0 && bits / 8 == tensor->bytes) return RMS_OK;
    return rms_set_error(RMS_ERROR_FORMAT,
                         "its data_offsets span %" PRId64 " bytes, but its shape in %s takes %.17g",
                         tensor->bytes, dtype, (double)bits / 8);
}

static void set_dtype_and_shape(stored_tensor *tensor, const char *dtype, const json_t *shape) {
    const size_t rank = json_array_size(shape);
    if (strcmp(dtype, spell(rms_dtype_named(dtype)).text) == 0)
        tensor->entry.dtype = rms_dtype_named(dtype);
    if (!tensor->entry.dtype) {
        set_problem(tensor, "has dtype %.24s, not F32, BF16, F16 or F64", dtype);
    } else if (rank > RMS_MAX_RANK) {
        set_rank_problem(tensor, (int64_t)rank);
    } else {
        tensor->entry.shape.rank = (int32_t)rank;
        for (size_t axis = 0; axis < rank; axis++) {
            tensor->entry.shape.dims[axis] = integer_at(shape, axis);
        }
    }
}

static rms_status describe_tensor(stored_tensor *tensor, const json_t *fields, int64_t data_start) {
    const char *dtype = json_string_value(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    const json_t *span = json_object_get(fields, "data_offsets");
    if (!dtype) return rms_set_error(RMS_ERROR_FORMAT, "it has no dtype");
    if (!is_list_of_sizes(shape)) {
        return rms_set_error(RMS_ERROR_FORMAT, "its shape is not a list of sizes");
    }
    const int64_t begin = integer_at(span, 0), end = integer_at(span, 1);
    if (!is_list_of_sizes(span) || json_array_size(span) != 2 || begin > end ||
        end > INT64_MAX - data_start) {
        return rms_set_error(RMS_ERROR_FORMAT, "its data_offsets are not a start and an end");
    }
    tensor->offset = data_start + begin;
    tensor->bytes = end - begin;
    set_dtype_and_shape(tensor, dtype, shape);
    return check_span(tensor, dtype, shape);
}

static rms_status add_tensors(rms_file *file, json_t *header, int64_t data_start) {
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        if (strcmp(name, metadata_key) == 0) continue;
        stored_tensor *tensor = add_tensor(file, name);
        if (!tensor) return RMS_ERROR_MEMORY;
        const rms_status status = describe_tensor(tensor, fields, data_start);
        if (status != RMS_OK) {
            return rms_set_error(status, "tensor '%.200s': %s", name, rms_last_error());
        }
    }
    return RMS_OK;
}

static int compare_spans(const void *left, const void *right) {
    const stored_tensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static rms_status check_tiling(rms_file *file, int64_t data_start) {
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_spans);
    int64_t end = data_start;
    for (size_t i = 0; i < file->count; i++) {
        const stored_tensor *tensor = &file->tensors[i];
        if (tensor->offset != end) {
            return rms_set_error(RMS_ERROR_FORMAT,
                                 "tensor '%.200s' %s: it starts at offset %" PRId64
                                 ", and the data before it ends at %" PRId64,
                                 tensor->entry.name,
                                 tensor->offset < end ? "overlaps another" : "follows a gap",
                                 tensor->offset - data_start, end - data_start);
        }
        end += tensor->bytes;
    }
    if (end >= file->source.size) return source_require(&file->source, end, "its data");
    return rms_set_error(RMS_ERROR_FORMAT, "%" PRId64 " bytes at its end belong to no tensor",
                         file->source.size - end);
}

rms_status safetensors_parse_header(const source *from, int64_t header_bytes, json_t **header) {
    TRY(source_require(from, 8 + header_bytes, "its header"));
    return read_json(from, 8, header_bytes, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, header);
}

rms_status safetensors_describe(rms_file *file, json_t *header, int64_t header_bytes) {
    const int64_t data_start = 8 + header_bytes;
    const char *format =
        json_string_value(json_object_get(json_object_get(header, metadata_key), "format"));
    file->is_from_mlx = format && strcmp(format, "mlx") == 0;
    TRY(reserve_tensors(file, json_object_size(header)));
    TRY(add_tensors(file, header, data_start));
    return check_tiling(file, data_start);
}

static rms_status add_fields(json_t *header, const char *name, const rms_tensor *tensor,
                             json_int_t begin) {
    if (strcmp(name, metadata_key) == 0) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "safetensors reserves the name %s", name);
    }
    errno = 0;
    json_t *shape = json_loads(rms_shape_format(rms_tensor_shape(tensor)).text, 0, NULL);
    json_t *fields =
        json_pack("{s:s, s:o, s:[I, I]}", "dtype", spell(rms_tensor_dtype(tensor)).text, "shape",
                  shape, "data_offsets", begin, begin + tensor_bytes(tensor));
    if (!fields) return json_memory_error();
    if (json_object_set_new(header, name, fields) == 0) return RMS_OK;
    if (errno == ENOMEM) return json_memory_error();
    return rms_set_error(RMS_ERROR_ARGUMENT, "the name '%.200s' is not UTF-8", name);
}

static rms_status serialize(const json_t *object, file_header *header) {
    const size_t length = json_dumpb(object, NULL, 0, JSON_COMPACT);
    if (length == 0) return json_memory_error();
    const uint64_t padded = (length + WIDEST_ELEMENT - 1) / WIDEST_ELEMENT * WIDEST_ELEMENT;
    header->size = sizeof padded + padded;
    header->bytes = rms_allocate(header->size, 1);
    if (!header->bytes) return RMS_ERROR_MEMORY;
    char *text = mempcpy(header->bytes, &padded, sizeof padded);
    memset(text, ' ', padded);
    return json_dumpb(object, text, length, JSON_COMPACT) == length ? RMS_OK : json_memory_error();
}

rms_status safetensors_make_header(const rms_dict *tensors, file_header *header) {
    json_auto_t *object = json_object();
    if (!object) return json_memory_error();
    int64_t end = 0;
    for (save_order order = {0}; next_to_save(tensors, &order);) {
        TRY(add_fields(object, order.name, order.tensor, end));
        end += tensor_bytes(order.tensor);
    }
    return serialize(object, header);
}
