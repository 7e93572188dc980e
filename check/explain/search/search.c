/* Tries every theory that turns no knob, then one, then two, and keeps those that fit. */
#include "check/explain/formula/rounding.h"

enum {
    MOST_TURNS = 6,
    ELEMENTS_FOR_A_TURN = 32, /* with fewer, some combination fits by accident */
    MOST_CANDIDATES = 128,
    /* A theory costs this for each knob, and 1 for each digit that was fitted. */
    KNOB_COST = 10,
    SOUND_KNOB_COST = 1, /* of DX_ROUNDING, so that a right engine never gets a fault instead */
    RIVAL_MARGIN = 3,
    /* The search stops after it has visited so many elements, which take about a second. */
    LEAST_BUDGET = 1 << 23,
    MOST_BUDGET = 1 << 26,
    OVERHEAD = 32 /* of one span, in elements */
};

/* A fitted knob comes after those that its fit depends on. */
static const int order[] = {OUTPUT_DTYPE, INPUT_DTYPE, SUM_DTYPE, WEIGHT_DTYPE, RMS_GROUPS,
                            RMS_GATE_ORDER, RMS_GATE_ACTIVATION, MEAN, GRADIENT, DX_ROUNDING,
                            RMS_WEIGHT_OFFSET, SCALE_DTYPE, RMS_EARLY_ROUNDING, TRUNCATION,
                            UNWRITTEN_TAIL,
                            /* From here on, they change only the statistic. */
                            UNROUNDED_SUM, SQUARES_DTYPE, OVERFLOWS, EPS_OUTSIDE, ONE_FEWER,
                            UNSUMMED_TAIL, RMS_EPS, FACTOR, NARROW_STATISTIC};
_Static_assert(LENGTH(order) == KNOBS - 2, "all but the axis and accumulate are searched");

typedef struct candidate {
    theory t;
    uint32_t turned; /* a bit for each knob */
    int cost;
    int digits;    /* that were fitted to the rows' statistics */
    double chance; /* that it would fit if it were false, where that is not negligible */
    double deviations[MOST_POINTS];
    double scatter, blur; /* the mean squares of those, and of what rounding hides */
    double witnesses;     /* how many spans share in the scatter: a few large ones count as few */
    double u;
} candidate;

typedef struct searcher {
    const problem *p;
    const sample *sample;
    int64_t visited, budget;
    int count;
    candidate candidates[MOST_CANDIDATES];
    proposals proposed[MOST_TURNS + 1];
} searcher;

/* The share of a 16-bit result's elements for which a cause may give another value. */
#define MOST_MISMATCHES 0.05

static bool is_subset(uint32_t part, uint32_t whole) { return (part & ~whole) == 0; }

/* A fit says only that each element is within the range that a theory allows, and some theories
 * allow two values. So a cause must also give a 16-bit result's very values, but for near ties.
 * With an early rounding, a gradient has roundings that no theory spells out. */
static bool must_give_the_bits(const candidate *c, const span *s) {
    return !is_subset(c->turned, 1U << DX_ROUNDING) && rms_dtype_size(s->output) == 2 &&
           (s->p->target == RMS_Y || !s->early);
}

static bool try_theory(const problem *p, const sample *all, candidate *c, int64_t *visited) {
    double chance = 1, squares = 0, fourths = 0, blurs = 0, r[MOST_POINTS] = {0};
    double narrow_r[MOST_POINTS] = {0};
    int distinct = 0, narrow_values = 0;
    int64_t recomputed = 0, mismatches = 0;
    range statistics = NONE;
    span s = {0};
    for (int i = 0; i < all->count; i++) {
        c->deviations[i] = 0;
        if (!span_of_point(p, &c->t, all, i, &s)) continue;
        settle(&s);
        const sighting seen = sight(&s, NULL);
        *visited += (s.is_linear ? 2 : 4) * (s.end - s.start) + OVERHEAD;
        if (!seen.fits) return false;
        if (must_give_the_bits(c, &s)) {
            const double own_r = seen.narrow_r > 0 ? seen.narrow_r : s.r * (1 + seen.deviation);
            mismatches += count_mismatches(s, own_r);
            recomputed += s.end - s.start;
        }
        /* Equal rows repeat one rounding error. */
        bool is_new = seen.seen.low > 0 && seen.seen.high < INFINITY;
        for (int k = 0; k < i; k++) is_new &= fabs(r[k] - s.r) > 4 * s.u * s.r;
        if (!is_new) continue;
        r[i] = s.r;
        distinct++;
        c->deviations[i] = seen.deviation;
        squares += pow(seen.deviation, 2);
        blurs += pow(seen.blur, 2);
        fourths += pow(seen.deviation, 4);
        narrow_r[i] = seen.narrow_r;
        for (int k = 0; k < i; k++) is_new &= narrow_r[k] != seen.narrow_r;
        if (is_new && seen.narrow_r > 0) chance *= seen.chance, narrow_values++;
        statistics = (range){least(statistics.low, s.r), most(statistics.high, s.r)};
    }
    if ((double)mismatches > MOST_MISMATCHES * (double)recomputed) return false;
    /* One value for rows that differ is no statistic at all. */
    const double step = 2 * unit_of(dtype_in(c->t.of[NARROW_STATISTIC]));
    if (narrow_values == 1 && statistics.high > statistics.low * (1 + 2 * step)) return false;
    c->u = s.u;
    c->blur = blurs / most(distinct, 1);
    c->scatter = squares / most(distinct, 1);
    c->witnesses = least(distinct, 2 * squares * squares / fourths);
    c->chance = c->t.of[NARROW_STATISTIC] != 0 && chance > 1e-6 ? chance : 0;
    /* Zeros and NaNs alone support nothing but a sum that left its range. */
    return distinct > 0 || is_subset(c->turned, 1U << OVERFLOWS | 1U << SQUARES_DTYPE);
}

/* Whether a sound order of summation could move the rows the way that `other` does, half as far. */
static bool summation_mimics(const problem *p, const sample *all, const candidate *c,
                             const candidate *other) {
    double shifts = 0, reach = 0;
    for (int i = 0; i < all->count; i++) {
        span s;
        const double shift = c->deviations[i] - other->deviations[i];
        if (shift == 0 || !span_of_point(p, &c->t, all, i, &s)) continue;
        settle(&s);
        const range bias = bias_of(&s);
        shifts += shift * shift;
        reach += shift * (shift > 0 ? bias.high : bias.low);
    }
    return reach > shifts / 2;
}

/* A fault can be smaller than what a sound sum may do to one row, and still show in many. So a
 * theory that fits is refuted by one that leaves far less scatter: a likelihood ratio of e^10. A
 * sound root may lean one way by two roundings, which the stated theory is always granted. */
static bool is_far_less(double scatter, double u, const candidate *c) {
    const double lean = c->turned ? 1 : 2;
    const double more = c->scatter + pow(lean * c->u, 2), less = scatter + pow(lean * u, 2);
    return more > 3 * less && (c->witnesses - 1) * log((more + c->blur) / (less + c->blur)) > 20;
}

static bool refutes(const problem *p, const sample *all, const candidate *other,
                    const candidate *c) {
    return other->chance == 0 && is_far_less(other->scatter, other->u, c) &&
           !summation_mimics(p, all, c, other);
}

static void consider(searcher *s, candidate *c) {
    if (s->count == MOST_CANDIDATES || !try_theory(s->p, s->sample, c, &s->visited)) return;
    for (const candidate *old = s->candidates; old < s->candidates + s->count; old++) {
        if (is_subset(old->turned, c->turned) && old->cost <= c->cost && old->chance <= c->chance &&
            old->scatter <= 1.1 * c->scatter + c->u * c->u / 4)
            return;
    }
    s->candidates[s->count++] = *c;
}

/* No statistic can mend a row whose elements disagree on it. */
static bool elements_agree(searcher *s, const theory *t) {
    for (int i = 0; i < s->sample->count; i++) {
        span one;
        if (!span_of_point(s->p, t, s->sample, i, &one)) continue;
        s->visited += OVERHEAD + (t->of[MEAN] != 0 ? one.end - one.start : 0);
        if (!one.is_linear) return true;
        if (!agrees(&one, &s->visited)) return false;
    }
    return true;
}

/* Turns exactly `turns` more knobs, from place `first` of the order on. */
static void turn(searcher *s, candidate *c, int first, int turns) {
    for (int place = first; place < LENGTH(order) && s->visited < s->budget; place++) {
        const int knob = order[place];
        if (knob == UNROUNDED_SUM && !elements_agree(s, &c->t)) return;
        if (turns == 0) continue;
        proposals *values = &s->proposed[turns];
        propose(s->p, s->sample, &c->t, knob, values);
        s->visited += values->visited;
        for (int i = 0; i < values->count; i++) {
            const int cost = knob == DX_ROUNDING ? SOUND_KNOB_COST : KNOB_COST;
            candidate next = {c->t, c->turned | 1U << knob,
                              .cost = c->cost + cost + values->list[i].digits};
            next.digits = c->digits + (knob == RMS_WEIGHT_OFFSET ? 0 : values->list[i].digits);
            next.t.of[knob] = values->list[i].value;
            turn(s, &next, place + 1, turns - 1);
        }
    }
    if (turns == 0 && s->visited < s->budget) consider(s, c);
}

static bool stands(const searcher *s, const candidate *c) {
    for (int i = 0; i < s->count; i++)
        if (refutes(s->p, s->sample, &s->candidates[i], c)) return false;
    return true;
}

static int price_of(const candidate *c) { return c->cost + (c->chance > 0 ? KNOB_COST : 0); }

/* If all rows have about one size, any error of scale can be matched by some eps, or by some length
 * of a dropped tail. So a fitted number counts as a cause only if a plain factor does not fit, or
 * needs many more digits to do so. */
static bool fits_by_chance(const searcher *s, const candidate *c) {
    if (c->digits == 0 || c->t.of[FACTOR] != 0) return false;
    for (const candidate *other = s->candidates; other < s->candidates + s->count; other++) {
        const double factor = other->t.of[FACTOR];
        if (factor == 0 || factor == 1) continue;
        /* The digits that only say that it is near 1 do not count. */
        const int idle_digits = (int)most(0, -floor(log10(fabs(factor - 1))) - (factor < 1));
        if (other->cost - idle_digits < c->cost + RIVAL_MARGIN && stands(s, other)) return true;
    }
    return false;
}

static const candidate *simplest(const searcher *s) {
    const candidate *best = NULL;
    for (const candidate *c = s->candidates; c < s->candidates + s->count; c++) {
        const int saving = best ? price_of(best) - price_of(c) : 1;
        const bool is_better = saving > 0 || (saving == 0 && c->scatter < best->scatter);
        if (is_better && c->chance < 0.01 && stands(s, c) && !fits_by_chance(s, c)) best = c;
    }
    return best;
}

static void list_rivals(const searcher *s, const candidate *best, shortlist *found) {
    uint32_t listed[MOST_RIVALS] = {best->turned};
    found->is_tentative = best->chance > 0;
    found->theories[found->count++] = best->t;
    for (int cost = 0; cost <= price_of(best) + RIVAL_MARGIN; cost++) {
        for (const candidate *c = s->candidates; c < s->candidates + s->count; c++) {
            bool is_new = c->cost == cost && found->count < MOST_RIVALS;
            for (int i = 0; i < found->count; i++) is_new &= !is_subset(listed[i], c->turned);
            if (!is_new || !stands(s, c)) continue;
            listed[found->count] = c->turned;
            found->theories[found->count++] = c->t;
        }
    }
}

static bool may_be_matched(const candidate *best, int turns) {
    return turns * KNOB_COST <= price_of(best) + RIVAL_MARGIN ||
           (turns <= __builtin_popcount(best->turned) + 1 && is_far_less(0, best->u, best));
}

rms_status search(const problem *p, const sample *all, shortlist *found) {
    searcher *s = rms_allocate(1, sizeof *s);
    if (!s) return RMS_ERROR_MEMORY;
    s->p = p;
    s->sample = all;
    s->budget =
        (int64_t)least(MOST_BUDGET, LEAST_BUDGET + 512 * (double)(all->row_count * p->width));
    const double deepest =
        least(MOST_TURNS, 1 + (double)(p->rows * p->width) / ELEMENTS_FOR_A_TURN);
    const candidate *best = NULL;
    for (int turns = 0; turns <= deepest && (!best || may_be_matched(best, turns)); turns++) {
        turn(s, &(candidate){.t = p->stated}, 0, turns);
        best = simplest(s);
    }
    found->count = 0;
    if (best) list_rivals(s, best, found);
    rms_free(s);
    return RMS_OK;
}

bool cannot_tell(const problem *p, const sample *s, const theory *t, const theory *other) {
    candidate first = {.t = *t}, second = {.t = *other};
    int64_t visited = 0;
    return try_theory(p, s, &first, &visited) && try_theory(p, s, &second, &visited) &&
           !refutes(p, s, &first, &second);
}
