/* Rows computed in f64: the rescued rows of docs/numerics.md, whose values pass through f32, and
 * every row of a call with an f64 operand. A segment at a time becomes an array of doubles, padded
 * with zeros to a multiple of 64, and the compiler vectorizes the loops over those. */
#ifndef CPU_IN_F64_H
#define CPU_IN_F64_H

#include "steps.h"

typedef struct f64_row {
    const rms_call *call;
    const format *format; /* with the call's own weight */
    row operands;
    double offset; /* -0.0 for none: adding that changes nothing */
    bool rescued, paired, prefetches;
    void *partial; /* of dweight, or NULL */
} f64_row;

typedef double segment[SEGMENT];

INLINE int64_t padded(int64_t count) { return (count + CHAIN_STRIDE - 1) & -CHAIN_STRIDE; }

INLINE double narrowed(bool rescued, double value) { return rescued ? (float)value : value; }

/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): it supposes that padded(count) < count */

INLINE vec vec_from_f64(const double *values) {
    float lanes[LANES];
#pragma omp simd
    for (int i = 0; i < LANES; i++) lanes[i] = (float)values[i];
    return vec_load(lanes, RMS_F32);
}

/* Gives the operand itself where it can, and `absent` for one that the call lacks. */
OUT_OF_LINE const double *widen(const f64_row *r, int slot, int64_t start, int64_t count,
                                double absent, segment buffer) {
    const rms_dtype dtype = r->format->of[slot];
    const void *data = element_at(&r->operands, r->format, slot, start);
    const int64_t length = padded(count);
    float floats[SEGMENT];
    if (dtype == RMS_F64 && count == length) return data;
    if (dtype == RMS_F64) {
        memset(buffer + length - CHAIN_STRIDE, 0, CHAIN_STRIDE * sizeof *buffer);
        return memcpy(buffer, data, (size_t)count * sizeof *buffer);
    }
    for (int64_t i = 0; (dtype != RMS_F32 || count < length) && i < length; i += LANES) {
        const vec v = dtype && i < count ? load(&r->operands, r->format, slot, start + i, count - i)
                                         : vec_splat(dtype ? 0 : (float)absent);
        vec_store(floats + i, RMS_F32, v, false);
    }
    const float *from = dtype == RMS_F32 && count == length ? data : floats;
#pragma omp simd
    for (int64_t i = 0; i < length; i++) buffer[i] = from[i];
    return buffer;
}

/* Where to compute an output: in place where it can be. `narrow` then stores it. */
INLINE double *room_for(const f64_row *r, int slot, int64_t start, int64_t count, segment buffer) {
    const bool in_place = r->format->of[slot] == RMS_F64 && count == padded(count);
    return in_place ? element_at(&r->operands, r->format, slot, start) : buffer;
}

OUT_OF_LINE void narrow(const f64_row *r, int slot, int64_t start, int64_t count,
                        const double *values) {
    const format f = *r->format;
    const row operands = r->operands;
    void *data = element_at(&operands, &f, slot, start);
    if (f.of[slot] == RMS_F64) {
        if (data != values) memcpy(data, values, (size_t)count * sizeof *values);
    } else if (f.of[slot] == RMS_F32) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) ((float *)data)[i] = (float)values[i];
    } else {
        for (int64_t i = 0; f.of[slot] && i < count; i += LANES)
            store(&operands, &f, slot, start + i, count - i, vec_from_f64(values + i), false);
    }
}

/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

static void add_segment_in_f64(const f64_row *r, int first, int second, int total, int64_t start,
                               int64_t count, segment buffers[2]) {
    const double *a = widen(r, first, start, count, 0, buffers[0]),
                 *b = widen(r, second, start, count, 0, buffers[1]);
    double *sum = room_for(r, total, start, count, buffers[0]);
#pragma omp simd
    for (int64_t i = 0; i < padded(count); i++) sum[i] = a[i] + b[i];
    narrow(r, total, start, count, sum);
}

OUT_OF_LINE void add_in_f64(const f64_row *r) {
    segment buffers[2];
    for (int64_t start = 0; start < r->call->width; start += SEGMENT)
        add_segment_in_f64(r, ADDEND, RESIDUAL, SUM, start, min(SEGMENT, r->call->width - start),
                           buffers);
}

/* --- The sums --- */

INLINE void chain_segment(const double *a, const double *b, int64_t count, double lanes[LANES]) {
    double chains[CHAIN_STRIDE];
#pragma omp simd
    for (int l = 0; l < CHAIN_STRIDE; l++) {
        double chain = a[l] * b[l];
        if (count == SEGMENT) {
#pragma GCC unroll 3
            for (int64_t i = l + CHAIN_STRIDE; i < l + SEGMENT; i += CHAIN_STRIDE)
                chain = fma(a[i], b[i], chain);
        }
        chains[l] = chain;
    }
    for (int64_t link = CHAIN_STRIDE; count < SEGMENT && link < count; link += CHAIN_STRIDE) {
#pragma omp simd
        for (int l = 0; l < CHAIN_STRIDE; l++) chains[l] = fma(a[link + l], b[link + l], chains[l]);
    }
#pragma omp simd
    for (int l = 0; l < LANES; l++)
        lanes[l] =
            (chains[l] + chains[LANES + l]) + (chains[2 * LANES + l] + chains[3 * LANES + l]);
}

INLINE void multiply_by_scale(bool rescued, const double *values, const double *weight,
                              double offset, int64_t length, double *products) {
#pragma omp simd
    for (int64_t i = 0; i < length; i++)
        products[i] = narrowed(rescued, values[i] * narrowed(rescued, weight[i] + offset));
}

/* `lanes` gets 16 for the squares, then 16 for the products. */
OUT_OF_LINE void sum_segment_in_f64(const f64_row *r, int64_t start, int64_t count,
                                    double lanes[2 * LANES]) {
    segment buffers[3];
    const double *x = widen(r, X, start, count, 0, buffers[0]);
    if (count == SEGMENT) {
        chain_segment(x, x, SEGMENT, lanes);
    } else {
        chain_segment(x, x, count, lanes);
    }
    if (!r->call->dy) return;
    const double *dy = widen(r, DY, start, count, 0, buffers[1]),
                 *weight = widen(r, WEIGHT, start, count, 1, buffers[2]);
    if (r->rescued) {
        multiply_by_scale(true, dy, weight, r->offset, padded(count), buffers[1]);
    } else {
        multiply_by_scale(false, dy, weight, r->offset, padded(count), buffers[1]);
    }
    if (count == SEGMENT) {
        chain_segment(buffers[1], x, SEGMENT, lanes + LANES);
    } else {
        chain_segment(buffers[1], x, count, lanes + LANES);
    }
}

OUT_OF_LINE void sum_in_pairs(const f64_row *r, int64_t start, int64_t count,
                              double lanes[2 * LANES]) {
    if (count <= SEGMENT) {
        sum_segment_in_f64(r, start, count, lanes);
        return;
    }
    const int64_t half = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
    double later[2 * LANES];
    sum_in_pairs(r, start, half, lanes);
    sum_in_pairs(r, start + half, count - half, later);
    const int used = r->call->dy ? 2 * LANES : LANES;
#pragma omp simd
    for (int l = 0; l < used; l++) lanes[l] += later[l];
}

static double fold_f64(double lanes[LANES]) {
    for (int half = LANES / 2; half > 0; half /= 2) {
        for (int l = 0; l < half; l++) lanes[l] += lanes[l + half];
    }
    return lanes[0] + 0.0;
}

/* --- The outputs --- */

INLINE void write_y_in_f64(bool rescued, const f64_row *r, int64_t start, int64_t count,
                           double inverse, segment *buffers) {
    const double *x = widen(r, X, start, count, 0, buffers[0]),
                 *weight = widen(r, WEIGHT, start, count, 1, buffers[1]);
    const double offset = r->offset;
    for (int64_t i = 0; r->format->early_rounding && i < padded(count); i++)
        buffers[0][i] = rms_round(narrowed(rescued, x[i] * inverse), r->format->early_rounding);
    if (r->format->early_rounding) x = buffers[0], inverse = 1;
    double *y = room_for(r, OUT, start, count, buffers[0]);
#pragma omp simd
    for (int64_t i = 0; i < padded(count); i++)
        y[i] = narrowed(rescued, x[i] * inverse) * narrowed(rescued, weight[i] + offset);
    narrow(r, OUT, start, count, y);
}

INLINE void write_dx_in_f64(bool rescued, const f64_row *r, int64_t start, int64_t count,
                            double inverse, double along, segment *buffers) {
    const double *x = widen(r, X, start, count, 0, buffers[0]),
                 *dy = widen(r, DY, start, count, 0, buffers[1]);
    if (r->partial && !rescued) {
        double *partial = (double *)r->partial + start;
#pragma omp simd
        for (int64_t i = 0; i < padded(count); i++)
            partial[i] = fma(dy[i], x[i] * inverse, partial[i]);
    }
    for (int64_t i = 0; r->partial && rescued && i < count; i += LANES) {
        float *partial = (float *)r->partial + start + i;
        double normalized[LANES];
#pragma omp simd
        for (int l = 0; l < LANES; l++) normalized[l] = x[i + l] * inverse;
        vec a = vec_from_f64(dy + i), b = vec_from_f64(normalized);
        if (r->paired) a = vec_pair(a), b = vec_pair(b);
        vec_store(partial, RMS_F32, vec_fma(a, b, vec_load(partial, RMS_F32)), false);
    }
    const double *weight = widen(r, WEIGHT, start, count, 1, buffers[2]), offset = r->offset;
    if (r->format->of[WEIGHTED]) {
        double *weighted = room_for(r, WEIGHTED, start, count, buffers[3]);
#pragma omp simd
        for (int64_t i = 0; i < padded(count); i++)
            weighted[i] = narrowed(rescued, x[i] * inverse) * narrowed(rescued, weight[i] + offset);
        narrow(r, WEIGHTED, start, count, weighted);
    }
    const bool has_dsum = r->call->dsum;
    const double *dsum = has_dsum ? widen(r, DSUM, start, count, 0, buffers[3]) : x;
    double *dx = room_for(r, OUT, start, count, buffers[0]);
#pragma omp simd
    for (int64_t i = 0; i < padded(count); i++) {
        const double g = narrowed(rescued, dy[i] * narrowed(rescued, weight[i] + offset)),
                     added = dsum[i];
        dx[i] = fma(fma(-(x[i] * inverse), along, g), inverse, has_dsum ? added : -0.0);
    }
    narrow(r, OUT, start, count, dx);
}

/* So that memory is read while this row is written. It guesses that the rows are adjacent. */
INLINE void prefetch_next_row(const f64_row *r, int slot, int64_t start, int64_t count) {
    const uintptr_t next =
        (uintptr_t)element_at(&r->operands, r->format, slot, r->call->width + start);
    for (int64_t at = 0; r->prefetches && at < count * rms_dtype_size(r->format->of[slot]);
         at += 64)
        __builtin_prefetch((const void *)(next + (uintptr_t)at));
}

OUT_OF_LINE void write_in_f64(const f64_row *r, double inverse, double along) {
    segment buffers[4];
    for (int64_t start = 0; start < r->call->width; start += SEGMENT) {
        const int64_t count = min(SEGMENT, r->call->width - start);
        prefetch_next_row(r, X, start, count);
        prefetch_next_row(r, DY, start, count);
        if (r->call->y && r->rescued) write_y_in_f64(true, r, start, count, inverse, buffers);
        if (r->call->y && !r->rescued) write_y_in_f64(false, r, start, count, inverse, buffers);
        if (r->call->dy && r->rescued)
            write_dx_in_f64(true, r, start, count, inverse, along, buffers);
        if (r->call->dy && !r->rescued)
            write_dx_in_f64(false, r, start, count, inverse, along, buffers);
    }
}

/* No step on the way to a result has more than six factors, so nearer values stay in range. */
static bool has_far(const void *values, rms_dtype dtype, int64_t count) {
    const int64_t low = INT64_C(863) << 52, high = INT64_C(1183) << 52,
                  infinity = INT64_C(2047) << 52;
    int64_t any = 0;
    if (dtype != RMS_F64) return false;
#pragma omp simd reduction(| : any)
    for (int64_t i = 0; i < count; i++) {
        int64_t bits;
        memcpy(&bits, (const double *)values + i, sizeof bits);
        bits &= INT64_MAX;
        any |= (-bits & (bits - low)) | ((high - bits) & (bits - infinity));
    }
    return any < 0;
}

static void compute_in_f64(const f64_row *r, bool scale_is_far) {
    const rms_call *call = r->call;
    const rms_dtype *of = r->format->of;
    double lanes[2 * LANES];
    sum_in_pairs(r, 0, call->width, lanes);
    const double inverse_width = 1 / (double)call->width;
    const double mean = fma(fold_f64(lanes), inverse_width, call->eps), inverse = 1 / sqrt(mean);
    if (!r->rescued && (call->dy || scale_is_far || !(mean > 0x1p-320 && mean < 0x1p320))) {
        const bool is_extreme =
            scale_is_far || has_far((const void *)r->operands.at[X], of[X], call->width) ||
            has_far((const void *)r->operands.at[DY], of[DY], call->width) ||
            (!(mean > 0x1p-320 && mean < 0x1p320) && has_far(&call->eps, RMS_F64, 1));
        double *partial = r->partial;
        if (is_extreme) {
            compute_extreme_row(call, &r->operands, of, partial,
                                partial ? partial + padded(call->width) : NULL);
            return;
        }
    }
    write_in_f64(r, inverse, call->dy ? fold_f64(lanes + LANES) * inverse_width * inverse : 0);
}

#endif
