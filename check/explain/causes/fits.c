/* The values that a knob might have. Most are few enough to list, and the rest are fitted. Nothing
 * here decides: search.c recomputes the sample with each. */
#include "check/explain/formula/rounding.h"

enum { MOST_DIGITS = 9, NARROWEST_GROUP = 2, FITTED_ELEMENTS = 8192 };

static const rms_dtype narrow_dtypes[] = {RMS_BF16, RMS_F16};

typedef struct request {
    const problem *p;
    const sample *sample;
    const theory *t;
    int knob;
    proposals *into;
} request;

static void offer(const request *q, double value, int digits) {
    proposals *all = q->into;
    for (int i = 0; i < all->count; i++)
        if (all->list[i].value == value) return;
    if (isfinite(value) && value != q->t->of[q->knob] && all->count < MOST_PROPOSALS)
        all->list[all->count++] = (struct proposal){value, digits};
}

/* People choose short numbers, so the shortest that fits is the likeliest. */
static void offer_roundings(const request *q, double value) {
    if (!isnormal(value)) return;
    const int magnitude = (int)floor(log10(fabs(value)));
    const int longest = q->t->of[OUTPUT_DTYPE] == RMS_F64 ? DBL_DIG : MOST_DIGITS;
    for (int digits = 0; digits <= longest; digits++) {
        const int place = digits ? magnitude + 1 - digits : (int)round(log10(fabs(value)));
        const double whole = digits ? round(value / pow(10, place)) : copysign(1, value);
        offer(q, place < 0 ? whole / pow(10, -place) : whole * pow(10, place), digits);
    }
}

static bool next_span(const request *q, const theory *t, int *point, span *s) {
    while (*point < q->sample->count) {
        if (!span_of_point(q->p, t, q->sample, (*point)++, s)) continue;
        settle(s);
        q->into->visited += 2 * (s->end - s->start);
        if (s->r > 0 && s->r < INFINITY) return true;
    }
    return false;
}

/* The columns' scales: y is r·v·weight + r·v·offset. Least squares gives the ratio of the two
 * parts whatever r is, unless the weight is constant. Then it takes the formula's r. */
static void fit_offset(const request *q) {
    theory plain = *q->t;
    plain.of[RMS_WEIGHT_OFFSET] = plain.of[RMS_EARLY_ROUNDING] = 0;
    theory unit = plain;
    unit.of[RMS_WEIGHT_OFFSET] = 1;
    double free_sums[2] = {0}, fixed_sums[2] = {0};
    span s, t;
    for (int point = 0;
         q->into->visited < 4L * FITTED_ELEMENTS && next_span(q, &plain, &point, &s);) {
        t = span_at(q->p, &unit, s.row, s.start);
        settle(&t);
        double aa = 0, ab = 0, bb = 0, ay = 0, by = 0;
        for (int64_t i = s.start; i < s.end; i++) {
            const double a = expected_at(&s, i), b = expected_at(&t, i) - a;
            const double y = s.row->of[q->p->target][i];
            /* Errors are relative, so an outlier must not count for more. */
            const double weight = b != 0 ? 1 / (a * a + b * b + y * y) : 0;
            aa += weight * a * a, ab += weight * a * b, bb += weight * b * b;
            ay += weight * a * y, by += weight * b * y;
        }
        if (!isfinite(ay + by)) continue;
        free_sums[0] += aa * by - ab * ay, free_sums[1] += bb * ay - ab * by;
        fixed_sums[0] += by - ab, fixed_sums[1] += bb;
    }
    offer(q, 0, 0);
    /* A tiny or a huge offset is nobody's convention, and would pass for a wrong statistic. */
    const double fitted[] = {free_sums[0] / free_sums[1], fixed_sums[0] / fixed_sums[1]};
    for (int i = 0; i < LENGTH(fitted); i++)
        if (fabs(fitted[i]) > 0.005 && fabs(fitted[i]) < 100) offer_roundings(q, fitted[i]);
}

static double implied(const span *s, int knob, double r) {
    if (knob == FACTOR) return r / s->r * (s->knobs[FACTOR] != 0 ? s->knobs[FACTOR] : 1);
    const long double mean_square = s->squares / s->count;
    if (s->knobs[EPS_OUTSIDE] != 0) return (double)(1 / r - sqrtl(mean_square));
    return (double)(stage_from_r(s, RADICAND, r) - mean_square);
}

static range implied_by(const span *s, int knob, range r, double noise) {
    const double one = implied(s, knob, r.low * (1 - noise));
    const double other = implied(s, knob, r.high * (1 + noise));
    return (range){least(one, other), most(one, other)};
}

/* The rows' scales: each implies a range for eps or for a common factor, and the sharper ranges
 * count for more. NaN if there is no such value. */
static double estimate(const request *q, const theory *t, bool is_rough) {
    long double sum = 0, weights = 0;
    range possible = {-INFINITY, INFINITY};
    span s;
    for (int point = 0; next_span(q, t, &point, &s);) {
        range seen = sight(&s, NULL).seen;
        const bool agreed = !is_empty(seen);
        if (!agreed && !is_rough) return NAN;
        if (!agreed) seen = around(likeliest_r(&s), unit_of(s.output));
        if (!(seen.low > 0 && seen.high < INFINITY)) continue;
        const range values = implied_by(&s, q->knob, seen, noise_of(&s, s.u));
        const long double width = values.high - values.low;
        sum += implied(&s, q->knob, middle(seen)) / (width * width);
        weights += 1 / (width * width);
        const double drift = noise_of(&s, s.u) + (double)(s.end - s.start) * s.u;
        if (agreed)
            possible = meet(possible, implied_by(&s, q->knob, seen, s.is_linear ? drift : 0.5));
        if (is_empty(possible)) return NAN;
    }
    /* Where rounding hides much, the mean may be a value that some row rules out. */
    const double mean = (double)(sum / weights);
    return mean < possible.low || mean > possible.high ? middle(possible) : mean;
}

static void fit_statistic(const request *q) {
    theory t = *q->t;
    /* dx holds r three times, so an estimate from a wrong r is only a better one. */
    const int rounds = rms_roles[q->p->target].field.in_args[RMS_BACKWARD] ? 4 : 1;
    for (int i = 0; i < rounds && !isnan(t.of[q->knob]); i++) {
        const double value = estimate(q, &t, i < rounds - 1);
        t.of[q->knob] = value < 0 ? 0 : value;
    }
    if (q->knob == RMS_EPS) offer(q, 0, 0), offer(q, 0x1p-23, 0); /* PyTorch's default */
    offer_roundings(q, t.of[q->knob]);
}

/* The first tail whose loss gives every row's r. `sign` is that of UNSUMMED_TAIL. */
static void fit_tail(const request *q, int sign) {
    const int64_t n = q->p->width / (int64_t)most(q->t->of[RMS_GROUPS], 1);
    int64_t tail = 1;
    span s;
    for (int point = 0; tail < n && q->into->visited < 64L * FITTED_ELEMENTS + 256 * n &&
                        next_span(q, q->t, &point, &s);) {
        const range seen = sight(&s, NULL).seen;
        if (is_empty(seen)) return;
        const double noise = noise_of(&s, s.u);
        const long double low = stage_from_r(&s, MEAN_SQUARE, seen.high * (1 + noise));
        const long double high = stage_from_r(&s, MEAN_SQUARE, seen.low * (1 - noise));
        long double kept = s.squares;
        int64_t next = 1;
        for (; next < n; next++) {
            kept -= q->p->squares[s.end - next];
            const double count = s.count - (sign < 0 ? (double)next : 0);
            if (next >= tail && kept >= low * count && kept <= high * count) break;
        }
        if (next > tail) point = 0;
        tail = next;
    }
    if (tail < n) offer(q, (double)(sign * tail), tail > 16 ? 1 + (int)log10((double)tail) : 1);
}

static void find_unwritten_tail(const request *q) {
    /* Merged groups have a tail too, and to excuse it would hide what is wrong there. */
    if (q->t->of[RMS_GROUPS] != q->p->stated.of[RMS_GROUPS]) return;
    int64_t tail = 0, strays = 0;
    span s;
    for (int point = 0; point < q->sample->count && strays < 64; point++) {
        if (!span_of_point(q->p, q->t, q->sample, point, &s)) continue;
        const int64_t own = s.is_linear ? stray_tail(&s, &q->into->visited) : 0;
        if (own == 0) return;
        tail = own > tail ? own : tail;
        strays += own;
    }
    if (strays > 1) offer(q, (double)tail, 0);
}

static bool uses(const theory *t, rms_dtype dtype) {
    return t->of[INPUT_DTYPE] == dtype || t->of[OUTPUT_DTYPE] == dtype;
}

static bool is_wide(double dtype) { return rms_dtype_size((rms_dtype)dtype) > 2; }

static void propose_option(const request *q) {
    const rms_option_info *option = &rms_options[q->knob];
    const bool lacks_operand = option->needs == RMS_WEIGHT
                                   ? q->t->of[WEIGHT_DTYPE] == 0
                                   : option->needs && !q->p->call.tensors[option->needs];
    if (lacks_operand || !option->field.in_args[q->p->target == RMS_Y ? RMS_FORWARD : RMS_BACKWARD])
        return;
    switch (option->type) {
    case RMS_AS_NUMBER: (q->knob == RMS_EPS ? fit_statistic : fit_offset)(q); break;
    case RMS_AS_CHOICE:
        for (int i = 0; option->choices[i]; i++) offer(q, i, 0);
        break;
    case RMS_AS_DTYPE:
        offer(q, RMS_DTYPE_NONE, 0);
        for (int i = 0; i < LENGTH(narrow_dtypes); i++) offer(q, narrow_dtypes[i], 0);
        break;
    case RMS_AS_COUNT:
        offer(q, 0, 0);
        for (int64_t i = 2; i <= 1024 && i * NARROWEST_GROUP <= q->p->width; i++)
            if (q->p->width % i == 0) offer(q, (double)i, 0);
        break;
    case RMS_AS_AXIS:
    case RMS_AS_BOOL: break;
    }
}

/* For the knobs that name a dtype of 16 bits. */
static void propose_narrow(const request *q, rms_dtype dtype) {
    const double *of = q->t->of;
    bool offers = false;
    switch (q->knob) {
    case INPUT_DTYPE: offers = is_wide(of[INPUT_DTYPE]); break;
    case SUM_DTYPE:
    case WEIGHT_DTYPE: offers = is_wide(of[q->knob]); break;
    case OUTPUT_DTYPE:
        offers =
            is_wide(of[OUTPUT_DTYPE]) && sample_holds_only(q->p, q->sample, q->p->target, dtype);
        break;
    case SCALE_DTYPE: offers = of[RMS_WEIGHT_OFFSET] != 0 && of[WEIGHT_DTYPE] == dtype; break;
    case SQUARES_DTYPE: offers = uses(q->t, dtype); break;
    case NARROW_STATISTIC:
        for (stage s = RECIPROCAL; s <= SUM_OF_SQUARES; s++) offer(q, at_stage(dtype, s), 0);
        break;
    default: break;
    }
    if (offers) offer(q, dtype, 0);
}

static void offer_up_to(const request *q, bool applies, int last) {
    for (int value = 1; applies && value <= last; value++) offer(q, value, 0);
}

static void propose_dx_rounding(const request *q) {
    const rms_tensor *const *tensors = q->p->call.tensors;
    if (q->p->target != RMS_DX || is_wide(q->t->of[OUTPUT_DTYPE])) return;
    if (tensors[RMS_DSUM]) offer(q, ROUNDED_BEFORE_DSUM, 0);
    /* Behind a gate, the two terms are not dx's own. */
    if (tensors[RMS_GATE] && q->t->of[RMS_GATE_ORDER] == RMS_GATE_BEFORE) return;
    offer(q, ROUNDED_TERMS, 0);
    if (!tensors[RMS_DSUM]) return;
    offer(q, DSUM_ONTO_FIRST, 0);
    offer(q, DSUM_ONTO_SECOND, 0);
}

void propose(const problem *p, const sample *s, const theory *t, int knob, proposals *into) {
    const request q = {p, s, t, knob, into};
    const double *of = t->of;
    into->count = 0;
    into->visited = 0;
    if (p->target == RMS_SUM && knob != INPUT_DTYPE && knob != OUTPUT_DTYPE && knob != TRUNCATION)
        return;
    /* A second free number would fit anything on a few rows. */
    const bool is_fitted = of[UNSUMMED_TAIL] != 0 || of[RMS_EPS] != p->stated.of[RMS_EPS];
    if (p->target != RMS_Y && knob == UNSUMMED_TAIL) return;
    if (is_fitted && (knob == RMS_EPS || knob == FACTOR)) return;
    if (knob == NARROW_STATISTIC && (is_fitted || of[FACTOR] != 0 || p->target != RMS_Y)) return;
    if (knob < RMS_OPTIONS) propose_option(&q);
    for (int i = 0; i < LENGTH(narrow_dtypes); i++) propose_narrow(&q, narrow_dtypes[i]);

    const bool narrow_sum = of[SUM_DTYPE] != 0 && !is_wide(of[SUM_DTYPE]);
    const rms_dtype arithmetic = of[OUTPUT_DTYPE] == RMS_F64 ? RMS_F64 : RMS_F32;
    switch (knob) {
    case SUM_DTYPE: offer(&q, narrow_sum ? RMS_F32 : of[knob], 0); break;
    case WEIGHT_DTYPE: offer(&q, RMS_DTYPE_NONE, 0); break;
    case OUTPUT_DTYPE:
        if (of[knob] == RMS_F64 && sample_holds_only(p, s, p->target, RMS_F32))
            offer(&q, RMS_F32, 0);
        break;
    case DX_ROUNDING: propose_dx_rounding(&q); break;
    case MEAN: offer_up_to(&q, true, p->target == RMS_Y ? CENTRED_STATISTIC : CENTRED); break;
    case TRUNCATION:
        offer_up_to(&q, !is_wide(of[OUTPUT_DTYPE]) && of[DX_ROUNDING] == ROUNDED_ONCE,
                    of[RMS_EARLY_ROUNDING] != 0 ? TRUNCATED_THROUGHOUT : TRUNCATED_OUTPUT);
        break;
    case UNWRITTEN_TAIL: find_unwritten_tail(&q); break;
    case GRADIENT:
        offer_up_to(&q, p->target != RMS_Y,
                    is_wide(of[INPUT_DTYPE]) || of[RMS_EARLY_ROUNDING] != 0 ? CONSTANT_ROOT
                                                                            : ROUNDED_PRODUCT);
        break;
    case UNROUNDED_SUM: offer_up_to(&q, narrow_sum, 1); break;
    case SQUARES_DTYPE: offer(&q, arithmetic, 0); break;
    case OVERFLOWS:
        for (stage at = SUM_OF_SQUARES; at <= SQUARE; at++) {
            offer(&q, at_stage(arithmetic, at), 0);
            if (uses(t, RMS_F16)) offer(&q, at_stage(RMS_F16, at), 0);
        }
        break;
    case EPS_OUTSIDE:
    case ONE_FEWER: offer_up_to(&q, true, 1); break;
    case UNSUMMED_TAIL: fit_tail(&q, 1), fit_tail(&q, -1); break;
    case FACTOR: fit_statistic(&q); break;
    default: break;
    }
}
