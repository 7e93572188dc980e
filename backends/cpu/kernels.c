#include VEC_HEADER

typedef struct format {
    rms_dtype x, weight, dy, addend, out, early_rounding;
    bool offset;
} format;

typedef struct row {
    const char *x, *weight, *dy, *addend;
    char *out;
    vec offset;
} row;

INLINE row row_of(const run *work, int64_t index) {
    return (row){row_at(&work->x, index),   work->weight.data,
                 row_at(&work->dy, index),  row_at(&work->addend, index),
                 row_at(&work->out, index), vec_splat((float)work->weight_offset)};
}

static __attribute__((noinline)) vec load_tail(const char *from, rms_dtype dtype, int64_t count) {
    float padded[LANES] = {0};
    memcpy(padded, from, (size_t)(count * rms_dtype_size(dtype)));
    return vec_load(padded, dtype);
}

static __attribute__((noinline)) void store_tail(char *to, rms_dtype dtype, int64_t count, vec v) {
    float padded[LANES];
    vec_store(padded, dtype, v, false);
    memcpy(to, padded, (size_t)(count * rms_dtype_size(dtype)));
}

INLINE vec load(const char *data, rms_dtype dtype, int64_t at, int64_t count) {
    data += at * rms_dtype_size(dtype);
    return count >= LANES ? vec_load(data, dtype) : load_tail(data, dtype, count);
}

INLINE void store(char *data, rms_dtype dtype, int64_t at, int64_t count, vec v, bool stream) {
    data += at * rms_dtype_size(dtype);
    if (count >= LANES) {
        vec_store(data, dtype, v, stream);
    } else {
        store_tail(data, dtype, count, v);
    }
}

INLINE vec scaled(vec v, format f, const row *r, int64_t at, int64_t count) {
    if (!r->weight) return v;
    const vec weight = load(r->weight, f.weight, at, count);
    return vec_mul(v, f.offset ? vec_add(weight, r->offset) : weight);
}

typedef struct sums {
    vec squares, products;
} sums;

INLINE sums sums_add(sums a, sums b) {
    return (sums){vec_add(a.squares, b.squares), vec_add(a.products, b.products)};
}

INLINE sums chain(format f, const row *r, int64_t at, int64_t count) {
    sums lanes = {vec_splat(0), vec_splat(0)};
#pragma GCC unroll 4
    for (int64_t i = 0; i < SEGMENT; i += CHAIN_STRIDE) {
        if (i >= count) break;
        const vec x = load(r->x, f.x, at + i, count - i);
        lanes.squares = vec_fma(x, x, lanes.squares);
        if (!f.dy) continue;
        const vec g = scaled(load(r->dy, f.dy, at + i, count - i), f, r, at + i, count - i);
        lanes.products = vec_fma(g, x, lanes.products);
    }
    return lanes;
}

INLINE sums segment(format f, const row *r, int64_t at, int64_t count) {
    return sums_add(sums_add(chain(f, r, at, count), chain(f, r, at + LANES, count - LANES)),
                    sums_add(chain(f, r, at + 2 * LANES, count - 2 * LANES),
                             chain(f, r, at + 3 * LANES, count - 3 * LANES)));
}

INLINE sums row_sums(format f, const row *r, int64_t width) {
    sums waiting[48];
    int depth = 0;
    int64_t at = 0;
    for (; at + SEGMENT < width; at += SEGMENT) {
        sums total = segment(f, r, at, SEGMENT);
        for (int64_t before = at / SEGMENT; before & 1; before >>= 1)
            total = sums_add(waiting[--depth], total);
        waiting[depth++] = total;
    }
    sums total = segment(f, r, at, width - at);
    while (depth > 0) total = sums_add(waiting[--depth], total);
    return total;
}

INLINE void forward_vector(format f, const row *r, vec inverse, int64_t at, int64_t count,
                           bool stream) {
    vec normalized = vec_mul(load(r->x, f.x, at, count), inverse);
    if (f.early_rounding) normalized = vec_round(normalized, f.early_rounding);
    store(r->out, f.out, at, count, scaled(normalized, f, r, at, count), stream);
}

INLINE void forward_rows(const run *work, format f) {
    const int64_t width = work->width;
    const bool stream = work->stream;
    for (int64_t index = 0; index < work->count; index++) {
        const row r = row_of(work, index);
        const double mean =
            fma(vec_fold(row_sums(f, &r, width).squares), work->inverse_width, work->eps);
        if (mean < 0x1p-100 || mean > 0x1p200) {
            wide_forward(work, index);
            continue;
        }
        const vec inverse = vec_splat((float)(1 / sqrt(mean)));
        int64_t at = 0;
        for (; at + LANES <= width; at += LANES) forward_vector(f, &r, inverse, at, LANES, stream);
        if (at < width) forward_vector(f, &r, inverse, at, width - at, false);
    }
    if (stream) vec_end_stream();
}

INLINE void backward_vector(format f, const row *r, vec inverse, vec along, float *partial,
                            bool fresh, int64_t at, int64_t count, bool stream) {
    const vec normalized = vec_mul(load(r->x, f.x, at, count), inverse);
    const vec dy = load(r->dy, f.dy, at, count);
    if (partial) {
        const vec before = fresh ? vec_splat(0) : vec_load(partial + at, RMS_F32);
        vec_store(partial + at, RMS_F32, vec_fma(dy, normalized, before), false);
    }
    if (!r->out) return;
    const vec t = vec_fma(normalized, along, scaled(dy, f, r, at, count));
    const vec dx =
        f.addend ? vec_fma(t, inverse, load(r->addend, f.addend, at, count)) : vec_mul(t, inverse);
    store(r->out, f.out, at, count, dx, stream);
}

INLINE void backward_rows(const run *work, format f) {
    const int64_t width = work->width;
    const bool stream = work->stream;
    for (int64_t index = 0; index < work->count; index++) {
        const row r = row_of(work, index);
        const sums total = row_sums(f, &r, width);
        const double mean = fma(vec_fold(total.squares), work->inverse_width, work->eps);
        const double inverse = 1 / sqrt(mean);
        const double product = (vec_fold(total.products) + 0.0F) * work->inverse_width;
        const double along = product * inverse;
        if (mean < 0x1p-100 || mean > 0x1p200 || !(fabs(along) <= 0x1p70) ||
            (fabs(product) < 0x1p-100 && row_has_products(work, index))) {
            wide_backward(work, index);
            continue;
        }
        const vec vi = vec_splat((float)inverse), va = vec_splat(-(float)along);
        const bool fresh = work->fresh && index == 0;
        float *partial = work->partial;
        int64_t at = 0;
        for (; at + LANES <= width; at += LANES)
            backward_vector(f, &r, vi, va, partial, fresh, at, LANES, stream);
        if (at < width) backward_vector(f, &r, vi, va, partial, fresh, at, width - at, false);
    }
    if (stream) vec_end_stream();
}

static format format_of(const run *w) {
    return (format){w->x.dtype,   w->weight.dtype,   w->dy.dtype,          w->addend.dtype,
                    w->out.dtype, w->early_rounding, w->weight_offset != 0};
}

static bool is_plain(format f) {
    return (!f.weight || f.weight == f.x) && (!f.dy || f.dy == f.x) && (!f.out || f.out == f.x) &&
           !f.addend && !f.early_rounding && !f.offset;
}

static void forward(const run *work) {
    format f = format_of(work);
    f.dy = 0;
    if (!is_plain(f))
        forward_rows(work, f);
    else if (f.x == RMS_F32)
        forward_rows(work, (format){.x = RMS_F32, .weight = RMS_F32, .out = RMS_F32});
    else if (f.x == RMS_F16)
        forward_rows(work, (format){.x = RMS_F16, .weight = RMS_F16, .out = RMS_F16});
    else
        forward_rows(work, (format){.x = RMS_BF16, .weight = RMS_BF16, .out = RMS_BF16});
}

static void backward(const run *work) {
    const format f = format_of(work);
    if (!is_plain(f))
        backward_rows(work, f);
    else if (f.x == RMS_F32)
        backward_rows(work,
                      (format){.x = RMS_F32, .weight = RMS_F32, .dy = RMS_F32, .out = RMS_F32});
    else if (f.x == RMS_F16)
        backward_rows(work,
                      (format){.x = RMS_F16, .weight = RMS_F16, .dy = RMS_F16, .out = RMS_F16});
    else
        backward_rows(work,
                      (format){.x = RMS_BF16, .weight = RMS_BF16, .dy = RMS_BF16, .out = RMS_BF16});
}

static void add(const run *work) {
    const format f = format_of(work);
    for (int64_t index = 0; index < work->count; index++) {
        const row r = row_of(work, index);
        char *kept = row_at(&work->kept, index);
        for (int64_t at = 0; at < work->width; at += LANES) {
            const int64_t count = work->width - at;
            const vec sum = vec_add(load(r.x, f.x, at, count), load(r.addend, f.addend, at, count));
            store(r.out, f.out, at, count, sum, work->stream);
            if (kept) store(kept, f.out, at, count, sum, false);
        }
    }
}

static void add_partial(float *into, const float *from, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES)
        vec_store(into + at, RMS_F32,
                  vec_add(vec_load(into + at, RMS_F32), vec_load(from + at, RMS_F32)), false);
}

const kernels KERNELS = {forward, backward, add, add_partial};
