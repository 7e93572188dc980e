/* Every output is a row's reciprocal root r times something that is known. So each element says
 * which r could have given it, and in a right row they agree: with each other, which tests the
 * steps after the statistic, and with the formula, which tests the statistic.
 *
 * A `theory` is one way to compute RMSNorm, right or wrong. span.c computes a row with a theory,
 * sight.c holds the engine's row to that, search.c finds the simplest theories that fit a sample of
 * rows, survey.c verifies one on all rows, words.c says what was found, and advice.c what could not
 * be. */
#ifndef CHECK_EXPLAIN_H
#define CHECK_EXPLAIN_H

#include <math.h>
#include <rmsnorm/explain.h>
#include <rmsnorm/runtime.h>
#include <rmsnorm/scalar.h>

#include "check/compare/bits.h"
#include "check/compare/closeness.h"
#include "check/compare/column_sum.h"
#include "check/compare/distance.h"
#include "check/compare/element_name.h"
#include "check/compare/error_map.h"
#include "check/compare/hash.h"
#include "check/compare/reader.h"
#include "check/length.h"
#include "common/call.h"
#include "common/private_api.h"
#include "common/shapes.h"
#include "common/structs.h"

/* A theory's knobs are the options of args.h, and then these. A fault is off at 0. */
enum {
    INPUT_DTYPE = RMS_OPTIONS,
    SUM_DTYPE,
    WEIGHT_DTYPE, /* RMS_DTYPE_NONE for no weight */
    OUTPUT_DTYPE,
    DX_ROUNDING, /* a dx_rounding. Each is sound, so this knob is never part of a cause */
    FIRST_FAULT,
    MEAN = FIRST_FAULT, /* a centring */
    SCALE_DTYPE,        /* of weight + offset */
    TRUNCATION,         /* a truncation */
    UNWRITTEN_TAIL,     /* so many columns */
    GRADIENT,           /* a gradient_fault */
    UNROUNDED_SUM,      /* only the statistic takes x + residual before it is rounded */
    SQUARES_DTYPE,
    OVERFLOWS, /* a dtype, and a stage */
    EPS_OUTSIDE,
    ONE_FEWER,
    UNSUMMED_TAIL, /* so many columns; negative if the mean is over the others only */
    FACTOR, /* is no cause. It keeps an unknown change of scale from passing for a known one */
    NARROW_STATISTIC, /* a dtype, and a stage */
    KNOBS
};

/* Autograd makes dx of parts: the gradient through x̂'s numerator, the one through its root, and
 * dsum. Where x has 16 bits, it may round each part and each sum of them to that dtype. */
typedef enum dx_rounding {
    ROUNDED_ONCE,
    ROUNDED_BEFORE_DSUM, /* the two terms together */
    ROUNDED_TERMS,       /* each alone, and dsum is added last */
    DSUM_ONTO_FIRST,     /* each alone, and dsum is added to one of them */
    DSUM_ONTO_SECOND
} dx_rounding;
typedef enum centring { CENTRED = 1, CENTRED_STATISTIC } centring;
typedef enum truncation { TRUNCATED_OUTPUT = 1, TRUNCATED_THROUGHOUT } truncation;
typedef enum gradient_fault { MEAN_TERM = 1, CONSTANT_ROOT, ROUNDED_PRODUCT } gradient_fault;
typedef enum stage { RECIPROCAL, ROOT, RADICAND, MEAN_SQUARE, SUM_OF_SQUARES, SQUARE } stage;

static inline double at_stage(rms_dtype dtype, stage s) { return dtype | s << 16; }
static inline rms_dtype dtype_in(double knob) { return (rms_dtype)((int)knob & 0xffff); }
static inline stage stage_in(double knob) { return (stage)((int)knob >> 16); }

typedef struct theory {
    double of[KNOBS];
    bool is_eps_rough; /* it was fitted, and the rows allow other values too */
} theory;

/* Empty unless low <= high. */
typedef struct range {
    double low, high;
} range;

static inline double least(double a, double b) { return b < a ? b : a; }
static inline double most(double a, double b) { return b > a ? b : a; }
static inline bool is_empty(range r) { return !(r.low <= r.high); }
static inline double middle(range r) { return r.low / 2 + r.high / 2; }
static inline range meet(range a, range b) {
    return (range){most(a.low, b.low), least(a.high, b.high)};
}
static inline range around(double value, double relative) {
    return (range){value * (1 - relative), value * (1 + relative)};
}
#define ANY ((range){0, INFINITY})
#define NONE ((range){INFINITY, 0})

/* The rows of an operand that were read last, in its own dtype. */
typedef struct block {
    void *values;
    int64_t first, count; /* in elements */
} block;

/* One output of a call. */
typedef struct problem {
    rms_args call; /* resolved, with the results among its tensors */
    tensor_source from;
    rms_role target;
    int64_t rows, width;
    theory stated;
    double *weight, *squares; /* [width]; the second is scratch */
    block *blocks;            /* by role */
} problem;

/* --- rows.c --- */

typedef struct row {
    int64_t index;
    double *of[RMS_ROLES], *sigmoid; /* [width]; NULL for what the target does not need */
} row;

/* Reads into a row that is zeroed or was read before. Free it in any event. */
rms_status read_row(const problem *p, int64_t index, row *into);
void free_row(row *r);
/* All of an operand with a value for each column. */
rms_status read_columns(const problem *p, rms_role r, double **values);
bool holds_only(const double *values, int64_t count, rms_dtype dtype);

/* --- span.c and sight.c --- */

/* One group of one row, as a theory has it. */
typedef struct span {
    const problem *p;
    const double *knobs;
    const row *row;
    int64_t start, end, written_end;
    rms_dtype input, sum, weight, scale, early, second, output; /* none where nothing changes */
    rms_dtype arithmetic;                                       /* f32 or f64 */
    dx_rounding dx_rounding;
    bool before, after, is_linear; /* the last: no other step of the output depends on r */
    double u, tiny;                /* the relative and the absolute error of one operation */
    double mean, mean_error;
    /* These come from settle. */
    long double squares;
    double count, r, input_error;
    double lift; /* a power of two near r, which keeps products of f64 values in range */
    bool overflows;
    double along, along_error, mean_g, mean_g_error;
} span;

/* What a span's elements say together. */
typedef struct sighting {
    bool fits;
    range seen;              /* the r that they agree on */
    double deviation;        /* of that from the formula's, relative, beyond what rounding hides */
    double blur;             /* what rounding hides */
    double slack;            /* what a sound statistic may be off by; 0 if that was not needed */
    double narrow_r, chance; /* of a narrow statistic, and that it fits by accident */
} sighting;

span span_at(const problem *p, const theory *t, const row *r, int64_t column);
/* Computes the statistic. What follows needs it, but for the next two. */
void settle(span *s);
/* Whether any r at all gives a linear span. */
bool agrees(const span *s, int64_t *visited);
/* How many of a linear span's last elements leave the r of all before them, or 0. */
int64_t stray_tail(const span *s, int64_t *visited);
/* Unless it is NULL, `readings` gets each column's range of r. */
sighting sight(const span *s, range *readings);
/* The r of least squares, for where the elements do not agree. */
double likeliest_r(const span *s);
/* The output before its last rounding. */
double expected_at(const span *s, int64_t column);
/* The distance from that, in ulp of the output or, where terms cancel, of those. */
double error_at(const span *s, int64_t column);
/* dweight's term, and its error apart from r's. */
double dweight_term(const span *s, int64_t column, double *error);
/* The dtype of 16 bits that autograd rounds those terms to, or none. */
rms_dtype dtype_of_terms(const span *s);
/* Adds the term as autograd rounds it: x̂ alone or the product too, at either end of r's error. */
enum { ROUNDED_SUMS = 4 };
void add_rounded_terms(const span *s, int64_t column, double r_error, double sums[ROUNDED_SUMS]);
/* Both compute the span with this r. The first counts the finite outputs that get another value. */
int64_t count_mismatches(span s, double r);
void measure_closeness(span s, double r, closeness *c);
/* The value at a stage from which the theory would get r. */
long double stage_from_r(const span *s, stage at, double r);
double r_from_stage(const span *s, stage at, long double value);

/* --- orders.c --- */

/* The relative error in r that rounding noise explains on any row, and what two bad but sound
 * orders of summation add to that on this one. */
double noise_of(const span *s, double u);
double drift_of(const span *s, rms_dtype dtype);
/* The part of that error which may be the same on all rows like this one, in any order. */
range bias_of(const span *s);

/* --- sample.c --- */

enum { SPREAD_POINTS = 64, MOST_POINTS = SPREAD_POINTS + 16 };

/* Places in the tensor. A theory is tried on the span around each. */
typedef struct sample {
    row rows[MOST_POINTS];
    struct point {
        const row *row;
        int64_t column;
    } points[MOST_POINTS];
    int row_count, count;
} sample;

rms_status spread_sample(const problem *p, sample *s);
rms_status add_point(const problem *p, sample *s, int64_t index, int64_t column);
void free_sample(sample *s);
/* False if an earlier point has the same span. */
bool span_of_point(const problem *p, const theory *t, const sample *s, int point, span *found);
bool sample_holds_only(const problem *p, const sample *s, rms_role r, rms_dtype dtype);

/* --- propose.c --- */

enum { MOST_PROPOSALS = 96 };

typedef struct proposals {
    int count;
    struct proposal {
        double value;
        int digits; /* that were fitted to the data */
    } list[MOST_PROPOSALS];
    int64_t visited; /* elements that it took */
} proposals;

/* Other values that a knob may have, given the knobs before it in the search. */
void propose(const problem *p, const sample *s, const theory *t, int knob, proposals *into);

/* --- search.c --- */

enum { MOST_RIVALS = 5 };

/* The simplest theory that fits, then those that the sample cannot tell from it. */
typedef struct shortlist {
    int count;
    theory theories[MOST_RIVALS];
    bool is_tentative; /* there are too few values to rule out chance */
} shortlist;

rms_status search(const problem *p, const sample *all, shortlist *found);
/* Whether the sample allows `other` as well as `t`. */
bool cannot_tell(const problem *p, const sample *s, const theory *t, const theory *other);

/* --- survey.c --- */

enum { LISTED = 8 };

/* The first runs of a rising sequence of indices. */
typedef struct index_list {
    int64_t total, listed, runs[LISTED][2];
    int count;
} index_list;

typedef struct survey {
    int64_t wrong, zeros, non_finite; /* elements; the others count among the first */
    int64_t elements[LISTED][2];      /* the first of them */
    double first_actual, first_expected;
    index_list rows, columns;          /* that hold one */
    range row_factors, column_factors; /* empty unless those alone would mend every row */
    closeness closeness;               /* of the result to the theory's */
    bool hides_eps;                    /* of dweight: an eps of 0 would not change it noticeably */
    int64_t extreme_rows[2];           /* with the smallest and the largest statistic */
} survey;

/* `map` may be NULL. */
rms_status take_survey(const problem *p, const theory *t, rms_error_map *map, survey *found);

/* --- What is known of one result --- */

typedef struct verdict {
    survey of_stated;
    shortlist found; /* the theories that reproduce the result, if any do */
} verdict;

static inline bool is_same(const theory *a, const theory *b) {
    for (int knob = 0; knob < KNOBS; knob++)
        if (a->of[knob] != b->of[knob]) return false;
    return true;
}

/* Whether a theory is a right way to compute what was stated. */
static inline bool is_sound(const problem *p, theory t) {
    t.of[DX_ROUNDING] = p->stated.of[DX_ROUNDING];
    return is_same(&t, &p->stated);
}

static inline bool is_right(const problem *p, const verdict *v) {
    return v->found.count > 0 && is_sound(p, v->found.theories[0]);
}

/* A common factor says how a result differs, but not why, and what else fits beside so free a
 * number is not to be trusted. */
static inline bool has_known_cause(const shortlist *found) {
    return found->count > 0 && found->theories[0].of[FACTOR] == 0;
}

/* --- words.c: these add to a text --- */

typedef struct text {
    char *start;
    size_t size;
} text;
#define TEXT(array) ((text){array, sizeof(array)})

RMS_PRINTF(2) void say(text to, const char *format, ...);
/* Adds to the cause of a result that failed, and to the advice. */
void say_cause(const problem *p, const verdict *v, rms_explanation *e);
void add_code(rms_explanation *e, const char *code);
void say_evidence(text to, const problem *p, const survey *s);
/* The input that would show a knob's value, unless the text has it already. */
void say_revealing_input(text to, int knob);
/* The input that would tell two theories apart, unless the text has it already. */
void say_advice(text to, const theory *one, const theory *other);

/* --- advice.c --- */

/* Whether a fitted eps that is 5% away fits as well, or beside 0, the smallest that models use. */
bool is_eps_rough(const problem *p, const sample *s, const theory *t);
/* Says what the rows are too large to show, beside a stated eps or a fitted one. */
void advise_on_eps(const problem *p, const sample *s, const verdict *v, text advice);
/* A weight of ones, as a new layer has, would hide an engine that ignores it. */
void advise_on_weight(const problem *p, text advice);

#endif
