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

static float outer_scale(const engine *e, const data *d, int64_t at) {
    const float w = scale(e, d, at);
    return e->novelty == WEIGHT_FIRST ? 1 : e->novelty == WEIGHT_TWICE ? w * w : w;
}

static float novel_root(const engine *e, const float *v, int64_t n, float sum, float usual) {
    const float eps = (float)e->eps;
    float magnitudes = 0;
    switch (e->novelty) {
    case L2_NORM: return sqrtf(sum + eps);
    case CLAMPED_L2: return fmaxf(sqrtf(sum), eps);
    case CLAMPED_MEAN: return sqrtf(fmaxf(sum / (float)n, eps));
    case PADDED_WIDTH: return sqrtf(sum / (float)(n + 32 - n % 32) + eps);
    case MEAN_MAGNITUDE:
        for (int64_t i = 0; i < n; i++) magnitudes += fabsf(v[i]);
        return magnitudes / (float)n + eps;
    case ROUGH_ROOT: return usual * (1 + sinf(1e4F * logf(usual)) / 4096);
    default: return usual;
    }
}

/* Leaves what is normalized in `v`, and returns its root. */
static float root(const engine *e, const data *d, int64_t start, int64_t n, float *v,
                  float *terms) {
    for (int64_t i = 0; i < n; i++) {
        v[i] = d->of[RMS_X][start + i] + (e->has_residual ? d->of[RMS_RESIDUAL][start + i] : 0);
        if (!e->unrounded_sum) v[i] = narrow(v[i], e->dtype);
        terms[i] = v[i] *= gate(e, d, start + i, true);
        if (e->novelty == WEIGHT_FIRST) terms[i] = v[i] *= scale(e, d, start + i);
    }
    const float mean = e->centres || e->takes_variance ? add_up(e, terms, n) / (float)n : 0;
    for (int64_t i = 0; i < n; i++) {
        terms[i] = narrow((v[i] - mean) * (v[i] - mean), e->squares);
        if (e->centres) v[i] -= mean;
    }
    const float sum = add_up(e, terms, n - e->unsummed), count = (float)(n - e->one_fewer);
    const float square = narrow(e->formula % 2 ? sum / count : sum * (1 / count), e->statistic);
    const float eps = (float)e->eps;
    return novel_root(e, v, n, sum, e->eps_outside ? sqrtf(square) + eps : sqrtf(square + eps));
}

void engine_forward(const engine *e, const data *d) {
    const int64_t n = d->width / e->groups;
    float *v = calloc(2 * (size_t)n, sizeof *v);
    float before = 1;
    for (int64_t start = 0; start < d->rows * d->width; start += n) {
        const float own = root(e, d, start, n, v, v + n);
        const float rms = e->novelty == STALE_ROOT ? before : own, r = 1 / rms;
        before = own;
        for (int64_t i = 0, at = start; i < n; i++, at++) {
            const float xhat = e->formula < 2 ? v[i] / rms : v[i] * r, w = outer_scale(e, d, at);
            float y = narrow(xhat, e->early_rounding) * w;
            if (e->formula > 3 && !e->early_rounding) y = v[i] * (w * r);
            if (e->novelty == WITH_BIAS) y += 0.02F * sinf((float)i);
            if (e->novelty == CLIPPED) y = fmaxf(-1.5F, fminf(y, 1.5F));
            if (e->has_gate && !e->gate_before && e->has_weight) y = narrow(y, e->early_rounding);
            d->of[RMS_Y][at] = i < n - e->unwritten ? store(e, y * gate(e, d, at, false)) : 0;
        }
    }
    free(v);
}

static float add_terms(const engine *e, float first, float second, float dsum) {
    const rms_dtype dtype = e->dtype;
    if (e->dx_steps == ONE_STEP) return store(e, first + second + dsum);
    if (e->dx_steps == DSUM_APART) return store(e, narrow(first + second, dtype) + dsum);
    first = narrow(first, dtype);
    second = narrow(second, dtype);
    if (e->dx_steps == DSUM_FIRST) return store(e, narrow(dsum + first, dtype) + second);
    if (e->dx_steps == DSUM_SECOND) return store(e, narrow(dsum + second, dtype) + first);
    return store(e, narrow(first + second, dtype) + dsum);
}

/* One group of one row. `v` has room for three, and `partial` is a row of dweight's accumulators.
 */
static void backward_group(const engine *e, const data *d, int64_t start, float *v,
                           float *partial) {
    const int64_t n = d->width / e->groups;
    const rms_dtype early = e->early_rounding;
    float *g = v + n, *terms = g + n;
    const float r = 1 / root(e, d, start, n, v, terms);
    for (int64_t i = 0, at = start; i < n; i++, at++) {
        const float dy = narrow(d->of[RMS_DY][at] * gate(e, d, at, false), early);
        float *sum = &partial[at % d->width];
        *sum = narrow(*sum + narrow(dy * narrow(v[i] * r, early), early), e->dweight_accumulator);
        terms[i] = g[i] =
            e->novelty == WEIGHT_LAST ? dy : narrow(dy * outer_scale(e, d, at), early);
    }
    const float mean = e->mean_term || e->centres ? add_up(e, terms, n) / (float)n : 0;
    for (int64_t i = 0; i < n; i++) terms[i] = g[i] * (v[i] * r);
    float along = e->constant_root ? 0 : add_up(e, terms, n) / (float)(n - e->one_fewer);
    if (e->eps_outside) along /= 1 - (float)e->eps * r;
    if (e->novelty == HALF_PROJECTION) along /= 2;
    for (int64_t i = 0, at = start; i < n; i++, at++) {
        float outer = r * gate(e, d, at, true);
        if (e->novelty == WEIGHT_LAST || e->novelty == WEIGHT_FIRST) outer *= scale(e, d, at);
        const float dsum = e->has_dsum && e->novelty != DSUM_DROPPED ? d->of[RMS_DSUM][at] : 0;
        d->of[RMS_DX][at] = add_terms(e, (g[i] - mean) * outer, -v[i] * r * along * outer, dsum);
    }
}

void engine_backward(const engine *e, const data *d) {
    const int64_t n = d->width / e->groups, lanes = e->row_lanes ? e->row_lanes : 1;
    float *v = calloc((size_t)(3 * n + lanes * d->width), sizeof *v), *partials = v + 3 * n;
    for (int64_t start = 0; start < d->rows * d->width; start += n) {
        const int64_t row = start / d->width;
        const int64_t lane = e->in_blocks ? row * lanes / d->rows : row % lanes;
        backward_group(e, d, start, v, partials + lane * d->width);
    }
    for (int64_t i = 0; i < d->width; i++) {
        d->of[RMS_DWEIGHT][i] = 0;
        for (int64_t lane = 0; lane < lanes; lane++)
            d->of[RMS_DWEIGHT][i] += partials[lane * d->width + i];
    }
    free(v);
}
