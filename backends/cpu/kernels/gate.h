/* A gate, as a loop before a batch's norm and a loop after it. They meet in planes, which stay in
 * the cache. With a = the activation, and a' = its slope:
 *
 *                     GATED              ACTIVATION     SLOPE     after the norm
 *   forward, before   x a
 *   forward, after    the norm's y       a                        y = GATED ACTIVATION
 *   backward, before  x a, then its dx   a              x a'      dx = GATED ACTIVATION + dsum
 *                                                                 dgate = GATED SLOPE
 *   backward, after   dy a               xhat scale     dy a'     dgate = ACTIVATION SLOPE */
#ifndef CPU_GATE_H
#define CPU_GATE_H

#include "activation.h"
#include "f64.h"
#include "passes.h"

/* The slots of a row in the first loop, after the planes', and in the second. */
enum { Z = PLANES, VALUE, ADDED, STORED };
enum { LEFT, RIGHT, EXTRA, PRODUCT };

/* Evenly spaced rows. */
typedef struct span {
    const cpu_job *job;
    int64_t start, count;
    uintptr_t planes; /* this batch's */
    format format;
    row first, strides;
} span;

INLINE uintptr_t plane_start(const cpu_job *job, uintptr_t planes, int64_t which) {
    return planes + (uintptr_t)(which * job->batch_rows * job->plane_pitch);
}

INLINE void take_operand(span *rows, int slot, const rms_operand *operand) {
    rows->format.of[slot] = dtype_of(operand);
    rows->first.at[slot] = row_start(rows->job, operand, rows->start);
    rows->strides.at[slot] = row_stride(rows->job, operand);
}

INLINE void take_plane(span *rows, int slot, int which) {
    rows->format.of[slot] = rows->job->in_f64 ? RMS_F64 : RMS_F32;
    rows->first.at[slot] = plane_start(rows->job, rows->planes, which);
    rows->strides.at[slot] = (uintptr_t)rows->job->plane_pitch;
}

INLINE row row_in(const span *rows, int64_t j) {
    row r;
#pragma GCC unroll 9
    for (int slot = 0; slot < SLOTS; slot++)
        r.at[slot] = rows->first.at[slot] + (uintptr_t)j * rows->strides.at[slot];
    return r;
}

/* --- Before the norm --- */

/* Planes have room for whole vectors. */
INLINE void fill_planes(const row *r, const format *f, vec a, vec slope, int64_t i, int64_t count) {
    if (f->of[ACTIVATION]) vec_store((float *)r->at[ACTIVATION] + i, RMS_F32, a, false);
    if (!f->of[VALUE]) return;
    if (f->of[STORED])
        store(r, f, STORED, i, count,
              vec_add(load(r, f, VALUE, i, count), load(r, f, ADDED, i, count)), false);
    const vec value = f->of[STORED] ? load(r, f, STORED, i, count) : load(r, f, VALUE, i, count);
    vec_store((float *)r->at[GATED] + i, RMS_F32, vec_mul(value, a), false);
    if (f->of[SLOPE]) vec_store((float *)r->at[SLOPE] + i, RMS_F32, vec_mul(value, slope), false);
}

/* So many `vectors`, each of `count` elements. */
ALWAYS_INLINE void activate_step(const row *r, const format *f, bool silu, int64_t i, int vectors,
                                 int64_t count) {
    vec z[ABREAST], a[ABREAST] = {0}, slope[ABREAST] = {0}; /* or GCC warns, for NEON */
    EACH_V(vectors) z[v] = load(r, f, Z, i + v * LANES, count);
    activate(z, vectors, silu, a, slope);
    EACH_V(vectors) fill_planes(r, f, a[v], slope[v], i + v * LANES, count);
}

/* `dtype` is that of the gate and the value if they have one, with no residual. */
INLINE void activate_rows(const span *rows, rms_dtype dtype) {
    const int64_t width = rows->job->call->width;
    const bool silu = rows->job->whole->gate_activation == RMS_SILU;
    format f = rows->format;
    if (dtype)
        f.of[Z] = dtype, f.of[VALUE] = f.of[VALUE] ? dtype : RMS_DTYPE_NONE,
        f.of[STORED] = RMS_DTYPE_NONE;
    for (int64_t j = 0; j < rows->count; j++) {
        const row r = row_in(rows, j);
        int64_t i = 0;
        for (; dtype && i + ABREAST * LANES <= width; i += ABREAST * LANES) {
            prefetch(&r, &f, Z, i, ABREAST * LANES, PREFETCH_BYTES);
            prefetch(&r, &f, VALUE, i, ABREAST * LANES, PREFETCH_BYTES);
            activate_step(&r, &f, silu, i, ABREAST, LANES);
        }
        for (; i < width; i += LANES) activate_step(&r, &rows->format, silu, i, 1, width - i);
    }
}

OUT_OF_LINE void activate_row_in_f64(const span *rows, const f64_row *r) {
    const rms_dtype *of = rows->format.of;
    const bool silu = rows->job->whole->gate_activation == RMS_SILU;
    for (int64_t start = 0; start < r->call->width; start += SEGMENT) {
        const int64_t count = min(SEGMENT, r->call->width - start);
        segment buffers[3], a, slope;
        const double *z = widen(r, Z, start, count, 0, buffers[0]);
        for (int64_t i = 0; i < count; i++) activate_in_f64(z[i], silu, &a[i], &slope[i]);
        if (of[STORED]) add_segment_in_f64(r, VALUE, ADDED, STORED, start, count, buffers + 1);
        const double *value = widen(r, of[STORED] ? STORED : VALUE, start, count, 0, buffers[1]);
        narrow(r, ACTIVATION, start, count, a);
        for (int64_t i = 0; i < count; i++) a[i] *= value[i], slope[i] *= value[i];
        narrow(r, GATED, start, count, a);
        narrow(r, SLOPE, start, count, slope);
    }
}

OUT_OF_LINE void gate_before_norm(const cpu_job *job, const batch *of, uintptr_t planes) {
    const rms_call *whole = job->whole;
    const bool before = whole->gate_order == RMS_GATE_BEFORE;
    span rows = {.job = job, .start = of->start, .count = of->count, .planes = planes};
    take_operand(&rows, Z, whole->gate);
    take_operand(&rows, VALUE, before ? whole->x : whole->dy);
    take_operand(&rows, ADDED, before ? whole->residual : NULL);
    take_operand(&rows, STORED, before ? whole->sum : NULL);
    if (before || whole->dy) take_plane(&rows, GATED, GATED);
    if (before ? whole->dx : whole->y) take_plane(&rows, ACTIVATION, ACTIVATION);
    if (whole->dgate) take_plane(&rows, SLOPE, SLOPE);

    const rms_dtype *dtypes = rows.format.of;
    const bool is_usual = !dtypes[STORED] && (!dtypes[VALUE] || dtypes[VALUE] == dtypes[Z]);
    if (job->in_f64) {
        for (int64_t j = 0; j < rows.count; j++)
            activate_row_in_f64(&rows, &(f64_row){.call = job->call,
                                                  .format = &rows.format,
                                                  .operands = row_in(&rows, j)});
    } else if (is_usual && dtypes[Z] == RMS_BF16) {
        activate_rows(&rows, RMS_BF16);
    } else if (is_usual && dtypes[Z] == RMS_F16) {
        activate_rows(&rows, RMS_F16);
    } else if (is_usual) {
        activate_rows(&rows, RMS_F32);
    } else {
        activate_rows(&rows, RMS_DTYPE_NONE);
    }
}

/* --- After the norm --- */

INLINE void multiply_step(const row *r, const format *f, int64_t i, int64_t count, bool stream) {
    const vec left = load(r, f, LEFT, i, count), right = load(r, f, RIGHT, i, count);
    store(r, f, PRODUCT, i, count,
          f->of[EXTRA] ? vec_fma(left, right, load(r, f, EXTRA, i, count)) : vec_mul(left, right),
          stream);
}

INLINE void multiply_rows(const span *rows, rms_dtype dtype, bool stream) {
    const int64_t width = rows->job->call->width;
    format f = rows->format;
    f.of[PRODUCT] = dtype, f.of[RIGHT] = RMS_F32;
    for (int64_t j = 0; j < rows->count; j++) {
        const row r = row_in(rows, j);
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES) multiply_step(&r, &f, i, LANES, stream);
        if (i < width) multiply_step(&r, &f, i, width - i, false);
    }
}

OUT_OF_LINE void multiply_row_in_f64(const f64_row *r) {
    for (int64_t start = 0; start < r->call->width; start += SEGMENT) {
        const int64_t count = min(SEGMENT, r->call->width - start);
        segment buffers[3];
        const double *left = widen(r, LEFT, start, count, 0, buffers[0]),
                     *right = widen(r, RIGHT, start, count, 0, buffers[1]);
        const double *extra = widen(r, EXTRA, start, count, -0.0, buffers[2]);
#pragma omp simd
        for (int64_t i = 0; i < count; i++) buffers[0][i] = fma(left[i], right[i], extra[i]);
        narrow(r, PRODUCT, start, count, buffers[0]);
    }
}

/* output = one plane times another, plus `extra`. */
OUT_OF_LINE void multiply_planes(span rows, int left, int right, const rms_operand *extra,
                                 const rms_operand *output) {
    const cpu_job *job = rows.job;
    const bool stream = gains_by_streaming(job, output);
    take_plane(&rows, LEFT, left);
    take_plane(&rows, RIGHT, right);
    take_operand(&rows, EXTRA, extra);
    take_operand(&rows, PRODUCT, output);
    if (job->whole->gate_rounding) rows.format.of[LEFT] = job->whole->gate_rounding;
    if (job->in_f64) {
        for (int64_t j = 0; j < rows.count; j++)
            multiply_row_in_f64(&(f64_row){
                .call = job->call, .format = &rows.format, .operands = row_in(&rows, j)});
    } else if (output->dtype == RMS_BF16) {
        multiply_rows(&rows, RMS_BF16, stream);
    } else if (output->dtype == RMS_F16) {
        multiply_rows(&rows, RMS_F16, stream);
    } else {
        multiply_rows(&rows, RMS_F32, stream);
    }
}

static void gate_after_norm(const cpu_job *job, const batch *of, uintptr_t planes) {
    const rms_call *whole = job->whole;
    const bool before = whole->gate_order == RMS_GATE_BEFORE;
    const span rows = {.job = job, .start = of->start, .count = of->count, .planes = planes};
    if (!before && whole->y) multiply_planes(rows, GATED, ACTIVATION, NULL, whole->y);
    if (before && whole->dx) multiply_planes(rows, GATED, ACTIVATION, whole->dsum, whole->dx);
    if (whole->dgate) multiply_planes(rows, before ? GATED : ACTIVATION, SLOPE, NULL, whole->dgate);
}

#endif
