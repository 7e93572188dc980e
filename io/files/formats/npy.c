#include "io/files/formats/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"
#include "io/files/formats/npy_dict.h"
#include "io/support/text.h"

#define MAGIC "\x93NUMPY"

enum {
    MAJOR_VERSION_OFFSET = 6,
    MINOR_VERSION_OFFSET = 7,
    LENGTH_OFFSET = 8,
    VERSION_1_DICT_OFFSET = 10,
    VERSION_2_DICT_OFFSET = 12, /* and version 3's */
    /* This is the most that version 1 can state. Only a structured array needs more. */
    MAX_DICT_BYTES = UINT16_MAX,
    DATA_ALIGNMENT = 64, /* numpy.save pads the header to a multiple of this */
};

/* NumPy's codes for the dtypes that it shares with us. It has none for bf16. */
static const struct {
    rms_dtype dtype;
    const char *code;
} dtype_codes[] = {{RMS_F16, "f2"}, {RMS_F32, "f4"}, {RMS_F64, "f8"}};
enum { DTYPE_CODE_COUNT = sizeof dtype_codes / sizeof *dtype_codes };

/* --- Reading --- */

static bool recognizes(const file_start *start) { return starts_with(start->bytes, MAGIC); }

/* NumPy saves bf16 as two untyped bytes, and PyTorch's users view it as integers to save it. */
static bool may_hold_16_bit_floats(const char *code) {
    return strcmp(code, "V2") == 0 || strcmp(code, "u2") == 0 || strcmp(code, "i2") == 0;
}

static void set_dtype(stored_tensor *tensor, const char *descr, rms_dtype untyped_dtype) {
    const bool has_byte_order = strspn(descr, "<>=|") > 0;
    const char *code = has_byte_order ? descr + 1 : descr;
    tensor->is_big_endian = descr[0] == '>';
    for (int i = 0; i < DTYPE_CODE_COUNT; i++) {
        if (strcmp(code, dtype_codes[i].code) != 0) continue;
        tensor->entry.dtype = dtype_codes[i].dtype;
        return;
    }
    if (rms_dtype_size(untyped_dtype) == 2 && may_hold_16_bit_floats(code)) {
        tensor->entry.dtype = untyped_dtype;
    } else if (strcmp(code, "V2") == 0) {
        set_problem(tensor, "has the untyped dtype V2, as NumPy saves bfloat16; use safetensors");
    } else if (strcmp(code, "O") == 0) {
        set_problem(tensor, "is a pickle of Python objects, not an array of floats");
    } else {
        set_problem(tensor, "has dtype '%s'; save it as float16, float32 or float64", descr);
    }
}

/* Sets the size of the data, and checks that the data ends exactly where the file does. */
static rms_status measure_data(const input_file *input, stored_tensor *tensor) {
    const rms_shape shape = tensor->entry.shape;
    bool overflows = false;
    tensor->bytes = rms_dtype_size(tensor->entry.dtype);
    for (int axis = 0; axis < shape.rank; axis++)
        overflows |= __builtin_mul_overflow(tensor->bytes, shape.dims[axis], &tensor->bytes);
    if (overflows || tensor->bytes > INT64_MAX - tensor->offset)
        return FAIL(RMS_ERROR_FORMAT, "the size of its shape %s overflows" FILE_IS_DAMAGED,
                    SHAPE_TEXT(shape));

    const int64_t end = tensor->offset + tensor->bytes;
    if (end < input->size)
        return FAIL(RMS_ERROR_FORMAT,
                    "%" PRId64 " bytes follow its array of shape %s; it is damaged, or several "
                    "arrays were saved into it, so save each to a file of its own",
                    input->size - end, SHAPE_TEXT(shape));
    return input_require_size(input, end, "its data");
}

/* Finds the offsets at which the dict starts and ends. The data follows it. */
static rms_status locate_dict(const input_file *input, const file_start *start, int64_t *dict_start,
                              int64_t *dict_end) {
    TRY(input_require_size(input, VERSION_2_DICT_OFFSET, "the shortest header"));
    const uint8_t major = (uint8_t)start->bytes[MAJOR_VERSION_OFFSET];
    const uint8_t minor = (uint8_t)start->bytes[MINOR_VERSION_OFFSET];
    if (major < 1 || major > 3 || minor != 0)
        return FAIL(RMS_ERROR_UNSUPPORTED, "it is .npy version %d.%d, not 1.0, 2.0 or 3.0", major,
                    minor);

    *dict_start = major == 1 ? VERSION_1_DICT_OFFSET : VERSION_2_DICT_OFFSET;
    uint32_t length = 0;
    memcpy(&length, start->bytes + LENGTH_OFFSET, (size_t)*dict_start - LENGTH_OFFSET);
    if (length > MAX_DICT_BYTES)
        return FAIL(RMS_ERROR_FORMAT, "its header claims %" PRIu32 " bytes; the limit is %d",
                    length, MAX_DICT_BYTES);
    *dict_end = *dict_start + length;
    return input_require_size(input, *dict_end, "its header");
}

static rms_status read_dict(const input_file *input, int64_t start, int64_t end, npy_dict *dict) {
    SCOPED(char) *text = rms_allocate((size_t)(end - start) + 1, 1);
    if (!text) return RMS_ERROR_MEMORY;
    TRY(input_read(input, start, end - start, text));
    return npy_parse_dict(text, dict);
}

static rms_status read_header(rms_file *file, header_request *request) {
    int64_t dict_start = 0, dict_end = 0;
    npy_dict dict;
    TRY(locate_dict(&file->input, request->start, &dict_start, &dict_end));
    TRY(read_dict(&file->input, dict_start, dict_end, &dict));

    TRY(file_reserve(file, 1));
    stored_tensor *tensor = file_add_tensor(file, "");
    if (!tensor) return RMS_ERROR_MEMORY;
    set_dtype(tensor, dict.descr, request->untyped_dtype);
    if (dict.rank > RMS_MAX_RANK) set_rank_problem(tensor, dict.rank);
    if (*tensor->problem) return RMS_OK;

    tensor->offset = dict_end;
    tensor->is_column_major = dict.fortran_order;
    tensor->entry.shape.rank = (int32_t)dict.rank;
    memcpy(tensor->entry.shape.dims, dict.dims, sizeof dict.dims);
    return measure_data(&file->input, tensor);
}

/* --- Writing --- */

/* Returns NULL for a dtype that NumPy lacks. */
static const char *code_of(rms_dtype dtype) {
    for (int i = 0; i < DTYPE_CODE_COUNT; i++)
        if (dtype_codes[i].dtype == dtype) return dtype_codes[i].code;
    return NULL;
}

/* Returns the dict as Python prints it, or NULL if memory runs out. */
static char *format_dict(const char *code, rms_shape shape) {
    /* We print a shape as [2, 3]. Python's tuple is (2, 3), or (2,) if it has one element. */
    const rms_shape_text list = rms_shape_format(shape);
    const int length_in_brackets = (int)strlen(list.text) - 2;
    return format_text("{'descr': '<%s', 'fortran_order': False, 'shape': (%.*s%s), }", code,
                       length_in_brackets, list.text + 1, shape.rank == 1 ? "," : "");
}

static rms_status make_header(const char *dict, file_layout *layout) {
    /* Spaces follow the dict, and then a newline as the last byte before the data. */
    const size_t unpadded_bytes = VERSION_1_DICT_OFFSET + strlen(dict) + 1;
    const size_t bytes = (unpadded_bytes + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    const uint16_t length = (uint16_t)(bytes - VERSION_1_DICT_OFFSET);
    char *header = rms_allocate(bytes + 1, 1);
    if (!header) return RMS_ERROR_MEMORY;

    memcpy(header, MAGIC, sizeof MAGIC);
    header[MAJOR_VERSION_OFFSET] = 1;
    header[MINOR_VERSION_OFFSET] = 0;
    memcpy(header + LENGTH_OFFSET, &length, sizeof length);
    (void)sprintf(header + VERSION_1_DICT_OFFSET, "%-*s\n", length - 1, dict);
    layout->header = header;
    layout->header_bytes = (int64_t)bytes;
    return RMS_OK;
}

static rms_status lay_out(const rms_dict *tensors, file_layout *layout) {
    if (rms_dict_count(tensors) != 1)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    ".npy holds one tensor, and there are %zu; use .safetensors",
                    rms_dict_count(tensors));
    const rms_tensor *tensor = rms_dict_tensor(tensors, 0);
    const char *code = code_of(rms_tensor_dtype(tensor));
    if (!code)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    ".npy cannot hold %s; use .safetensors, or another dtype for '%s'",
                    rms_dtype_name(rms_tensor_dtype(tensor)), rms_dict_name(tensors, 0));

    SCOPED(char) *dict = format_dict(code, rms_tensor_shape(tensor));
    return dict ? make_header(dict, layout) : RMS_ERROR_MEMORY;
}

const file_format npy_format = {
    .recognizes = recognizes, .read_header = read_header, .extension = ".npy", .lay_out = lay_out};
