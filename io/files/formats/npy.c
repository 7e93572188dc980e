/* NumPy's format: a magic string, a version, the header's length, a Python dict, and the data. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "io/files/file.h"

enum { MAX_HEADER_BYTES = 65535, MAX_WORD = 16, DATA_ALIGNMENT = 64 };

typedef struct npy_header {
    char descr[MAX_WORD];
    bool fortran_order;
    int64_t rank; /* may be more than `dims` holds */
    int64_t dims[RMS_MAX_RANK];
} npy_header;

/* Each `take` moves past white space and then past its item, if that is what comes next. */
static bool take(const char **at, const char *word) {
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, word, strlen(word)) != 0) return false;
    *at += strlen(word);
    return true;
}

static bool take_string(const char **at, char word[MAX_WORD]) {
    if (!take(at, "'") && !take(at, "\"")) return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || end - *at >= MAX_WORD) return false;
    *(char *)mempcpy(word, *at, (size_t)(end - *at)) = '\0';
    *at = end + 1;
    return true;
}

static bool take_size(const char **at, int64_t *size) {
    if (!isdigit((unsigned char)**at)) return false;
    for (*size = 0; isdigit((unsigned char)**at); ++*at) {
        if (__builtin_mul_overflow(*size, 10, size)) return false;
        if (__builtin_add_overflow(*size, **at - '0', size)) return false;
    }
    take(at, "L"); /* as Python 2 wrote it */
    return true;
}

static bool take_shape(const char **at, npy_header *header) {
    if (!take(at, "(")) return false;
    while (!take(at, ")")) {
        if (!take_size(at, &header->dims[header->rank++ % RMS_MAX_RANK])) return false;
        if (!take(at, ",") && **at != ')') return false;
    }
    return true;
}

/* Returns a bit of its own for each key, and 0 for anything else. */
static unsigned take_member(const char **at, npy_header *header) {
    char key[MAX_WORD];
    if (!take_string(at, key) || !take(at, ":")) return 0;
    if (strcmp(key, "descr") == 0) return take_string(at, header->descr) ? 1 : 0;
    if (strcmp(key, "shape") == 0) return take_shape(at, header) ? 2 : 0;
    if (strcmp(key, "fortran_order") != 0) return 0;
    header->fortran_order = take(at, "True");
    return header->fortran_order || take(at, "False") ? 4 : 0;
}

static bool take_header(const char **at, npy_header *header) {
    if (!take(at, "{")) return false;
    unsigned seen = 0;
    while (!take(at, "}")) {
        const unsigned key = take_member(at, header);
        if (key == 0 || (seen & key) || (!take(at, ",") && **at != '}')) return false;
        seen |= key;
    }
    take(at, "");
    return seen == 7 && **at == '\0';
}

static rms_status parse_header(const char *text, npy_header *header) {
    const char *at = text;
    if (take_header(&at, header)) return RMS_OK;
    if (strncmp(at, "[(", 2) == 0) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "it is a structured array; save one field");
    }
    return rms_set_error(RMS_ERROR_FORMAT,
                         "its header is not a dict of descr, fortran_order and shape: it goes "
                         "wrong at character %td of %.80s",
                         at - text + 1, text);
}

static void set_dtype(stored_tensor *tensor, const char *descr, rms_dtype untyped) {
    const char *code = descr + (strspn(descr, "<>=|") > 0);
    tensor->big_endian = descr[0] == '>';
    if (strcmp(code, "f2") == 0) {
        tensor->entry.dtype = RMS_F16;
    } else if (strcmp(code, "f4") == 0) {
        tensor->entry.dtype = RMS_F32;
    } else if (strcmp(code, "f8") == 0) {
        tensor->entry.dtype = RMS_F64;
    } else if (rms_dtype_size(untyped) == 2 && strspn(code, "Vui") == 1 &&
               strcmp(code + 1, "2") == 0) {
        tensor->entry.dtype = untyped; /* PyTorch's users view bfloat16 as integers to save it */
    } else if (strcmp(code, "V2") == 0) {
        set_problem(tensor, "has the untyped dtype V2, as NumPy saves bfloat16; use safetensors");
    } else if (strcmp(code, "O") == 0) {
        set_problem(tensor, "is a pickle of Python objects, not an array of floats");
    } else {
        set_problem(tensor, "has dtype '%s'; save it as float16, float32 or float64", descr);
    }
}

static rms_status describe_array(const source *from, const npy_header *header, rms_dtype untyped,
                                 stored_tensor *tensor) {
    set_dtype(tensor, header->descr, untyped);
    if (header->rank > RMS_MAX_RANK) set_rank_problem(tensor, header->rank);
    if (*tensor->problem) return RMS_OK;

    tensor->column_major = header->fortran_order;
    tensor->entry.shape.rank = (int32_t)header->rank;
    memcpy(tensor->entry.shape.dims, header->dims, sizeof header->dims);
    tensor->bytes = rms_dtype_size(tensor->entry.dtype);
    bool overflows = false;
    for (int axis = 0; axis < header->rank; axis++) {
        overflows |= __builtin_mul_overflow(tensor->bytes, header->dims[axis], &tensor->bytes);
    }
    const rms_shape_text shape = rms_shape_format(tensor->entry.shape);
    if (overflows || tensor->bytes > INT64_MAX - tensor->offset) {
        return rms_set_error(RMS_ERROR_FORMAT, "the size of its shape %s overflows", shape.text);
    }
    const int64_t end = tensor->offset + tensor->bytes;
    if (end >= from->size) return source_require(from, end, "its data");
    return rms_set_error(RMS_ERROR_FORMAT,
                         "%" PRId64 " bytes follow its array of shape %s; it is damaged, or "
                         "several arrays were saved into it",
                         from->size - end, shape.text);
}

/* Finds where the header's text starts and ends. */
static rms_status locate_header(const source *from, int64_t *start, int64_t *end) {
    uint8_t prefix[12];
    TRY(source_require(from, sizeof prefix, "the shortest header"));
    TRY(source_read(from, 0, sizeof prefix, prefix));
    if (prefix[6] < 1 || prefix[6] > 3 || prefix[7] != 0) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "it is .npy version %d.%d, not 1.0, 2.0 or 3.0",
                             prefix[6], prefix[7]);
    }
    uint32_t length = 0;
    *start = prefix[6] == 1 ? 10 : 12;
    memcpy(&length, prefix + 8, (size_t)*start - 8);
    if (length > MAX_HEADER_BYTES) {
        return rms_set_error(RMS_ERROR_FORMAT,
                             "its header claims %" PRIu32 " bytes; the limit is %d", length,
                             MAX_HEADER_BYTES);
    }
    *end = *start + length;
    return source_require(from, *end, "its header");
}

rms_status npy_read_header(rms_file *file, rms_dtype untyped) {
    int64_t start = 0, end = 0;
    TRY(locate_header(&file->source, &start, &end));
    TRY(reserve_tensors(file, 1));
    stored_tensor *tensor = add_tensor(file, "");
    SCOPED(char) *text = tensor ? rms_allocate((size_t)(end - start) + 1, 1) : NULL;
    if (!text) return RMS_ERROR_MEMORY;

    npy_header header = {0};
    tensor->offset = end;
    TRY(source_read(&file->source, start, end - start, text));
    TRY(parse_header(text, &header));
    return describe_array(&file->source, &header, untyped, tensor);
}

rms_status npy_make_header(const rms_dict *tensors, file_header *header) {
    if (rms_dict_count(tensors) != 1) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             ".npy holds one tensor, and there are %zu; use .safetensors",
                             rms_dict_count(tensors));
    }
    const rms_tensor *tensor = rms_dict_tensor(tensors, 0);
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    if ((uint8_t)dtype != (uint8_t)RMS_F32) { /* the low byte is the kind: IEEE 754 or not */
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             ".npy cannot hold %s; use .safetensors, or another dtype for '%s'",
                             rms_dtype_name(dtype), rms_dict_name(tensors, 0));
    }
    const rms_shape shape = rms_tensor_shape(tensor);
    const rms_shape_text list = rms_shape_format(shape);
    char dict[sizeof list.text + 64];
    const int length = snprintf(dict, sizeof dict,
                                "{'descr': '<f%d', 'fortran_order': False, 'shape': (%.*s%s), }",
                                (int)rms_dtype_size(dtype), (int)strlen(list.text) - 2,
                                list.text + 1, shape.rank == 1 ? "," : "");
    const int size = ((10 + length) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT;
    header->size = (size_t)size;
    header->bytes = format_text("\x93NUMPY\x01%c%c%c%-*s\n", 0, (size - 10) & 255, (size - 10) >> 8,
                                size - 11, dict);
    return header->bytes ? RMS_OK : RMS_ERROR_MEMORY;
}
