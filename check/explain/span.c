/* The formula with every knob in it, for one group of one row. Names follow docs/numerics.md. */
#include "grid.h"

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

static inexact times_slope(const span *s, int64_t i, double value) {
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
    return s->after ? times(dy, activation(s, i)) : dy;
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
    if (s->early) weighted.error += 3 * unit_of(s->early) * fabs(weighted.value);
    return times(weighted, times_slope(s, i, given(s, RMS_DY, i)));
}

static inline double dsum_at(const span *s, int64_t i) {
    return s->p->target == RMS_DX && s->row->of[RMS_DSUM] ? given(s, RMS_DSUM, i) : 0;
}

static rms_dtype if_changed(const problem *p, const theory *t, int knob) {
    return t->of[knob] == p->stated.of[knob] ? RMS_DTYPE_NONE : (rms_dtype)t->of[knob];
}

/* The error of a sum of n terms with these means of their values and of their magnitudes. */
static double error_of_mean(const span *s, double mean, double magnitude) {
    const double n = (double)(s->end - s->start);
    return s->u * ((8 + 3.5 * sqrt(n)) * magnitude + n / 2 * fabs(mean)) + s->tiny;
}

INNER_LOOP static void find_mean(span *s) {
    const double n = (double)(s->end - s->start);
    double magnitude = 0;
    for (int64_t i = s->start; i < s->end; i++) {
        const double v = input(s, i, s->sum, false).value;
        s->mean += v / n;
        magnitude += fabs(v) / n;
    }
    s->mean_error = error_of_mean(s, s->mean, magnitude);
}

span span_at(const problem *p, const theory *t, const row *r, int64_t column) {
    const double *knobs = t->of;
    const int64_t n = p->width / (int64_t)most(knobs[RMS_GROUPS], 1), start = column - column % n;
    const bool in_f64 = knobs[OUTPUT_DTYPE] == RMS_F64 && knobs[INPUT_DTYPE] == RMS_F64;
    span s = {.p = p,
              .knobs = knobs,
              .row = r,
              .start = start,
              .end = start + n,
              .written_end = start + n - (int64_t)knobs[UNWRITTEN_TAIL],
              .input = if_changed(p, t, INPUT_DTYPE),
              .sum = (rms_dtype)knobs[SUM_DTYPE],
              .weight = if_changed(p, t, WEIGHT_DTYPE),
              .scale = (rms_dtype)knobs[SCALE_DTYPE],
              .output = (rms_dtype)knobs[OUTPUT_DTYPE],
              .arithmetic = in_f64 ? RMS_F64 : RMS_F32,
              .before = r->sigmoid && knobs[RMS_GATE_ORDER] == RMS_GATE_BEFORE,
              .after = r->sigmoid && knobs[RMS_GATE_ORDER] == RMS_GATE_AFTER,
              .u = in_f64 ? 0x1p-51 : 0x1p-24, /* in f64, this file errs as much as the engine */
              .tiny = in_f64 ? 0x1p-1072 : 0x1p-149,
              .r = 1,
              .lift = 1};
    if (rms_dtype_size((rms_dtype)knobs[RMS_EARLY_ROUNDING]) == 2)
        s.early = (rms_dtype)knobs[RMS_EARLY_ROUNDING];
    if (s.after && knobs[WEIGHT_DTYPE] == s.early) s.second = s.early;
    s.is_linear = p->target != RMS_DX && !(p->target == RMS_DGATE && s.before);
    if (knobs[MEAN] != 0) find_mean(&s);
    return s;
}

static double r_from_stage(const span *s, stage at, long double value) {
    const double eps = s->knobs[RMS_EPS], factor = s->knobs[FACTOR] != 0 ? s->knobs[FACTOR] : 1;
    const bool outside = s->knobs[EPS_OUTSIDE] != 0;
    if (at == SUM_OF_SQUARES) value /= s->count;
    if (at >= MEAN_SQUARE && !outside) value += eps;
    if (at >= RADICAND) value = sqrtl(value) + (outside ? eps : 0);
    return (double)(at >= ROOT ? factor / value : value);
}

long double stage_from_r(const span *s, stage at, double r) {
    const double eps = s->knobs[RMS_EPS], factor = s->knobs[FACTOR] != 0 ? s->knobs[FACTOR] : 1;
    const bool outside = s->knobs[EPS_OUTSIDE] != 0;
    long double value = at >= ROOT ? factor / (long double)r : r;
    if (at >= RADICAND && outside) value -= eps;
    if (at >= RADICAND) value *= fabsl(value);
    if (at >= MEAN_SQUARE && !outside) value -= eps;
    return at == SUM_OF_SQUARES ? value * s->count : value;
}

INNER_LOOP static void sum_squares(span *s) {
    const double *knobs = s->knobs;
    const int64_t end = s->end - (int64_t)fabs(knobs[UNSUMMED_TAIL]);
    const rms_dtype sum = knobs[UNROUNDED_SUM] != 0 ? RMS_F64 : s->sum;
    const rms_dtype of_squares = (rms_dtype)knobs[SQUARES_DTYPE];
    const bool wide = knobs[INPUT_DTYPE] == RMS_F64 || sum == RMS_F64;
    double total = 0, error = 0, largest = 0;
    long double wide_total = 0;
    for (int64_t i = s->start; i < end; i++) {
        const inexact v = input(s, i, sum, knobs[MEAN] != 0);
        double square = round_to(v.value * v.value, of_squares);
        if (isinf(square)) square = v.value * v.value; /* that is for OVERFLOWS to claim */
        s->p->squares[i] = square;
        total += square;
        if (wide)
            wide_total += of_squares && square < INFINITY ? square : (long double)v.value * v.value;
        error += (fabs(v.value) + v.error) * v.error;
        largest = most(largest, square);
    }
    for (int64_t i = end; i < s->end; i++) s->p->squares[i] = 0;
    s->squares = wide ? wide_total : total;
    s->count = (double)((knobs[UNSUMMED_TAIL] < 0 ? end : s->end) - s->start) - knobs[ONE_FEWER];
    s->r = r_from_stage(s, SUM_OF_SQUARES, s->squares);
    s->input_error = most(0, error * s->r * s->r / s->count); /* which drops a NaN */
    if (!isfinite(s->input_error)) s->input_error = 0;
    const double peak = stage_in(knobs[OVERFLOWS]) == SQUARE ? largest : total;
    s->overflows = knobs[OVERFLOWS] != 0 && isinf(rms_round(peak, dtype_in(knobs[OVERFLOWS])));
    if (s->overflows) s->r = 0;
    if (wide && isnormal(s->r)) s->lift = ldexp(1, ilogb(s->r));
}

INNER_LOOP static void sum_products(span *s) {
    const double n = (double)(s->end - s->start);
    double along = 0, size = 0, error = 0, mean = 0, size_of_g = 0;
    for (int64_t i = s->start; i < s->end; i++) {
        const inexact g = g_at(s, i), product = times(g, xhat_at(s, i));
        along += product.value, size += fabs(product.value), error += product.error;
        mean += g.value, size_of_g += fabs(g.value);
    }
    if (s->knobs[GRADIENT] == MEAN_TERM || s->knobs[MEAN] == CENTRED) {
        s->mean_g = mean / n;
        s->mean_g_error = error_of_mean(s, mean / n, size_of_g / n);
    }
    if (s->knobs[GRADIENT] == CONSTANT_ROOT) return;
    s->along = along / s->count;
    if (s->knobs[EPS_OUTSIDE] != 0 && s->squares > 0) s->along /= 1 - s->knobs[RMS_EPS] * s->r;
    /* It holds r twice, once through the x̂ that it multiplies. */
    const double of_r = noise_of(s, s->u) + drift_of(s, s->arithmetic);
    s->along_error = error_of_mean(s, along / n, size / n) + error / n + 2 * of_r * fabs(s->along);
}

void settle(span *s) {
    if (s->p->target == RMS_SUM) return;
    sum_squares(s);
    if (!s->is_linear) sum_products(s);
}

INNER_LOOP double expected_at(const span *s, int64_t column) {
    if (s->p->target != RMS_Y || !s->early)
        return s->r / s->lift * factor_at(s, column).value + dsum_at(s, column);
    const double xhat = round_to(xhat_at(s, column).value, s->early);
    const double weighted = round_to(xhat * scale(s, column).value, s->second);
    return s->after ? weighted * activation(s, column).value : weighted;
}

double error_at(const span *s, int64_t column) {
    const double actual = s->row->of[s->p->target][column];
    const double expected = round_to(expected_at(s, column), s->output);
    if (s->is_linear || !isfinite(actual - expected))
        return fabs(ulp_distance(actual, expected, s->output));
    const double terms = fabs(g_at(s, column).value) + fabs(xhat_at(s, column).value * s->along);
    return fabs(actual - expected) / gap_above(most(fabs(expected), s->r * terms), s->output);
}

double dweight_term(const span *s, int64_t column, double *error) {
    const inexact term = times(incoming(s, column), xhat_at(s, column));
    *error = term.error + s->tiny;
    if (s->knobs[GRADIENT] == ROUNDED_PRODUCT)
        *error += 2 * unit_of((rms_dtype)s->knobs[INPUT_DTYPE]) * fabs(term.value);
    return term.value;
}

/* Zeros, infinities and NaNs say nothing of r, but must be the formula's. */
static bool is_as_expected(const span *s, int64_t i, double actual) {
    const double expected = expected_at(s, i);
    if (s->overflows && isnan(actual)) return true; /* Newton's step on the root of infinity */
    if (isfinite(expected)) return actual == round_to(expected, s->output);
    if (!s->is_linear) return !isfinite(actual); /* which of the two depends on the order */
    return isnan(expected) ? isnan(actual) : actual == expected;
}

static inline range through_roundings(const span *s, int64_t i, range product) {
    const bool truncates = s->knobs[TRUNCATION] == TRUNCATED_THROUGHOUT;
    const inexact v = numerator(s, i), w = scale(s, i);
    if (s->after) {
        const inexact a = activation(s, i);
        product = unround(divide(product, fabs(a.value), a.error), s->second, truncates);
    }
    product = divide(product, fabs(w.value), w.error + 2 * s->u * fabs(w.value));
    product = unround(product, s->early, truncates);
    return divide(product, fabs(v.value), v.error + ELEMENT_ROUNDINGS * s->u * fabs(v.value));
}

static inline range reading(const span *s, int64_t i) {
    const double actual = s->row->of[s->p->target][i], dsum = dsum_at(s, i);
    if (i >= s->written_end) return ANY;
    const inexact factor = factor_at(s, i);
    if (!(s->r > 0 && s->r < INFINITY && isfinite(factor.value + dsum)))
        return is_as_expected(s, i, actual) ? ANY : NONE;
    if (isnan(actual)) return NONE;

    range product = rounded_from(fabs(actual), fabs(actual), s->output, s->knobs[TRUNCATION] != 0);
    if (dsum != 0) {
        const double shift = signbit(actual) ? -dsum : dsum, error = 2 * s->u * fabs(dsum);
        product = (range){product.low - shift - error, product.high - shift + error};
    }
    if (!signbit(actual) != !signbit(factor.value)) product = (range){-product.high, -product.low};
    const double underflow = s->tiny * (2 + fabs(scale(s, i).value));
    product = (range){product.low - underflow, product.high + underflow};
    if (s->early && s->p->target == RMS_Y) return through_roundings(s, i, product);
    const double error = factor.error + ELEMENT_ROUNDINGS * s->u * fabs(factor.value) + s->tiny;
    const range r = divide(product, fabs(factor.value), error);
    return (range){r.low * s->lift, r.high * s->lift};
}

/* Most of the time goes here. With a copy of the span, the compiler knows that nothing changes it.
 */
INNER_LOOP static range read_all(span s, range *readings) {
    range seen = ANY;
    for (int64_t i = s.start; i < s.end && (readings || !is_empty(seen)); i++) {
        const range one = reading(&s, i);
        if (readings) readings[i] = one;
        seen = meet(seen, one);
    }
    return seen;
}

bool agrees(const span *s, int64_t *visited) {
    range seen = ANY;
    for (int64_t i = s->start; i < s->end && !is_empty(seen); i++, ++*visited)
        if (isfinite(s->row->of[s->p->target][i])) seen = meet(seen, reading(s, i));
    return !is_empty(seen);
}

int64_t stray_tail(const span *s, int64_t *visited) {
    range seen = ANY;
    int64_t head = s->start, strays = 0;
    for (; head < s->end && !is_empty(meet(seen, reading(s, head))); head++, ++*visited)
        seen = meet(seen, reading(s, head));
    if (head - s->start < 8 || head - s->start <= s->end - head) return 0;
    for (int64_t i = head; i < s->end; i++) strays += is_empty(meet(seen, reading(s, i)));
    return 4 * strays >= 3 * (s->end - head) ? s->end - head : 0;
}

double likeliest_r(const span *s) {
    double products = 0, squares = 0;
    for (int64_t i = s->start; i < s->written_end; i++) {
        const double factor = factor_at(s, i).value;
        products += factor * (s->row->of[s->p->target][i] - dsum_at(s, i));
        squares += factor * factor;
    }
    return products / squares * s->lift;
}

/* The drift takes time to measure, so that is done only where it decides. */
static bool is_within(const span *s, sighting *found, rms_dtype dtype, double u) {
    const double noise = noise_of(s, u);
    if (!is_empty(meet(found->seen, around(s->r, noise)))) return true;
    found->slack = noise + (double)(s->end - s->start) * u;
    if (dtype != s->arithmetic || !is_empty(meet(found->seen, around(s->r, found->slack))))
        found->slack = noise + drift_of(s, dtype);
    return !is_empty(meet(found->seen, around(s->r, found->slack)));
}

/* However a statistic was summed in 16 bits, it ends as a value of that dtype. */
static void sight_narrow(const span *s, sighting *found) {
    const rms_dtype dtype = dtype_in(s->knobs[NARROW_STATISTIC]);
    const stage at = stage_in(s->knobs[NARROW_STATISTIC]);
    const double value = rms_round((double)stage_from_r(s, at, middle(found->seen)), dtype);
    const double r = r_from_stage(s, at, value);
    const double gap = fabs(r_from_stage(s, at, value + gap_above(value, dtype)) - r);
    const range near = around(r, 8 * s->u);
    found->fits =
        r > 0 && !is_empty(meet(found->seen, near)) && is_within(s, found, dtype, unit_of(dtype));
    found->narrow_r = r;
    found->chance = least(1, (found->seen.high - found->seen.low + near.high - near.low) / gap);
}

sighting sight(const span *s, range *readings) {
    sighting found = {.seen = read_all(*s, readings), .chance = 1};
    const range seen = found.seen;
    if (is_empty(seen) || seen.low == INFINITY) return found;
    if (seen.low == 0 && seen.high == INFINITY) {
        found.fits = true;
    } else if (s->knobs[NARROW_STATISTIC] != 0 && seen.high < INFINITY) {
        sight_narrow(s, &found);
    } else {
        found.fits = is_within(s, &found, s->arithmetic, s->u);
        const double allowed = least(ELEMENT_ROUNDINGS * s->u * s->r, (seen.high - seen.low) / 2);
        const double nearest = most(seen.low + allowed, least(seen.high - allowed, s->r));
        found.deviation = nearest / s->r - 1;
        found.blur = ((seen.high - seen.low) / 2 - allowed) / s->r;
    }
    return found;
}
