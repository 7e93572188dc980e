/* Rows computed in f64, one element at a time: the rescued rows of docs/numerics.md, and every row
 * of a call with an f64 operand. They differ only in whether results pass through f32. */
#include "kernels.h"

typedef struct wide_row {
    const run *work;
    int64_t index;
    double unit; /* x is counted in this power of two, so that an f64's squares stay in range */
} wide_row;

static double get(const wide_row *row, const row_set *from, int64_t i) {
    return rms_load(row_at(from, row->index), from->dtype, i);
}

static double narrowed(const wide_row *row, double value) {
    return row->work->in_f64 ? value : (float)value;
}

static void put(const wide_row *row, int64_t i, double value) {
    const row_set *out = &row->work->out;
    rms_store(row_at(out, row->index), out->dtype, i, narrowed(row, value));
}

static double x_at(const wide_row *row, int64_t i) {
    return get(row, &row->work->x, i) / row->unit;
}

static double scaled(const wide_row *row, int64_t i, double value) {
    const run *work = row->work;
    if (!work->weight.data) return value;
    double scale = get(row, &work->weight, i);
    if (work->weight_offset != 0) scale = narrowed(row, scale + narrowed(row, work->weight_offset));
    return narrowed(row, value * scale);
}

static double g_at(const wide_row *row, int64_t i) {
    return scaled(row, i, get(row, &row->work->dy, i));
}

typedef double (*element)(const wide_row *row, int64_t i);

/* One lane of `pairs`, over `count` vectors of chains from the `first` on. */
static double add_chains(const wide_row *row, element a, int lane, int64_t first, int64_t count) {
    if (count > 1) {
        const int64_t half = lower_half(count);
        return add_chains(row, a, lane, first, half) +
               add_chains(row, a, lane, first + half, count - half);
    }
    const int64_t start = first / 4 * SEGMENT + first % 4 * LANES + lane;
    double sum = 0;
    for (int64_t i = start; i < start + SEGMENT && i < row->work->width; i += CHAIN_STRIDE)
        sum = fma(a(row, i), x_at(row, i), sum);
    return sum;
}

static double dot_with_x(const wide_row *row, element a) {
    const int64_t vectors = (row->work->width + SEGMENT - 1) / SEGMENT * 4;
    double lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = add_chains(row, a, lane, 0, vectors);
    for (int half = LANES / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    }
    return lanes[0] + 0.0;
}

static wide_row open_row(const run *work, int64_t index) {
    wide_row row = {work, index, 1};
    if (!work->in_f64) return row;
    double largest = sqrt(work->eps);
    for (int64_t i = 0; i < work->width; i++) largest = fmax(largest, fabs(x_at(&row, i)));
    if (largest > 0 && isfinite(largest)) row.unit = ldexp(1, ilogb(largest));
    return row;
}

static double inverse_rms(const wide_row *row) {
    const double eps = row->work->eps / row->unit / row->unit;
    return 1 / sqrt(fma(dot_with_x(row, x_at), row->work->inverse_width, eps));
}

void wide_forward(const run *work, int64_t index) {
    const wide_row row = open_row(work, index);
    const double inverse = inverse_rms(&row);
    for (int64_t i = 0; i < work->width; i++) {
        const double normalized = narrowed(&row, x_at(&row, i) * inverse);
        put(&row, i, scaled(&row, i, rms_round(normalized, work->early_rounding)));
    }
}

static void add_to_partial(const wide_row *row, int64_t i, double normalized) {
    const run *work = row->work;
    const bool fresh = work->fresh && row->index == 0;
    const double dy = get(row, &work->dy, i);
    if (work->in_f64) {
        double *partial = work->partial;
        partial[i] = fma(dy, normalized, fresh ? 0 : partial[i]);
    } else {
        float *partial = work->partial;
        partial[i] = fmaf((float)dy, (float)normalized, fresh ? 0 : partial[i]);
    }
}

void wide_backward(const run *work, int64_t index) {
    const wide_row row = open_row(work, index);
    const double inverse = inverse_rms(&row);
    const double along = dot_with_x(&row, g_at) * work->inverse_width * inverse;
    for (int64_t i = 0; i < work->width; i++) {
        const double normalized = x_at(&row, i) * inverse;
        if (work->partial) add_to_partial(&row, i, normalized);
        if (!work->out.data) continue;
        const double t = fma(-normalized, along, g_at(&row, i)) / row.unit;
        put(&row, i,
            work->addend.data ? fma(t, inverse, get(&row, &work->addend, i)) : t * inverse);
    }
}

/* In a form that compilers vectorize: padding rows come this way, and they are not rare. */
static bool is_zero(const row_set *of, int64_t index, int64_t width) {
    const char *data = row_at(of, index);
    const int64_t bytes = width * rms_dtype_size(of->dtype);
    uint32_t any = 0, word = 0;
    for (int64_t at = 0; at + 4 <= bytes; at += 4) {
        memcpy(&word, data + at, sizeof word);
        any |= word;
    }
    if (bytes % 4) any |= ((const uint16_t *)data)[width - 1];
    return !(any & (of->dtype == RMS_F32 ? 0x7fffffff : 0x7fff7fff));
}

bool row_has_products(const run *work, int64_t index) {
    if (is_zero(&work->dy, index, work->width) || is_zero(&work->x, index, work->width))
        return false;
    const wide_row row = open_row(work, index);
    for (int64_t i = 0; i < work->width; i++) {
        if (g_at(&row, i) != 0 && x_at(&row, i) != 0) return true;
    }
    return false;
}

static void forward_f64(const run *work) {
    for (int64_t index = 0; index < work->count; index++) wide_forward(work, index);
}

static void backward_f64(const run *work) {
    for (int64_t index = 0; index < work->count; index++) wide_backward(work, index);
}

/* The sum does not depend on the dtypes of the weight and of y. */
static void add_f64(const run *work) {
    run sum = *work;
    sum.in_f64 = sum.x.dtype == RMS_F64 || sum.addend.dtype == RMS_F64 || sum.out.dtype == RMS_F64;
    for (wide_row row = {&sum, 0, 1}; row.index < sum.count; row.index++) {
        for (int64_t i = 0; i < sum.width; i++)
            put(&row, i, get(&row, &sum.x, i) + get(&row, &sum.addend, i));
    }
}

/* An f64 dweight is one block, so there are no partial rows to add. */
const kernels f64_kernels = {forward_f64, backward_f64, add_f64, NULL};
