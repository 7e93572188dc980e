#include "check/cases/inputs.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "check/compare/bits.h"
#include "check/compare/hash.h"
#include "check/length.h"
#include "common/status.h"

/* The magnitudes in one row of an operand. Both numbers are exponents of two. */
typedef struct magnitudes {
    int exponent; /* It scales the whole row. */
    int spread;   /* If it is not 0, each element is divided by 2^k, for a random k < spread. */
} magnitudes;

/* As an exponent, this makes a row of zeros. */
enum { ZEROS = -2000 };

/* The exponents in these tables are for f32. adapt_exponent fits them to other dtypes. */
typedef struct row_kind {
    magnitudes x;            /* These are for the residual too. */
    magnitudes dy;           /* These are for dsum too. */
    bool has_opposite_signs; /* x is positive and dy negative, so a sum of zeros may be -0. */
} row_kind;

static const row_kind zero_and_outlier_rows[] = {
    {.x.exponent = ZEROS},
    {.dy.exponent = ZEROS},
    {.x.exponent = ZEROS, .dy.exponent = ZEROS},
    {.dy.exponent = ZEROS, .has_opposite_signs = true},
    {.x = {.exponent = 12, .spread = 24}},
    {.x.exponent = -12, .dy = {.exponent = 8, .spread = 16}},
};

/* docs/reference/numerics.md has three tests for whether a row is rescued. For each, these two
 * tables have rows that are well past its threshold, and then rows that are close to it on both
 * sides. */
static const row_kind extreme_x_rows[EXTREME_ROW_KINDS] = {
    {.x.exponent = 70},
    {.x.exponent = -80},
    {.x.exponent = 126},
    {.x.exponent = -135, .dy.exponent = -20},
    {.x = {.exponent = 100, .spread = 100}},
    {.x.spread = 150},
    {.x.exponent = -49},
    {.x.exponent = -50},
    {.x.exponent = 63},
    {.x.exponent = 60},
};
static const row_kind extreme_dy_rows[EXTREME_ROW_KINDS] = {
    {.x.exponent = 40, .dy.exponent = 100},
    {.x.exponent = -40, .dy.exponent = -90},
    {.dy.exponent = 100},
    {.dy.exponent = -130},
    {.x.exponent = 100, .dy.exponent = 100},
    {.x.spread = 150, .dy.spread = 150},
    {.dy.exponent = 73},
    {.dy.exponent = 71, .has_opposite_signs = true},
    {.x.exponent = -8, .dy.exponent = -88},
    {.x.exponent = -80, .dy.exponent = -60},
};

/* Turns random bits into an integer from `lowest` to `highest`. */
static int pick_between(uint64_t random, int lowest, int highest) {
    return lowest + (int)(random % (uint64_t)(highest - lowest + 1));
}

static row_kind ordinary_row(const case_spec *spec, int64_t row) {
    enum { LOWEST_X = -8, HIGHEST_X = 4, LOWEST_DY = -3, HIGHEST_DY = 1 };
    const uint64_t for_x = mix_bits(((uint64_t)spec->seed << 32) + (uint64_t)row);
    const uint64_t for_dy = for_x / (HIGHEST_X - LOWEST_X + 1);
    return (row_kind){.x.exponent = pick_between(for_x, LOWEST_X, HIGHEST_X),
                      .dy.exponent = pick_between(for_dy, LOWEST_DY, HIGHEST_DY)};
}

/* Even rows are special and odd ones ordinary, so that a kernel meets both side by side. */
static row_kind kind_of_row(const case_spec *spec, int64_t row) {
    if (row % 2 == 1) return ordinary_row(spec, row);
    const int64_t entry = spec->first_special_row + row / 2;
    switch (spec->values) {
    case VALUES_ZEROS_AND_OUTLIERS:
        return zero_and_outlier_rows[entry % LENGTH(zero_and_outlier_rows)];
    case VALUES_EXTREME_X: return extreme_x_rows[entry % EXTREME_ROW_KINDS];
    case VALUES_EXTREME_DY: return extreme_dy_rows[entry % EXTREME_ROW_KINDS];
    case VALUES_RANDOM:
    case VALUES_POSITIVE:
    case VALUES_NON_FINITE:
    case VALUES_SUBNORMAL: break;
    }
    return ordinary_row(spec, row);
}

static int gate_exponent(const case_spec *spec, int64_t row) {
    const bool is_fourth_row = row % 4 == 3;
    /* Values of up to 128 reach past both ends of the exponential's range in f32. */
    if (spec->values == VALUES_NON_FINITE && is_fourth_row) return 6;
    if (spec->values == VALUES_ZEROS_AND_OUTLIERS && is_fourth_row) return ZEROS;
    /* An activation below 1 keeps an extreme value in range. */
    if (spec->values == VALUES_EXTREME_X || spec->values == VALUES_EXTREME_DY) return -1;
    /* These span the part where the activations are curved. */
    return pick_between(mix_bits(spec->seed + (uint64_t)row), -1, 3);
}

/* In a case about the ends of the range, this moves an exponent from f32's ends to the dtype's.
 * The ratios are roughly those of the ends: f32 reaches from 2^-149 to 2^127, and f16 from 2^-24 to
 * 2^15. f64 reaches about 7.5 times as far as f32. */
static int adapt_exponent(const case_spec *spec, rms_dtype dtype, int exponent) {
    if (!(promises_needed(spec) & RMS_PROMISE_FULL_RANGE) || exponent == ZEROS) return exponent;
    if (dtype == RMS_F16) return exponent < 0 ? exponent / 6 : exponent / 9;
    return has_only_f64(spec) ? exponent * 15 / 2 : exponent;
}

/* How to draw one row of one operand. */
typedef struct row_recipe {
    magnitudes sizes;
    int sign; /* This is 1 or -1 if all elements have that sign, and otherwise 0. */
} row_recipe;

static row_recipe recipe_for_row(const case_spec *spec, rms_role role, int64_t row) {
    if (is_broadcast(role)) return (row_recipe){0};
    if (role == RMS_GATE) return (row_recipe){.sizes.exponent = gate_exponent(spec, row)};

    const row_kind kind = kind_of_row(spec, row);
    const bool is_gradient = !takes_role(RMS_FORWARD, role);
    magnitudes sizes = is_gradient ? kind.dy : kind.x;
    if (role == RMS_RESIDUAL) sizes.exponent--; /* This keeps the sum finite. */
    /* The spread makes elements smaller, so it is adapted as a negative exponent. */
    row_recipe recipe = {
        .sizes = {.exponent = adapt_exponent(spec, dtype_of(spec, role), sizes.exponent),
                  .spread = -adapt_exponent(spec, dtype_of(spec, role), -sizes.spread)}};
    if (kind.has_opposite_signs) recipe.sign = is_gradient ? -1 : 1;
    return recipe;
}

/* The difference of two uniform numbers has a triangular distribution, which stands in for a normal
 * one and needs no libm. This one lies between -2 and 2. */
static double bell_shaped(uint64_t random) {
    return ((double)(random >> 32) - (double)(uint32_t)random) * 0x1p-31;
}

/* A row is a SplitMix64 sequence, whose start depends on the seed, the role and the row. */
static void draw_row(const case_spec *spec, rms_role role, int64_t row, void *values) {
    const uint64_t splitmix_increment = UINT64_C(0x9e3779b97f4a7c15);
    const case_operand *operand = &spec->operands[role];
    const row_recipe recipe = recipe_for_row(spec, role, row);
    const double scale = ldexp(1, recipe.sizes.exponent);
    uint64_t state = mix_bits(((uint64_t)spec->seed << 32 | role) ^ mix_bits((uint64_t)row + 1));
    for (int64_t column = 0; column < spec->width; column++) {
        const uint64_t random = mix_bits(state);
        if (operand->layout != LAYOUT_REPEATED_ELEMENT) state += splitmix_increment;
        double value = bell_shaped(random) * scale;
        if (recipe.sizes.spread)
            value = ldexp(value, -pick_between(mix_bits(random), 0, recipe.sizes.spread - 1));
        /* Every fifth element goes to around 2^-126, where the subnormals of f32 and bf16 begin. */
        if (spec->values == VALUES_SUBNORMAL && (column + role) % 5 == 0)
            value = ldexp(value, -pick_between(random, 120, 135));
        if (spec->values == VALUES_POSITIVE) value = fabs(value);
        if (recipe.sign) value = copysign(value, recipe.sign);
        rms_store(values, operand->dtype, column, value);
    }
}

/* Puts one NaN or infinity into every fourth row, starting at `first_row`. */
static void plant_non_finite(const case_spec *spec, rms_role role, int64_t first_row,
                             void *values) {
    const rms_dtype dtype = dtype_of(spec, role);
    const uint64_t infinity = infinity_bits(dtype), sign = sign_bit(dtype);
    /* These NaNs catch a conversion that treats their bits as a number's. Rounding up turns the
     * largest into a zero, and truncating turns the smallest into an infinity. */
    const uint64_t largest_nan = sign - 1, smallest_nan = infinity + 1;
    const uint64_t patterns[] = {infinity, largest_nan, sign | infinity, smallest_nan,
                                 sign | largest_nan};
    for (int64_t row = first_row; row < row_count(spec); row += 4) {
        const int64_t planted = row / 4;
        const int64_t column = planted % 2 == 0 ? spec->width - 1 : row % spec->width;
        store_bits(values, dtype, row * spec->width + column, patterns[planted % LENGTH(patterns)]);
    }
}

static void draw_operand(const case_spec *spec, rms_role role, void *values) {
    const case_operand *operand = &spec->operands[role];
    const operand_shape shape = shape_of(spec, role);
    if (operand->given_values) {
        for (int64_t i = 0; i < shape.elements; i++)
            rms_store(values, operand->dtype, i, operand->given_values[i]);
        return;
    }
    const int64_t row_bytes = spec->width * rms_dtype_size(operand->dtype);
    for (int64_t row = 0; row < shape.rows; row++) {
        const int64_t drawn_row = repeats_values(operand->layout) ? 0 : shape.first_row + row;
        draw_row(spec, role, drawn_row, (char *)values + row * row_bytes);
    }
    if (spec->values != VALUES_NON_FINITE) return;
    /* The three operands take different rows, and every fourth row stays finite. */
    if (role == RMS_X) plant_non_finite(spec, role, 0, values);
    if (role == RMS_GATE) plant_non_finite(spec, role, 1, values);
    if (role == RMS_DY) plant_non_finite(spec, role, 2, values);
}

rms_status draw_inputs(const case_spec *spec, host_arrays *inputs) {
    EACH_CASE_OPERAND (role, spec) {
        const bool is_read =
            !rms_roles[role].is_output || (is_reduced(role) && spec->options.accumulate);
        if (!is_read || inputs->of[role]) continue;
        TRY(allocate_array(spec, role, inputs));
        draw_operand(spec, role, inputs->of[role]);
    }
    return RMS_OK;
}
