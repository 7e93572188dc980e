/* A caller's tensors, one row at a time, as doubles. */
#include "check/explain/explain.h"

enum { BLOCK_ELEMENTS = 1 << 14 }; /* so that narrow rows do not cost a read each */

static rms_status read_block(const problem *p, rms_role r, int64_t first) {
    const rms_tensor *tensor = p->call.tensors[r];
    const int64_t room = (BLOCK_ELEMENTS / p->width + 1) * p->width;
    const int64_t left = rms_tensor_count(tensor) - first;
    block *b = &p->blocks[r];
    if (first >= b->first && first < b->first + b->count) return RMS_OK;
    if (!b->values)
        b->values = rms_allocate((size_t)room, (size_t)rms_dtype_size(rms_tensor_dtype(tensor)));
    if (!b->values) return RMS_ERROR_MEMORY;
    *b = (block){b->values, first, left < room ? left : room};
    return read_elements(is_broadcast(r) ? (tensor_source){0} : p->from, tensor, first, b->count,
                         b->values);
}

static rms_status read_values(const problem *p, rms_role r, int64_t first, double **values) {
    const rms_tensor *tensor = p->call.tensors[r];
    if (!*values) *values = rms_allocate((size_t)p->width, sizeof **values);
    if (!*values) return RMS_ERROR_MEMORY;
    const rms_status status = read_block(p, r, first);
    const block b = p->blocks[r];
    /* A loop for each dtype, in which the compiler knows it. */
#define WIDEN(dtype, ...)                                                                          \
    if (!status && rms_tensor_dtype(tensor) == (dtype))                                            \
        for (int64_t i = 0; i < p->width; i++)                                                     \
            (*values)[i] = rms_load(b.values, dtype, first - b.first + i);
    RMS_DTYPES(WIDEN)
    return status;
}

rms_status read_columns(const problem *p, rms_role r, double **values) {
    return read_values(p, r, 0, values);
}

static bool is_needed(const problem *p, rms_role r) {
    if (!p->call.tensors[r] || is_broadcast(r)) return false;
    if (rms_roles[r].is_output) return r == p->target;
    return rms_roles[r].field.in_args[RMS_FORWARD] ||
           rms_roles[p->target].field.in_args[RMS_BACKWARD];
}

rms_status read_row(const problem *p, int64_t index, row *into) {
    rms_status status = RMS_OK;
    into->index = index;
    EACH_ROLE (r) {
        if (!status && is_needed(p, r)) status = read_values(p, r, index * p->width, &into->of[r]);
    }
    if (status || !into->of[RMS_GATE]) return status;
    if (!into->sigmoid) into->sigmoid = rms_allocate((size_t)p->width, sizeof *into->sigmoid);
    if (!into->sigmoid) return RMS_ERROR_MEMORY;
    for (int64_t i = 0; i < p->width; i++) into->sigmoid[i] = 1 / (1 + exp(-into->of[RMS_GATE][i]));
    return RMS_OK;
}

void free_row(row *r) {
    EACH_ROLE (role) rms_free(r->of[role]);
    rms_free(r->sigmoid);
}

bool holds_only(const double *values, int64_t count, rms_dtype dtype) {
    for (int64_t i = 0; i < count; i++)
        if (rms_round(values[i], dtype) != values[i] && !isnan(values[i])) return false;
    return true;
}
