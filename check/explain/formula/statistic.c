/* One group of one row, computed as a theory has it: the statistic, and from that each output. */
#include "check/explain/formula/steps.h"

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
              .dx_rounding = p->target == RMS_DX ? (dx_rounding)knobs[DX_ROUNDING] : ROUNDED_ONCE,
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

double r_from_stage(const span *s, stage at, long double value) {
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
    double along = 0, size = 0, error = 0, mean = 0, size_of_g = 0, error_of_g = 0;
    for (int64_t i = s->start; i < s->end; i++) {
        const inexact g = g_at(s, i), product = times(g, xhat_at(s, i));
        along += product.value, size += fabs(product.value), error += product.error;
        mean += g.value, size_of_g += fabs(g.value), error_of_g += g.error;
    }
    if (s->knobs[GRADIENT] == MEAN_TERM || s->knobs[MEAN] == CENTRED) {
        s->mean_g = mean / n;
        s->mean_g_error = error_of_mean(s, mean / n, size_of_g / n) + error_of_g / n;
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

static double stored(const span *s, double value, rms_dtype dtype, truncation needed) {
    return s->knobs[TRUNCATION] >= needed ? truncate_to(value, dtype) : round_to(value, dtype);
}

/* The output with every rounding that the theory has. */
static double recomputed_at(const span *s, int64_t i) {
    if (s->dx_rounding != ROUNDED_ONCE) {
        double addends[2], dx = round_to(first_term(s, i).value * s->r, s->output);
        addends_of(s, i, second_term(s, i).value, addends);
        for (int k = 0; k < LENGTH(addends); k++) dx = round_to(dx + addends[k], s->output);
        return dx;
    }
    if (s->p->target != RMS_Y || !s->early)
        return stored(s, expected_at(s, i), s->output, TRUNCATED_OUTPUT);
    double y = stored(s, xhat_at(s, i).value, s->early, TRUNCATED_THROUGHOUT) * scale(s, i).value;
    if (s->after) y = stored(s, y, s->second, TRUNCATED_THROUGHOUT) * activation(s, i).value;
    return stored(s, y, s->output, TRUNCATED_OUTPUT);
}

INNER_LOOP int64_t count_mismatches(span s, double r) {
    int64_t count = 0;
    s.r = r;
    for (int64_t i = s.start; i < s.written_end; i++) {
        const double actual = s.row->of[s.p->target][i];
        count += isfinite(actual) && actual != recomputed_at(&s, i);
    }
    return count;
}

INNER_LOOP void measure_closeness(span s, double r, closeness *c) {
    closeness own = *c; /* which the compiler can keep in registers */
    s.r = r;
    for (int64_t i = s.start; i < s.written_end; i++)
        add_to_closeness(&own, s.row->of[s.p->target][i], expected_at(&s, i));
    *c = own;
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
    const rms_dtype dtype = dtype_of_terms(s);
    if (!dtype) return term.value;
    /* Autograd rounds x̂, the product, and behind a gate also dy. `incoming` has two of those. */
    const int roundings = (s->early ? 0 : 2) + s->after;
    *error += roundings * unit_of(dtype) * fabs(term.value) +
              gap_above(0, dtype) * (1 + fabs(incoming(s, column).value));
    return term.value;
}

rms_dtype dtype_of_terms(const span *s) {
    if (s->early) return s->early;
    return s->knobs[GRADIENT] == ROUNDED_PRODUCT ? (rms_dtype)s->knobs[INPUT_DTYPE]
                                                 : RMS_DTYPE_NONE;
}

void add_rounded_terms(const span *s, int64_t column, double r_error, double sums[ROUNDED_SUMS]) {
    const rms_dtype dtype = dtype_of_terms(s);
    const double dy = round_to(incoming(s, column).value, s->after ? s->second : RMS_DTYPE_NONE);
    const double xhat = xhat_at(s, column).value;
    for (int k = 0; k < ROUNDED_SUMS; k += 2) {
        const double term = dy * round_to(xhat * (k ? 1 + r_error : 1 - r_error), dtype);
        sums[k] += term;
        sums[k + 1] += round_to(term, dtype);
    }
}
