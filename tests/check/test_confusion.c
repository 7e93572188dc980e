/* Seeded engines, right and wrong, over dtypes, widths and magnitudes. No right one may fail, and
 * no wrong one may get another's cause. DRAWS sets how many there are of each kind. */
#include <inttypes.h>
#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdlib.h>

#include "engines.h"
#include "suite.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(type, ...) ((type[]){__VA_ARGS__}[below(LENGTH(((type[]){__VA_ARGS__})))])

/* Each kind, and the words that its cause must hold. */
/* clang-format off */
#define KINDS(ROW) \
    ROW(RIGHT, "") \
    ROW(RIGHT_GRADIENT, "") \
    ROW(OTHER_EPS, "eps is ") \
    ROW(OFFSET, "weight_offset is") \
    ROW(EARLY_ROUNDING, "early rounding") \
    ROW(GROUPS, "groups is") \
    ROW(NO_WEIGHT, "no weight") \
    ROW(GATE_ORDER, "gate_order is") \
    ROW(ACTIVATION, "gate_activation is") \
    ROW(SEVERAL, "weight_offset is") \
    ROW(EPS_OUTSIDE, "outside the root") \
    ROW(ONE_FEWER, "n - 1") \
    ROW(MEAN, "mean is subtracted") \
    ROW(NARROW_STATISTIC, "kept in 16 bits") \
    ROW(OVERFLOWS, "overflow f32") \
    ROW(TRUNCATION, "truncated") \
    ROW(UNSUMMED_TAIL, "left out of the statistic") \
    ROW(UNWRITTEN_TAIL, "not written") \
    ROW(UNROUNDED_SUM, "before rounding") \
    ROW(BAD_ROW, "") \
    ROW(BAD_COLUMN, "") \
    ROW(BAD_ELEMENT, "") \
    ROW(NOISE, "no known cause") \
    ROW(MEAN_TERM, "mean term") \
    ROW(CONSTANT_ROOT, "as a constant") \
    ROW(GRADIENT_EPS, "dx: eps is ")
/* clang-format on */
#define AS_VALUE(name, words) name,
#define AS_TEXTS(name, words) {#name, words},
typedef enum kind { KINDS(AS_VALUE) KIND_COUNT } kind;
static const struct { const char *name, *words; } kinds[] = {KINDS(AS_TEXTS)};

typedef enum outcome { PASSED, NAMED, AMONG_SEVERAL, UNNAMED, MISNAMED, OUTCOMES } outcome;

static uint64_t state;

static uint64_t below(uint64_t limit) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (state >> 33) % limit;
}

static double uniform(void) { return ((double)below(1 << 30) + 0.5) / (1 << 30); }
static double normal(void) { return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform()); }

static bool is_gradient(kind k) { return k == RIGHT_GRADIENT || k >= MEAN_TERM; }
static bool needs_16_bits(kind k) {
    return k == EARLY_ROUNDING || k == TRUNCATION || k == UNROUNDED_SUM;
}

static engine draw_engine(kind k, int64_t width) {
    engine e = {.order = (order)below(ORDERS), .groups = 1};
    e.dtype = needs_16_bits(k) || (k != OVERFLOWS && below(2)) ? PICK(rms_dtype, RMS_BF16, RMS_F16)
                                                               : RMS_F32;
    e.eps = PICK(double, 1e-6, 1e-6, 1e-5);
    e.lanes = PICK(int, 1, 1, 2, 3, 4, 8, 16, 64);
    e.formula = (int)below(6);
    e.has_weight = k == OFFSET || k == NO_WEIGHT || k == SEVERAL || k == EARLY_ROUNDING || below(4);
    e.has_residual = k == UNROUNDED_SUM || below(6) == 0;
    e.has_gate = k == GATE_ORDER || k == ACTIVATION || below(6) == 0;
    e.gate_before = e.has_gate && below(2);
    e.sigmoid = e.has_gate && below(2);
    if (e.has_weight && k != NO_WEIGHT && below(6) == 0) e.offset = 1;
    if (width % 4 == 0 && width >= 64 && below(6) == 0) e.groups = 4;
    if (e.dtype != RMS_F32 && !is_gradient(k) && below(3) == 0) e.early_rounding = e.dtype;
    return e;
}

static engine spoil(engine e, kind k, int64_t width) {
    if (k == OTHER_EPS || k == SEVERAL || k == GRADIENT_EPS)
        e.eps = PICK(double, 0, 1.1920929e-7, 3.7e-5, 1e-4, 1e-3);
    if (k == OFFSET || k == SEVERAL) e.offset = e.offset != 0 ? 0 : PICK(double, 1, 1, 0.25);
    if (k == EARLY_ROUNDING || (k == SEVERAL && e.dtype != RMS_F32))
        e.early_rounding = e.early_rounding ? RMS_DTYPE_NONE : e.dtype;
    if (k == GROUPS || (k == SEVERAL && below(2))) e.groups = width % 2 ? 3 : 2;
    if (k == NARROW_STATISTIC) e.statistic = RMS_BF16;
    if (k == UNSUMMED_TAIL) e.unsummed = 1 + (int64_t)below(3);
    if (k == UNWRITTEN_TAIL) e.unwritten = 1 + (int64_t)below(3);
    e.has_weight &= k != NO_WEIGHT;
    e.gate_before ^= k == GATE_ORDER;
    e.sigmoid ^= k == ACTIVATION;
    e.eps_outside = k == EPS_OUTSIDE;
    e.one_fewer = k == ONE_FEWER;
    e.centres = k == MEAN;
    e.truncates = k == TRUNCATION;
    e.unrounded_sum = k == UNROUNDED_SUM;
    e.mean_term = k == MEAN_TERM;
    e.constant_root = k == CONSTANT_ROOT;
    return e;
}

/* Right engines also get the values on which rounding errors do not average out. */
static void draw_values(const engine *e, kind k, const data *d) {
    enum { PLAIN, OUTLIER, SPREAD, SHIFTED, CONSTANT, GIANT, EQUAL_ROWS, TWO_VALUES };
    enum { QUANTIZED = TWO_VALUES + 1, MASSIVE, STYLES };
    const uint64_t style = below(k <= RIGHT_GRADIENT ? STYLES : CONSTANT);
    const double size = PICK(double, 1, 1, 0.02, 1e-3, 30),
                 giant = e->dtype == RMS_F16 ? 200 : 5000;
    const double levels = PICK(double, 2.5, 30), unit = 0.5 + uniform();
    double of_row = 0, level = 0;
    for (int64_t at = 0; at < d->rows * d->width; at++) {
        const int64_t column = at % d->width;
        if (column == 0)
            of_row = size * (style == SPREAD ? pow(10, 1 - 4 * uniform()) : 1), level = normal();
        if (column == 0 && k == OVERFLOWS && (at == 0 || below(2))) of_row = 1e20;
        double x = style == CONSTANT     ? level
                   : style == TWO_VALUES ? level + (double)(column % 2)
                                         : normal();
        if (column == 1) x *= style == OUTLIER ? 60 : style == GIANT ? giant : 1;
        if (style == SHIFTED) x += 2;
        if (style == QUANTIZED) x = round(x * levels) / levels * unit;
        if (style == MASSIVE && column == 5) x = giant * unit / 2;
        d->of[RMS_X][at] = style == EQUAL_ROWS && at > column
                               ? d->of[RMS_X][column]
                               : (float)rms_round(x * of_row, e->dtype);
        d->of[RMS_RESIDUAL][at] = (float)rms_round(normal() * of_row, e->dtype);
        d->of[RMS_GATE][at] = (float)rms_round(2 * normal(), e->dtype);
        d->of[RMS_DY][at] = (float)rms_round(style == CONSTANT ? 1 : normal(), e->dtype);
        if (at == column)
            d->of[RMS_WEIGHT][at] = (float)rms_round(1 - e->offset + 0.3 * normal(), e->dtype);
    }
}

/* Damages y, and gives the words that locate the damage. */
static void damage(kind k, const data *d, char words[64]) {
    const int64_t row = (int64_t)below((uint64_t)d->rows),
                  column = (int64_t)below((uint64_t)d->width - 1);
    for (int64_t at = 0; at < d->rows * d->width; at++) {
        const bool in_row = at / d->width == row, in_column = at % d->width == column;
        if ((k == BAD_ROW && in_row) || (k == BAD_COLUMN && in_column) ||
            (k == BAD_ELEMENT && in_row && in_column))
            d->of[RMS_Y][at] += (float)(1 + uniform());
        if (k == NOISE) d->of[RMS_Y][at] *= (float)(1 + 0.03 * normal());
    }
    if (k == BAD_ROW)
        (void)snprintf(words, 64, d->rows > 1 ? "row %" PRId64 " is" : "no known", row);
    if (k == BAD_COLUMN && d->rows > 1) (void)snprintf(words, 64, "column %" PRId64 " is", column);
    if (k == BAD_ELEMENT || (k == BAD_COLUMN && d->rows == 1))
        (void)snprintf(words, 64, "element [%" PRId64 ", %" PRId64 "] is", row, column);
}

static rms_explanation explain(rms_device *host, const engine *stated, const data *d,
                               bool gradient) {
    const bool has[RMS_ROLES] = {[RMS_X] = true,
                                 [RMS_WEIGHT] = stated->has_weight,
                                 [RMS_RESIDUAL] = stated->has_residual,
                                 [RMS_GATE] = stated->has_gate,
                                 [RMS_Y] = !gradient,
                                 [RMS_DY] = gradient,
                                 [RMS_DX] = gradient,
                                 [RMS_DWEIGHT] = gradient && stated->has_weight};
    rms_args call = rms_args_defaults();
    rms_tensor *tensors[RMS_ROLES] = {0};
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (!has[r]) continue;
        const rms_shape shape =
            rms_has_rows(&rms_roles[r]) ? RMS_SHAPE(d->rows, d->width) : RMS_SHAPE(d->width);
        OK(rms_tensor_empty(host, r == RMS_DWEIGHT ? RMS_F32 : stated->dtype, shape, &tensors[r]));
        OK(rms_tensor_write(tensors[r], d->of[r], RMS_F32, rms_tensor_count(tensors[r]), NULL));
        call.tensors[r] = tensors[r];
    }
    call.options[RMS_EPS] = stated->eps;
    call.options[RMS_WEIGHT_OFFSET] = stated->offset;
    call.options[RMS_EARLY_ROUNDING] = stated->early_rounding;
    call.options[RMS_GROUPS] = (double)stated->groups;
    call.options[RMS_GATE_ORDER] = stated->gate_before;
    call.options[RMS_GATE_ACTIVATION] = stated->sigmoid;
    rms_explanation e;
    OK(rms_explain(&(rms_explain_args){sizeof(rms_explain_args), .call = &call}, &e));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) rms_tensor_release(tensors[r]);
    return e;
}

/* A fault may pass only where it changes the result by no more than a sound sum could. */
static bool is_nearly_right(const engine *stated, const data *d, bool gradient) {
    const rms_role r = gradient ? RMS_DX : RMS_Y;
    float *actual = d->of[r];
    data again = *d;
    again.of[r] = d->of[RMS_DSUM];
    (gradient ? engine_backward : engine_forward)(stated, &again);
    double errors = 0, sizes = 0;
    for (int64_t i = 0; i < d->rows * d->width; i++)
        errors += fabsf(actual[i] - again.of[r][i]), sizes += fabsf(actual[i]);
    return errors <= sizes * (stated->dtype == RMS_F32 ? 2e-5 : 3e-4);
}

/* Whether the text names nothing but what the engine does. */
static bool is_all_true(const char *cause, kind k, const engine *stated, const engine *actual) {
    const char *eps = strstr(cause, "eps is ");
    if (eps && !strstr(cause, "eps is added")) {
        const double said = strtod(eps + strlen("eps is "), NULL);
        if (actual->eps == stated->eps) return false;
        if (!strstr(cause, "eps is about") && fabs(said - actual->eps) > 0.06 * said) return false;
    }
    if (strstr(cause, "scaled by") || strstr(cause, "is rounded to") || strstr(cause, "underflow"))
        return false;
    for (kind other = OFFSET; other < GRADIENT_EPS; other++) {
        const char *words = kinds[other].words;
        const bool is_part = k == SEVERAL && (other == EARLY_ROUNDING || other == GROUPS);
        if (*words && other != NOISE && !is_part && strcmp(words, kinds[k].words) != 0 &&
            strstr(cause, words))
            return false;
    }
    return true;
}

static outcome draw(rms_device *host, kind k, int number) {
    state = (uint64_t)number * KIND_COUNT + k;
    for (int i = 0; i < 3; i++) state ^= below(1 << 30) << 20;
    data d = {.width = PICK(int64_t, 24, 64, 129, 256, 576, 1029, 4096)};
    d.rows = d.width > 1000 ? PICK(int64_t, 1, 4, 12) : PICK(int64_t, 1, 4, 16, 40, 100);
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        d.of[r] = calloc((size_t)(d.rows * d.width), sizeof(float));
    const engine stated = draw_engine(k, d.width), actual = spoil(stated, k, d.width);
    draw_values(&stated, k, &d);
    (is_gradient(k) ? engine_backward : engine_forward)(&actual, &d);
    char words[64];
    (void)snprintf(words, sizeof words, "%s",
                   kinds[k].words + (k == GRADIENT_EPS ? strlen("dx: ") : 0));
    damage(k, &d, words);
    const rms_explanation e = explain(host, &stated, &d, is_gradient(k));
    CHECK_THAT(!e.passed || is_nearly_right(&stated, &d, is_gradient(k)), "%s %d passes",
               kinds[k].name, number);
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) free(d.of[r]);

    outcome result = strstr(e.cause, words) ? NAMED : UNNAMED;
    if (strstr(e.cause, "cannot tell")) {
        result = result == NAMED && *e.advice ? AMONG_SEVERAL : MISNAMED;
    } else if (!is_all_true(e.cause, k, &stated, &actual)) {
        result = MISNAMED;
    }
    if (k <= RIGHT_GRADIENT) result = MISNAMED;
    if (e.passed) result = PASSED;
    CHECK_THAT(result != MISNAMED, "%s %d, %s %" PRId64 "x%" PRId64 " eps %g: %s (%s)",
               kinds[k].name, number, rms_dtype_name(stated.dtype), d.rows, d.width, actual.eps,
               e.cause, e.evidence);
    return result;
}

TEST(eps_is_fitted_within_what_every_row_allows) {
    rms_device *host;
    OK(rms_device_open("reference", &host));
    CHECK(draw(host, SEVERAL, 292) <= AMONG_SEVERAL); /* short bf16 rows, rounded early */
    rms_device_release(host);
}

TEST(no_right_engine_fails_and_no_wrong_cause_is_named) {
    const char *asked = getenv("DRAWS");
    const int draws = asked ? (int)strtol(asked, NULL, 10) : 4;
    rms_device *host;
    OK(rms_device_open("reference", &host));
    int totals[OUTCOMES] = {0};
    printf("\n%-18s passed   named  or-else unnamed misnamed\n", "engine");
    for (kind k = RIGHT; k < KIND_COUNT; k++) {
        int counts[OUTCOMES] = {0};
        for (int i = 0; i < (k <= RIGHT_GRADIENT ? 5 * draws : draws); i++)
            counts[draw(host, k, i)]++;
        printf("%-16s", kinds[k].name);
        for (outcome o = PASSED; o < OUTCOMES; o++) {
            printf("%8d", counts[o]);
            totals[o] += k > RIGHT_GRADIENT ? counts[o] : 0;
        }
        putchar('\n');
        CHECK_THAT(counts[k <= RIGHT_GRADIENT ? PASSED : NAMED] > 0, "%s is never recognized",
                   kinds[k].name);
    }
    printf("%-16s", "all wrong ones");
    for (outcome o = PASSED; o < OUTCOMES; o++) printf("%8d", totals[o]);
    putchar('\n');
    CHECK(totals[NAMED] > 0.85 * draws * (KIND_COUNT - 2));
    rms_device_release(host);
}
