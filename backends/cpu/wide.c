#include "wide.h"

#include "dweight.h"
#include "extreme.h"

typedef struct view {
    const share *work;
    const format *format;
    row_set rows;
    int64_t width;
} view;

static double narrowed(const view *row, double value) {
    return row->work->in_f64 ? value : (float)value;
}

static double x_at(const view *row, int64_t i) { return rms_load(row->rows.x, row->format->x, i); }

static double dy_at(const view *row, int64_t i) {
    return rms_load(row->rows.dy, row->format->dy, i);
}

static double scaled(const view *row, int64_t i, double value) {
    if (!row->format->weight) return value;
    double scale = rms_load(row->work->weight, row->format->weight, i);
    if (row->format->offset)
        scale = narrowed(row, scale + narrowed(row, row->work->call->weight_offset));
    return narrowed(row, value * scale);
}

static double g_at(const view *row, int64_t i) { return scaled(row, i, dy_at(row, i)); }

typedef double (*element)(const view *row, int64_t i);

/* One lane of `pairs`, over `count` vectors of chains from the `first` on. */
static double add_chains(const view *row, element a, int lane, int64_t first, int64_t count) {
    if (count > 1) {
        const int64_t half = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
        return add_chains(row, a, lane, first, half) +
               add_chains(row, a, lane, first + half, count - half);
    }
    const int64_t start = first / 4 * SEGMENT + first % 4 * LANES + lane;
    double sum = 0;
    for (int64_t i = start; i < min(start + SEGMENT, row->width); i += CHAIN_STRIDE)
        sum = fma(a(row, i), x_at(row, i), sum);
    return sum;
}

static double dot_with_x(const view *row, element a) {
    const int64_t vectors = (row->width + SEGMENT - 1) / SEGMENT * 4;
    double lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = add_chains(row, a, lane, 0, vectors);
    for (int half = LANES / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    }
    return lanes[0] + 0.0;
}

static view view_of(const share *work, int64_t index) {
    view row = {work, &work->format, rows_at(work->call, index), work->call->width};
    if (!row.rows.x) __builtin_unreachable();
    return row;
}

static void forward(const view *row, double inverse) {
    for (int64_t i = 0; i < row->width; i++) {
        const double normalized = narrowed(row, x_at(row, i) * inverse);
        rms_store(row->rows.out, row->format->out, i,
                  scaled(row, i, rms_round(normalized, row->format->early_rounding)));
    }
}

static void add_to_dweight(const view *row, int64_t i, double normalized) {
    const partials *stack = row->work->dweight;
    if (row->work->in_f64) {
        double *top = stack->top;
        top[i] = fma(dy_at(row, i), normalized, top[i]);
    } else {
        float *top = stack->top;
        top[i] = fmaf((float)dy_at(row, i), (float)normalized, stack->rows_added ? top[i] : 0);
    }
}

static void backward(const view *row, double inverse) {
    const format *f = row->format;
    const double along = dot_with_x(row, g_at) * row->work->inverse_width * inverse;
    for (int64_t i = 0; i < row->width; i++) {
        const double normalized = x_at(row, i) * inverse;
        if (f->dweight) add_to_dweight(row, i, normalized);
        if (!row->rows.out) continue;
        const double t = fma(-normalized, along, g_at(row, i));
        const double dx =
            row->rows.dsum ? fma(t, inverse, rms_load(row->rows.dsum, f->dsum, i)) : t * inverse;
        rms_store(row->rows.out, f->out, i, narrowed(row, dx));
    }
}

void wide_row(const share *work, int64_t index) {
    const view row = view_of(work, index);
    const double eps = work->call->eps;
    const double inverse = 1 / sqrt(fma(dot_with_x(&row, x_at), work->inverse_width, eps));
    (row.rows.dy ? backward : forward)(&row, inverse);
}

/* The sum is the same whether or not the weight or y is f64. */
static void add_residual(const format *f, const row_set *rows, int64_t width) {
    const bool in_f64 = f->x == RMS_F64 || f->addends[0] == RMS_F64 || f->addends[1] == RMS_F64;
    for (int64_t i = 0; i < width; i++) {
        const double sum = rms_load(rows->addends[0], f->addends[0], i) +
                           rms_load(rows->addends[1], f->addends[1], i);
        rms_store(rows->x, f->x, i, in_f64 ? sum : (float)sum);
    }
}

void wide_share(const share *work) {
    for (int64_t index = work->first; index < work->end; index++) {
        const row_set rows = rows_at(work->call, index);
        if (rows.addends[0] && rows.addends[1])
            add_residual(&work->format, &rows, work->call->width);
        (is_extreme(work, index) ? extreme_row : wide_row)(work, index);
        if (work->dweight) partials_count_rows(work->dweight, 1);
    }
}

/* In a form that compilers vectorize: padding and zeroed weights are not rare. */
static bool is_zero(const char *data, rms_dtype dtype, int64_t width) {
    const int64_t bytes = width * rms_dtype_size(dtype);
    uint32_t any = 0;
    for (int64_t at = 0; at + 4 <= bytes; at += 4) {
        uint32_t word;
        memcpy(&word, data + at, sizeof word);
        any |= word;
    }
    return !(any & (dtype == RMS_F32 ? 0x7fffffff : 0x7fff7fff)) &&
           rms_load(data, dtype, width - 1) == 0;
}

bool row_has_products(const share *work, int64_t index) {
    const view row = view_of(work, index);
    const format *f = row.format;
    if (!row.rows.dy || is_zero(row.rows.dy, f->dy, row.width) ||
        is_zero(row.rows.x, f->x, row.width))
        return false;
    if (f->weight && !f->offset && is_zero(work->weight, f->weight, row.width)) return false;
    for (int64_t i = 0; i < row.width; i++) {
        if (g_at(&row, i) != 0 && x_at(&row, i) != 0) return true;
    }
    return false;
}
