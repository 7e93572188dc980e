#include "check/explain/rows.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "check/explain/formula/silu.h"
#include "common/private_api.h"
#include "common/status.h"

/* Whole rows are fetched until there are this many elements, so that narrow rows do not cost a
 * fetch each. Where rows are pixels, each channel may take a fetch, so a piece holds more. */
enum { CACHED_ELEMENTS = 1 << 14, CACHED_IMAGE_ELEMENTS = 1 << 18, FEWEST_CACHED_PIXELS = 15 };

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t most_cached_rows(const operand_layout *layout) {
    const int64_t rows = layout->pixels == 1
                             ? CACHED_ELEMENTS / layout->width + 1
                             : CACHED_IMAGE_ELEMENTS / layout->width + FEWEST_CACHED_PIXELS;
    return least(rows, layout->rows);
}

/* Makes the role's cached piece one that holds this row of its tensor. */
static rms_status fetch_rows(row_reader *reader, rms_role role, int64_t row) {
    const operand_layout *whole = &reader->layouts[role];
    const rms_tensor *tensor = reader->call->tensors[role];
    const int64_t width = whole->width, capacity = most_cached_rows(whole);
    const int64_t element_size = rms_dtype_size(rms_tensor_dtype(tensor));
    cached_piece *piece = &reader->pieces[role];
    if (!piece->elements)
        piece->elements = rms_allocate((size_t)(capacity * width), (size_t)element_size);
    if (!piece->elements) return RMS_ERROR_MEMORY;

    const tensor_source source = reader->sources.of[role];
    const int64_t pixel = row % whole->pixels;
    if (whole->pixels <= capacity) {
        piece->first_row = row - pixel;
        const int64_t rows =
            least(capacity - capacity % whole->pixels, whole->rows - piece->first_row);
        piece->layout = (operand_layout){.rows = rows, .width = width, .pixels = whole->pixels};
        return read_elements(source, tensor, piece->first_row * width, rows * width,
                             piece->elements);
    }

    const int64_t pixels = least(capacity, whole->pixels - pixel);
    piece->first_row = row;
    piece->layout = (operand_layout){.rows = pixels, .width = width, .pixels = pixels};
    for (int64_t channel = 0; channel < width; channel++) {
        TRY(read_elements(source, tensor, element_index(whole, row, channel), pixels,
                          (char *)piece->elements + channel * pixels * element_size));
    }
    return RMS_OK;
}

/* Reads one row of one tensor. It allocates `*values` if that is NULL. */
static rms_status read_values(row_reader *reader, rms_role role, int64_t row, double **values) {
    const int64_t width = reader->layouts[role].width;
    if (!*values) *values = rms_allocate((size_t)width, sizeof **values);
    if (!*values) return RMS_ERROR_MEMORY;
    const cached_piece *piece = &reader->pieces[role];
    if (row < piece->first_row || row >= piece->first_row + piece->layout.rows)
        TRY(fetch_rows(reader, role, row));

    const void *elements = piece->elements;
    const int64_t first = element_index(&piece->layout, row - piece->first_row, 0);
    const int64_t stride = piece->layout.pixels;
    const rms_dtype stored = rms_tensor_dtype(reader->call->tensors[role]);
    /* Each dtype has its own loop, so that the compiler can simplify rms_load. */
#define WIDEN(dtype, ...)                                                                          \
    if (stored == (dtype))                                                                         \
        for (int64_t i = 0; i < width; i++)                                                        \
            (*values)[i] = rms_load(elements, dtype, first + i * stride);
    RMS_DTYPES(WIDEN)
#undef WIDEN
    return RMS_OK;
}

rms_status open_row_reader(row_reader *reader, const norm_call *call, const call_shape *shape,
                           const role_sources *sources) {
    reader->call = call;
    reader->sources = *sources;
    EACH_ROLE (role) {
        reader->layouts[role] = layout_of(call, shape, role);
        if (call->tensors[role] && is_broadcast(role) && reader->layouts[role].rows == 1)
            TRY(read_values(reader, role, 0, &reader->shared_rows[role]));
    }
    return RMS_OK;
}

void close_row_reader(row_reader *reader) {
    EACH_ROLE (role) {
        rms_free(reader->pieces[role].elements);
        rms_free(reader->shared_rows[role]);
    }
    rms_free(reader->spare_row);
}

/* A gradient depends on forward's inputs as well as on backward's. */
static bool is_needed_to_judge(rms_role role, rms_role result) {
    if (rms_roles[role].is_output) return role == result;
    return takes_role(RMS_FORWARD, role) || takes_role(RMS_BACKWARD, result);
}

rms_status read_row(row_reader *reader, rms_role result, int64_t index, call_row *row) {
    row->index = index;
    EACH_ROLE (role) {
        if (!reader->call->tensors[role] || !is_needed_to_judge(role, result)) continue;
        row->values[role] = reader->shared_rows[role];
        if (row->values[role]) continue;
        const row_use use = use_by_row_of_x(&reader->layouts[role], index);
        TRY(read_values(reader, role, use.row, &row->own_values[role]));
        row->values[role] = row->own_values[role];
    }

    const double *gate = row->values[RMS_GATE];
    if (!gate) return RMS_OK;
    const int64_t width = reader->layouts[RMS_GATE].width;
    if (!row->gate_sigmoid) row->gate_sigmoid = rms_allocate((size_t)width, sizeof(double));
    if (!row->gate_sigmoid) return RMS_ERROR_MEMORY;
    for (int64_t i = 0; i < width; i++) row->gate_sigmoid[i] = sigmoid_of(gate[i]);
    return RMS_OK;
}

void free_row(call_row *row) {
    EACH_ROLE (role) rms_free(row->own_values[role]);
    rms_free(row->gate_sigmoid);
}

bool dtype_holds_all(rms_dtype dtype, const double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (rms_round(values[i], dtype) != values[i] && !isnan(values[i])) return false;
    return true;
}

rms_status dtype_holds_operand(row_reader *reader, rms_role role, rms_dtype dtype, bool *holds) {
    const operand_layout *layout = &reader->layouts[role];
    *holds = true;
    for (int64_t row = 0; row < layout->rows && *holds; row++) {
        TRY(read_values(reader, role, row, &reader->spare_row));
        *holds = dtype_holds_all(dtype, reader->spare_row, layout->width);
    }
    return RMS_OK;
}

rms_status operand_is_all(row_reader *reader, rms_role role, double value, bool *is_all) {
    const operand_layout *layout = &reader->layouts[role];
    *is_all = true;
    for (int64_t row = 0; row < layout->rows && *is_all; row++) {
        TRY(read_values(reader, role, row, &reader->spare_row));
        for (int64_t i = 0; i < layout->width; i++) *is_all &= reader->spare_row[i] == value;
    }
    return RMS_OK;
}
