#include "spec.h"

#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdlib.h>

/* Values are held in doubles either way. One f32 addition, done in f64 and rounded, is exact. */
static double add(double a, double b, bool f64) { return f64 ? a + b : (float)(a + b); }

/* Leaves pairs(list) in the first item. */
static void pairs(double *list, int64_t items, int64_t length, bool f64) {
    for (; items > 1; items = (items + 1) / 2) {
        for (int64_t item = 0; item < items; item += 2) {
            for (int64_t j = 0; j < length; j++) {
                const double first = list[item * length + j];
                list[item / 2 * length + j] =
                    item + 1 < items ? add(first, list[(item + 1) * length + j], f64) : first;
            }
        }
    }
}

static double dot(const float *a, const float *b, int64_t n, bool f64) {
    const int64_t segments = (n + 255) / 256;
    double *lanes = calloc((size_t)segments * 64, sizeof *lanes);
    for (int64_t i = 0; i < segments * 256; i++) {
        double *lane = &lanes[i / 256 * 64 + i % 64];
        const float ai = i < n ? a[i] : 0, bi = i < n ? b[i] : 0;
        *lane = f64 ? fma((double)ai, (double)bi, *lane) : fmaf(ai, bi, (float)*lane);
    }
    pairs(lanes, segments * 4, 16, f64);
    for (int h = 8; h >= 1; h /= 2) {
        for (int j = 0; j < h; j++) lanes[j] = add(lanes[j], lanes[j + h], f64);
    }
    const double result = lanes[0] + 0.0;
    free(lanes);
    return result;
}

static float scale(const spec_problem *p, int64_t i) {
    if (!p->weight) return 1;
    return p->weight_offset == 0 ? p->weight[i] : p->weight[i] + (float)p->weight_offset;
}

static double mean_square(const spec_problem *p, const float *x, bool f64) {
    return fma(dot(x, x, p->width, f64), 1 / (double)p->width, p->eps);
}

static bool out_of_range(double m) { return m < 0x1p-100 || m > 0x1p200; }

static float xhat(float x, double r, bool rescued) {
    return rescued ? (float)(x * r) : x * (float)r;
}

static int64_t forward(const spec_problem *p, float *y) {
    int64_t rescues = 0;
    for (int64_t row = 0; row < p->rows; row++) {
        const float *x = p->x + row * p->width;
        const bool rescued = out_of_range(mean_square(p, x, false));
        const double r = 1 / sqrt(mean_square(p, x, rescued));
        for (int64_t i = 0; i < p->width; i++)
            *y++ = (float)rms_round(xhat(x[i], r, rescued), p->early_rounding) * scale(p, i);
        rescues += rescued;
    }
    return rescues;
}

static bool backward_rescues(const spec_problem *p, const float *x, const float *g) {
    const double m = mean_square(p, x, false);
    const double product = dot(g, x, p->width, false) * (1 / (double)p->width);
    bool both_nonzero = false;
    for (int64_t i = 0; i < p->width; i++) both_nonzero |= g[i] != 0 && x[i] != 0;
    return out_of_range(m) || !(fabs(product * (1 / sqrt(m))) <= 0x1p70) ||
           (fabs(product) < 0x1p-100 && both_nonzero);
}

static int64_t backward(const spec_problem *p, float *dx, float *dweight, float *weighted) {
    const int64_t n = p->width;
    const double cap = fmin(fmax(exp2(21 - ceil(log2((double)n))), 256), 8192);
    const int64_t block = (int64_t)fmax(8, ceil((double)p->rows / cap));
    const int64_t blocks = (p->rows + block - 1) / block;
    double *partials = calloc((size_t)(blocks * n), sizeof *partials);
    float *g = calloc((size_t)n, sizeof *g);
    int64_t rescues = 0;
    for (int64_t row = 0; row < p->rows; row++) {
        const float *x = p->x + row * n, *dy = p->dy + row * n;
        const float *dsum = p->dsum ? p->dsum + row * n : NULL;
        for (int64_t i = 0; i < n; i++) g[i] = dy[i] * scale(p, i);
        const bool rescued = backward_rescues(p, x, g);
        const double r = 1 / sqrt(mean_square(p, x, rescued));
        const double c = dot(g, x, n, rescued) * (1 / (double)n) * r;
        for (int64_t i = 0; i < n; i++) {
            double *partial = &partials[row / block * n + i];
            *partial = fmaf(dy[i], xhat(x[i], r, rescued), (float)*partial);
            *weighted++ = xhat(x[i], r, rescued) * scale(p, i);
            if (rescued) {
                const double t = fma(-(x[i] * r), c, (double)g[i]);
                *dx++ = (float)(dsum ? fma(t, r, (double)dsum[i]) : t * r);
            } else {
                const float t = fmaf(-xhat(x[i], r, false), (float)c, g[i]);
                *dx++ = dsum ? fmaf(t, (float)r, dsum[i]) : t * (float)r;
            }
        }
        rescues += rescued;
    }
    pairs(partials, blocks, n, false);
    for (int64_t i = 0; i < n; i++) dweight[i] = (float)partials[i] + 0.0F;
    free(g);
    free(partials);
    return rescues;
}

float spec_decay(float z) {
    const float t = -fabsf(z) < -104 ? -104 : -fabsf(z);
    if (isnan(t)) return t;
    const float k = fmaf(t, 0x1.715476p0F, 0x1.8p23F) - 0x1.8p23F;
    const float s = fmaf(k, -0x1.7f7d1cp-20F, fmaf(k, -0x1.62e4p-1F, t));
    const float c[] = {0x1.123a0ap-7F, 0x1.5558f2p-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
    float p = 0x1.6a23fp-10F;
    for (int i = 0; i < 6; i++) p = fmaf(p, s, c[i]);
    return (float)ldexp(p, (int)k);
}

spec_activation spec_activate(float z, bool silu) {
    const float e = spec_decay(z), h = 1 / (e + 1), l = e * h, q = z < 0 ? l : h;
    return silu ? (spec_activation){z * q, fmaf(z, l * h, q)} : (spec_activation){q, l * h};
}

/* The arrays of one group, packed. */
enum { X, DY, DSUM, OUT, WEIGHTED, ARRAYS };

static int64_t place(const spec_problem *whole, int64_t group, int64_t i) {
    const int64_t n = whole->width / whole->groups;
    return i / n * whole->width + group * n + i % n;
}

/* The plain problem within one group. Free `room`. */
static spec_problem plain_problem(const spec_problem *whole, int64_t group, bool is_backward,
                                  float **room) {
    spec_problem p = *whole;
    p.width /= whole->groups;
    const int64_t count = p.rows * p.width;
    float *of = *room = calloc((size_t)(ARRAYS * count), sizeof *of);
    if (!of) abort();
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = place(whole, group, i);
        const float a = whole->gate ? spec_activate(whole->gate[at], p.silu).a : 1;
        of[X * count + i] = p.before ? whole->x[at] * a : whole->x[at];
        if (is_backward) of[DY * count + i] = p.before ? whole->dy[at] : whole->dy[at] * a;
        if (whole->dsum) of[DSUM * count + i] = whole->dsum[at];
    }
    p.x = of + X * count;
    p.dy = of + DY * count;
    p.dsum = whole->dsum && !p.before ? of + DSUM * count : NULL;
    if (p.weight) p.weight += group * p.width;
    return p;
}

int64_t spec_forward(const spec_problem *whole, float *y) {
    int64_t rescues = 0;
    for (int64_t group = 0; group < whole->groups; group++) {
        float *room;
        const spec_problem p = plain_problem(whole, group, false, &room);
        float *w = room + OUT * p.rows * p.width;
        rescues += forward(&p, w);
        for (int64_t i = 0; i < p.rows * p.width; i++) {
            const int64_t at = place(whole, group, i);
            y[at] = p.gate && !p.before ? (float)rms_round(w[i], p.gate_rounding) *
                                              spec_activate(p.gate[at], p.silu).a
                                        : w[i];
        }
        free(room);
    }
    return rescues;
}

int64_t spec_backward(const spec_problem *whole, float *dx, float *dweight, float *dgate) {
    int64_t rescues = 0;
    for (int64_t group = 0; group < whole->groups; group++) {
        float *room;
        const spec_problem p = plain_problem(whole, group, true, &room);
        float *v = room + OUT * p.rows * p.width, *weighted = room + WEIGHTED * p.rows * p.width;
        rescues += backward(&p, v, dweight + group * p.width, weighted);
        for (int64_t i = 0; i < p.rows * p.width; i++) {
            const int64_t at = place(whole, group, i);
            dx[at] = v[i];
            if (!p.gate) continue;
            const spec_activation z = spec_activate(p.gate[at], p.silu);
            if (p.before) dx[at] = whole->dsum ? fmaf(v[i], z.a, whole->dsum[at]) : v[i] * z.a;
            dgate[at] =
                p.before ? v[i] * (whole->x[at] * z.b) : weighted[i] * (whole->dy[at] * z.b);
        }
        free(room);
    }
    return rescues;
}
