/* The formula run backwards: from an engine's elements to the r that could have given them. */
#include "check/explain/formula/steps.h"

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

/* Undoes dx's additions, last first, which leaves the first term: r times something known. */
__attribute__((noinline)) static range through_additions(const span *s, int64_t i, double actual) {
    const inexact first = first_term(s, i), second = second_term(s, i);
    double lowest[2], highest[2];
    addends_of(s, i, second.value - second.error, lowest);
    addends_of(s, i, second.value + second.error, highest);
    range sum = {actual, actual};
    for (int k = LENGTH(lowest) - 1; k >= 0; k--) {
        if (lowest[k] == 0 && highest[k] == 0) continue;
        sum = unround_signed(sum, s->output);
        if (is_empty(sum)) return NONE;
        sum = (range){sum.low - highest[k], sum.high - lowest[k]};
    }
    range product = unround_signed(sum, s->output);
    if (signbit(first.value)) product = (range){-product.high, -product.low};
    return divide(product, fabs(first.value),
                  first.error + ELEMENT_ROUNDINGS * s->u * fabs(first.value) + s->tiny);
}

static inline range reading(const span *s, int64_t i) {
    const double actual = s->row->of[s->p->target][i], dsum = dsum_at(s, i);
    if (i >= s->written_end) return ANY;
    const inexact factor = factor_at(s, i);
    if (!(s->r > 0 && s->r < INFINITY && isfinite(factor.value + dsum)))
        return is_as_expected(s, i, actual) ? ANY : NONE;
    if (isnan(actual)) return NONE;
    if (s->dx_rounding != ROUNDED_ONCE && isfinite(actual)) return through_additions(s, i, actual);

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
