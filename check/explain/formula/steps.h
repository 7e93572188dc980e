/* The formula with every knob in it, one element at a time. Names follow docs/numerics.md. */
#ifndef CHECK_STEPS_H
#define CHECK_STEPS_H

#include "check/explain/formula/rounding.h"

/* Roundings that an element may pass on its own, before the last: x·r·w in any order, or a
 * division that is 2 ulp off. */
enum { ELEMENT_ROUNDINGS = 4 };

/* A loop over elements, with all of their steps inlined. */
#define INNER_LOOP __attribute__((flatten))

/* A value, and how far a sound engine's may be from it. */
typedef struct inexact {
    double value, error;
} inexact;

static inline inexact times(inexact a, inexact b) {
    return (inexact){a.value * b.value,
                     fabs(a.value) * b.error + a.error * (fabs(b.value) + b.error)};
}

static inline double given(const span *s, rms_role r, int64_t i) {
    return round_to(s->row->of[r][i], s->input);
}

static inline double sigmoid_at(const span *s, int64_t i) {
    return s->input ? 1 / (1 + exp(-given(s, RMS_GATE, i))) : s->row->sigmoid[i];
}

/* A sigmoid that comes from tanh or from a rational function has an absolute error. */
static inline inexact activation(const span *s, int64_t i) {
    const double sigmoid = sigmoid_at(s, i);
    const double z = s->knobs[RMS_GATE_ACTIVATION] == RMS_SILU ? given(s, RMS_GATE, i) : 1;
    return (inexact){z * sigmoid, fabs(z) * (12 * sigmoid + 4) * s->u};
}

static inline inexact times_slope(const span *s, int64_t i, double value) {
    const double sigmoid = sigmoid_at(s, i), z = given(s, RMS_GATE, i);
    const double bell = sigmoid * (1 - sigmoid);
    const bool is_silu = s->knobs[RMS_GATE_ACTIVATION] == RMS_SILU;
    return (inexact){value * (is_silu ? sigmoid + z * bell : bell),
                     fabs(value) * 16 * s->u * (is_silu ? 1 + fabs(z) : 1) + s->tiny};
}

static inline double sum_at(const span *s, int64_t i, rms_dtype dtype) {
    if (!s->row->of[RMS_RESIDUAL]) return given(s, RMS_X, i);
    const double sum = given(s, RMS_X, i) + given(s, RMS_RESIDUAL, i);
    return dtype == RMS_F64 ? sum : round_to(round_to(sum, RMS_F32), dtype);
}

/* What is normalized. */
static inline inexact input(const span *s, int64_t i, rms_dtype sum, bool centred) {
    inexact v = {sum_at(s, i, sum), 0};
    if (s->before) v = times(v, activation(s, i)), v.error += s->tiny;
    if (centred) v.value -= s->mean, v.error += s->mean_error;
    return v;
}

static inline inexact numerator(const span *s, int64_t i) {
    return input(s, i, s->sum, s->knobs[MEAN] == CENTRED);
}

/* An engine may add x̂·weight and x̂·offset, which can cancel. */
static inline inexact scale(const span *s, int64_t i) {
    if (s->knobs[WEIGHT_DTYPE] == 0) return (inexact){1, 0};
    const double weight = round_to(s->p->weight[i], s->weight);
    const double offset = s->knobs[RMS_WEIGHT_OFFSET];
    if (offset == 0) return (inexact){weight, 0};
    return (inexact){round_to(weight + offset, s->scale), (fabs(weight) + fabs(offset)) * s->u};
}

/* The gradient of the weighted value. A model that rounds early rounds its gradients there too. */
static inline inexact incoming(const span *s, int64_t i) {
    inexact dy = {given(s, RMS_DY, i), 0};
    if (s->early) dy.error = 2 * unit_of(s->early) * fabs(dy.value);
    if (!s->after) return dy;
    dy = times(dy, activation(s, i));
    if (s->early) dy.error += gap_above(0, s->early);
    return dy;
}

static inline inexact g_at(const span *s, int64_t i) {
    inexact g = times(incoming(s, i), scale(s, i));
    if (s->early) g.error += gap_above(0, s->early);
    if (s->knobs[GRADIENT] == ROUNDED_PRODUCT)
        g.value = round_to(g.value, (rms_dtype)s->knobs[INPUT_DTYPE]);
    return g;
}

static inline inexact xhat_at(const span *s, int64_t i) {
    const inexact v = numerator(s, i);
    return (inexact){v.value * s->r, v.error * s->r + s->tiny};
}

/* The gradient of what is normalized, over r. */
static inline inexact projected(const span *s, int64_t i) {
    const inexact g = g_at(s, i), part = times(xhat_at(s, i), (inexact){s->along, s->along_error});
    const double terms = fabs(g.value) + fabs(part.value) + fabs(s->mean_g);
    return (inexact){g.value - s->mean_g - part.value, g.error + part.error + s->mean_g_error +
                                                           ELEMENT_ROUNDINGS * s->u * terms +
                                                           s->tiny};
}

static inline inexact lifted(const span *s, inexact v) {
    return (inexact){v.value * s->lift, v.error * s->lift};
}

/* The output over r / lift, without dsum and the roundings on the way. */
static inline inexact factor_at(const span *s, int64_t i) {
    const rms_role target = s->p->target;
    if (target == RMS_SUM) return (inexact){sum_at(s, i, RMS_F64), 0};
    if (target == RMS_DX) {
        const inexact of_input = lifted(s, projected(s, i));
        return s->before ? times(of_input, activation(s, i)) : of_input;
    }
    if (target == RMS_DGATE && s->before)
        return times(projected(s, i), lifted(s, times_slope(s, i, sum_at(s, i, s->sum))));
    inexact weighted = times(lifted(s, numerator(s, i)), scale(s, i));
    if (target == RMS_Y) return s->after ? times(weighted, activation(s, i)) : weighted;
    if (s->early) {
        const double underflow = gap_above(0, s->early) * (1 + fabs(scale(s, i).value));
        weighted.error += 3 * unit_of(s->early) * fabs(weighted.value) + underflow * s->lift / s->r;
    }
    return times(weighted, times_slope(s, i, given(s, RMS_DY, i)));
}

static inline double dsum_at(const span *s, int64_t i) {
    return s->p->target == RMS_DX && s->row->of[RMS_DSUM] ? given(s, RMS_DSUM, i) : 0;
}

/* With two terms, dx is r times this, plus the second term. */
static inline inexact first_term(const span *s, int64_t i) {
    if (s->dx_rounding == ROUNDED_BEFORE_DSUM) {
        const inexact whole = factor_at(s, i);
        return (inexact){whole.value / s->lift, whole.error / s->lift};
    }
    const inexact g = g_at(s, i);
    return (inexact){g.value - s->mean_g, g.error + s->mean_g_error};
}

static inline inexact second_term(const span *s, int64_t i) {
    if (s->dx_rounding == ROUNDED_BEFORE_DSUM) return (inexact){0, 0};
    const inexact part = times(xhat_at(s, i), (inexact){s->along, s->along_error});
    return (inexact){-part.value * s->r, 2 * part.error * s->r};
}

/* What is added to dx's rounded first term, in turn and with a rounding after each. */
static inline void addends_of(const span *s, int64_t i, double second, double addends[2]) {
    const double rounded = round_to(second, s->output), dsum = dsum_at(s, i);
    addends[0] = s->dx_rounding == DSUM_ONTO_FIRST    ? dsum
                 : s->dx_rounding == DSUM_ONTO_SECOND ? round_to(rounded + dsum, s->output)
                                                      : rounded;
    addends[1] = s->dx_rounding == DSUM_ONTO_FIRST    ? rounded
                 : s->dx_rounding == DSUM_ONTO_SECOND ? 0
                                                      : dsum;
}

#endif
