#include "extreme.h"

#include "dweight.h"

/* No step on the way to a result has more than six factors, so nearer values stay in range. */
static bool is_far(double value) {
    const double size = fabs(value);
    return (size > 0x1p160 && size < INFINITY) || (size < 0x1p-160 && size > 0);
}

static bool has_far(const char *data, rms_dtype dtype, int64_t width) {
    bool any = false;
    for (int64_t i = 0; dtype == RMS_F64 && i < width; i++)
        any |= is_far(rms_load(data, RMS_F64, i));
    return any;
}

bool is_extreme(const share *work, int64_t index) {
    const rms_call *call = work->call;
    const format *f = &work->format;
    const row_set rows = rows_at(call, index);
    return is_far(sqrt(call->eps)) || is_far(call->weight_offset) ||
           has_far(rows.x, f->x, call->width) || has_far(rows.dy, f->dy, call->width) ||
           has_far(work->weight, f->weight, call->width);
}

/* To f64's precision, which is all that a result keeps. */
static quad inverse_root(quad mean) {
    quad factor = 1;
    for (int step = 0; step < 4 && (mean > 0x1p600 || mean < 0x1p-600); step++) {
        const double half = mean > 1 ? 0x1p-300 : 0x1p300;
        factor *= half;
        mean *= half * half;
    }
    return factor / sqrt((double)mean);
}

static quad scale_at(const share *work, int64_t i) {
    if (!work->format.weight) return 1;
    const quad weight = rms_load(work->weight, work->format.weight, i);
    return work->format.offset ? weight + work->call->weight_offset : weight;
}

void extreme_row(const share *work, int64_t index) {
    const format *f = &work->format;
    const int64_t width = work->call->width;
    const row_set rows = rows_at(work->call, index);
    if (!rows.x) __builtin_unreachable();
    quad squares = 0, products = 0;
    for (int64_t i = 0; i < width; i++) {
        const quad x = rms_load(rows.x, f->x, i);
        squares += x * x;
        if (rows.dy) products += rms_load(rows.dy, f->dy, i) * scale_at(work, i) * x;
    }
    const quad inverse = inverse_root(squares / width + work->call->eps);
    const quad along = products / width * inverse;

    const partials *stack = work->dweight;
    quad *dweight = stack ? (quad *)((double *)stack->bottom + stack->plan->pitch) : NULL;
    for (int64_t i = 0; i < width; i++) {
        quad normalized = rms_load(rows.x, f->x, i) * inverse, out;
        if (rows.dy) {
            const quad dy = rms_load(rows.dy, f->dy, i);
            if (dweight) dweight[i] += dy * normalized;
            out = (dy * scale_at(work, i) - normalized * along) * inverse;
            if (rows.dsum) out += rms_load(rows.dsum, f->dsum, i);
        } else {
            if (f->early_rounding) normalized = rms_round((double)normalized, f->early_rounding);
            out = normalized * scale_at(work, i);
        }
        if (rows.out) rms_store(rows.out, f->out, i, (double)out);
    }
}
