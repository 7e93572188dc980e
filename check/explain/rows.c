#include "check/explain/rows.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "common/private_api.h"
#include "common/status.h"

/* Whole rows are fetched until there are this many elements, so that narrow rows do not cost a
 * fetch each. */
enum { CACHED_ELEMENTS = 1 << 14 };

/* Makes sure that the role's cached piece holds the row that starts at element `first`. */
static rms_status cache_row(row_reader *reader, rms_role role, int64_t first) {
    cached_piece *piece = &reader->pieces[role];
    if (first >= piece->first && first < piece->first + piece->count) return RMS_OK;

    const rms_tensor *tensor = reader->call->tensors[role];
    const int64_t capacity = (CACHED_ELEMENTS / reader->width + 1) * reader->width;
    const int64_t element_size = rms_dtype_size(rms_tensor_dtype(tensor));
    if (!piece->elements) piece->elements = rms_allocate((size_t)capacity, (size_t)element_size);
    if (!piece->elements) return RMS_ERROR_MEMORY;

    const int64_t remaining = rms_tensor_count(tensor) - first;
    piece->first = first;
    piece->count = remaining < capacity ? remaining : capacity;
    /* The caller's reader supplies only the tensors that have x's rows. */
    const tensor_source source = is_broadcast(role) ? (tensor_source){0} : reader->source;
    return read_elements(source, tensor, first, piece->count, piece->elements);
}

/* Reads one row of one tensor. It allocates `*values` if that is NULL. */
static rms_status read_values(row_reader *reader, rms_role role, int64_t index, double **values) {
    const int64_t width = reader->width;
    if (!*values) *values = rms_allocate((size_t)width, sizeof **values);
    if (!*values) return RMS_ERROR_MEMORY;
    TRY(cache_row(reader, role, index * width));

    const void *elements = reader->pieces[role].elements;
    const int64_t offset = index * width - reader->pieces[role].first;
    const rms_dtype stored = rms_tensor_dtype(reader->call->tensors[role]);
    /* Each dtype has its own loop, so that the compiler can simplify rms_load. */
#define WIDEN(dtype, ...)                                                                          \
    if (stored == (dtype))                                                                         \
        for (int64_t i = 0; i < width; i++) (*values)[i] = rms_load(elements, dtype, offset + i);
    RMS_DTYPES(WIDEN)
#undef WIDEN
    return RMS_OK;
}

rms_status open_row_reader(row_reader *reader, const norm_call *call, int64_t width,
                           tensor_source source) {
    reader->call = call;
    reader->width = width;
    reader->source = source;
    EACH_ROLE (role) {
        if (call->tensors[role] && is_broadcast(role))
            TRY(read_values(reader, role, 0, &reader->broadcast_rows[role]));
    }
    return RMS_OK;
}

void close_row_reader(row_reader *reader) {
    EACH_ROLE (role) {
        rms_free(reader->pieces[role].elements);
        rms_free(reader->broadcast_rows[role]);
    }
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
        if (is_broadcast(role)) {
            row->values[role] = reader->broadcast_rows[role];
        } else {
            TRY(read_values(reader, role, index, &row->values[role]));
        }
    }

    const double *gate = row->values[RMS_GATE];
    if (!gate) return RMS_OK;
    if (!row->gate_sigmoid) row->gate_sigmoid = rms_allocate((size_t)reader->width, sizeof(double));
    if (!row->gate_sigmoid) return RMS_ERROR_MEMORY;
    for (int64_t i = 0; i < reader->width; i++) row->gate_sigmoid[i] = 1 / (1 + exp(-gate[i]));
    return RMS_OK;
}

void free_row(call_row *row) {
    EACH_ROLE (role) {
        if (!is_broadcast(role)) rms_free(row->values[role]);
    }
    rms_free(row->gate_sigmoid);
}

bool dtype_holds_all(rms_dtype dtype, const double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (rms_round(values[i], dtype) != values[i] && !isnan(values[i])) return false;
    return true;
}
