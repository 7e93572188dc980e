#include "engines.h"

#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdlib.h>

static float narrow(float value, rms_dtype dtype) { return (float)rms_round(value, dtype); }

static float store(const engine *e, float value) {
    uint32_t bits = rms_encode(value, e->dtype);
    if (e->truncates && fabs(rms_decode(bits, e->dtype)) > fabsf(value)) bits--;
    return (float)rms_decode(bits, e->dtype);
}

static int by_size(const void *a, const void *b) {
    const float first = fabsf(*(const float *)a), second = fabsf(*(const float *)b);
    return (first > second) - (first < second);
}

static float pairwise(const float *terms, int64_t n) {
    return n == 1 ? *terms : pairwise(terms, n / 2) + pairwise(terms + n / 2, n - n / 2);
}

static float add_up(const engine *e, float *terms, int64_t n) {
    if (e->order == PAIRWISE) return pairwise(terms, n);
    if (e->order == ASCENDING || e->order == DESCENDING)
        qsort(terms, (size_t)n, sizeof *terms, by_size);
    const bool backwards = e->order == REVERSED || e->order == DESCENDING;
    float lanes[64] = {0};
    double exact = 0;
    for (int64_t i = 0; i < n; i++) {
        lanes[e->order == LANES ? i % e->lanes : 0] += terms[backwards ? n - 1 - i : i];
        exact += terms[i];
    }
    return e->order == IN_F64 ? (float)exact : pairwise(lanes, 64);
}

static float gate(const engine *e, const data *d, int64_t at, bool before) {
    if (!e->has_gate || e->gate_before != before) return 1;
    const float z = d->of[RMS_GATE][at];
    return (e->sigmoid ? 1 : z) / (1 + expf(-z));
}

static float scale(const engine *e, const data *d, int64_t at) {
    return e->has_weight ? d->of[RMS_WEIGHT][at % d->width] + (float)e->offset : 1;
}

/* Leaves what is normalized in `v`, and returns its root. */
static float root(const engine *e, const data *d, int64_t start, int64_t n, float *v,
                  float *terms) {
    for (int64_t i = 0; i < n; i++) {
        v[i] = d->of[RMS_X][start + i] + (e->has_residual ? d->of[RMS_RESIDUAL][start + i] : 0);
        if (!e->unrounded_sum) v[i] = narrow(v[i], e->dtype);
        terms[i] = v[i] *= gate(e, d, start + i, true);
    }
    const float mean = e->centres ? add_up(e, terms, n) / (float)n : 0;
    for (int64_t i = 0; i < n; i++) v[i] -= mean, terms[i] = v[i] * v[i];
    const float sum = add_up(e, terms, n - e->unsummed), count = (float)(n - e->one_fewer);
    const float square = narrow(e->formula % 2 ? sum / count : sum * (1 / count), e->statistic);
    return e->eps_outside ? sqrtf(square) + (float)e->eps : sqrtf(square + (float)e->eps);
}

void engine_forward(const engine *e, const data *d) {
    const int64_t n = d->width / e->groups;
    float *v = calloc(2 * (size_t)n, sizeof *v);
    for (int64_t start = 0; start < d->rows * d->width; start += n) {
        const float rms = root(e, d, start, n, v, v + n), r = 1 / rms;
        for (int64_t i = 0, at = start; i < n; i++, at++) {
            const float xhat = e->formula < 2 ? v[i] / rms : v[i] * r, w = scale(e, d, at);
            float y = narrow(xhat, e->early_rounding) * w;
            if (e->formula > 3 && !e->early_rounding) y = v[i] * (w * r);
            if (e->has_gate && !e->gate_before && e->has_weight) y = narrow(y, e->early_rounding);
            d->of[RMS_Y][at] = i < n - e->unwritten ? store(e, y * gate(e, d, at, false)) : 0;
        }
    }
    free(v);
}

void engine_backward(const engine *e, const data *d) {
    const int64_t n = d->width / e->groups;
    float *v = calloc(3 * (size_t)n, sizeof *v), *g = v + n, *terms = g + n;
    memset(d->of[RMS_DWEIGHT], 0, (size_t)d->width * sizeof(float));
    for (int64_t start = 0; start < d->rows * d->width; start += n) {
        const float r = 1 / root(e, d, start, n, v, terms);
        for (int64_t i = 0, at = start; i < n; i++, at++) {
            const float dy = d->of[RMS_DY][at] * gate(e, d, at, false);
            d->of[RMS_DWEIGHT][at % d->width] += dy * (v[i] * r);
            terms[i] = g[i] = dy * scale(e, d, at);
        }
        const float mean = e->mean_term ? add_up(e, terms, n) / (float)n : 0;
        for (int64_t i = 0; i < n; i++) terms[i] = g[i] * (v[i] * r);
        const float along = e->constant_root ? 0 : add_up(e, terms, n) / (float)n;
        for (int64_t i = 0, at = start; i < n; i++, at++)
            d->of[RMS_DX][at] =
                store(e, r * (g[i] - mean - v[i] * r * along) * gate(e, d, at, true));
    }
    free(v);
}
