/* A case_spec describes one call completely: its sizes, dtypes and options, how its operands lie in
 * memory, and where its values come from. It is plain data that holds no tensor, so the same case
 * can be run on any device.
 *
 * Start from simple_case, and derive other cases with the functions that take and return a spec.
 *
 * A case's seed is a hash of its fields, so the published fingerprints depend on the values of the
 * three enums here. New enumerators go at the end. */
#ifndef CHECK_CASES_SPEC_H
#define CHECK_CASES_SPEC_H

#include "common/call.h"

/* A case's x has three outer axes, which count the rows, and then the axis that is normalized. */
enum { OUTER_AXES = 3, ALL_OUTER_AXES = (1 << OUTER_AXES) - 1 };

/* How an operand lies in memory. */
typedef enum case_layout {
    LAYOUT_PACKED,
    LAYOUT_MISALIGNED,    /* It starts one element past an aligned address. */
    LAYOUT_ODD_GAPS,      /* There are three elements between rows. */
    LAYOUT_ALIGNED_GAPS,  /* There are gaps, but each row starts on a multiple of 64 elements. */
    LAYOUT_REVERSED_ROWS, /* The last row comes first. */
    LAYOUT_SWAPPED_AXES,  /* The outer axes lie in the opposite order. */
    LAYOUT_HEADS_IN_QKV,  /* It is the K of a packed QKV buffer. */
    LAYOUT_INNER_STRIDE,  /* The inner stride is 2, so the core packs it with the device's copy. */
    LAYOUT_END_OF_MEMORY, /* Its last element ends the allocation. */
    LAYOUT_FAR_ROWS,      /* Rows are 2^31 elements apart. */
    LAYOUT_REPEATED_ROW,  /* The outer strides are 0. */
    LAYOUT_REPEATED_ELEMENT, /* All strides are 0. */
    LAYOUT_CHANNELS_FIRST,   /* Rows are adjacent, and there are three elements between channels. */
    LAYOUT_IMAGE,            /* It is channels-first with no gaps, as a packed [B, C, H, W] is. */
} case_layout;

static inline bool is_channels_first(case_layout layout) {
    return layout == LAYOUT_CHANNELS_FIRST || layout == LAYOUT_IMAGE;
}

/* Only an input can have such a layout. */
static inline bool repeats_values(case_layout layout) {
    return layout == LAYOUT_REPEATED_ROW || layout == LAYOUT_REPEATED_ELEMENT;
}

/* What the inputs hold. inputs.c draws them. */
typedef enum case_values {
    VALUES_RANDOM,
    VALUES_ZEROS_AND_OUTLIERS,
    VALUES_EXTREME_X,  /* Squares overflow or underflow f32. */
    VALUES_EXTREME_DY, /* Backward's products do. */
    VALUES_NON_FINITE,
    VALUES_SUBNORMAL, /* Some elements of every input are subnormal, or nearly so. */
    VALUES_POSITIVE,  /* They are random, but no sum of them cancels. */
} case_values;

/* The floating-point mode of the thread that makes the call. */
typedef enum fp_mode {
    MODE_DEFAULT,
    MODE_UPWARD,
    MODE_DOWNWARD,
    MODE_TOWARD_ZERO,
    MODE_FLUSH_TO_ZERO,
} fp_mode;

/* The other fields mean nothing if the dtype is RMS_DTYPE_NONE. */
typedef struct case_operand {
    rms_dtype dtype; /* This is RMS_DTYPE_NONE for an operand that the call lacks. */
    /* An input repeats along these outer axes, and an output is summed over them. A weight or a
     * bias is broadcast over all of them unless it is modulated, and its gradient over the same. */
    axis_set broadcast_axes;
    case_layout layout;
    rms_role overwrites;        /* An output that is computed in place names the input here. */
    const double *given_values; /* If these are not NULL, they replace the drawn values. */
} case_operand;

typedef struct case_spec {
    int64_t outer[OUTER_AXES];
    int64_t width;
    case_operand operands[RMS_ROLES];
    call_options options; /* A row is always the last axis, so neither axis option is set. */
    rms_direction direction;
    fp_mode mode;
    bool has_own_scratch; /* The call brings its scratch, and does not use the core's cache. */

    case_values values;
    uint32_t seed;
    int first_special_row; /* Special rows come from a table in turn, starting with this entry. */
    bool is_typical;       /* The values are ordinary random ones, which have tighter bounds. */

    int32_t position;  /* This is its place in a case_list, before that is sorted. */
    const char *title; /* Only a worked example has one. */

    /* For a piece of a larger case, these say where it lies in that. Otherwise all are 0. */
    int64_t first_row, outer_of_whole[OUTER_AXES];
} case_spec;

/* --- Making cases --- */

/* A case that has sizes and default options, but no operand yet. */
case_spec empty_case(rms_direction direction, int64_t rows, int64_t width);

/* A packed call with a weight, in one dtype. Backward computes dx, and dweight in f32 or f64. */
case_spec simple_case(rms_direction direction, rms_dtype dtype, int64_t rows, int64_t width);

static inline case_spec with_dtype(case_spec spec, rms_role role, rms_dtype dtype) {
    spec.operands[role].dtype = dtype;
    return spec;
}

static inline case_spec without_operand(case_spec spec, rms_role role) {
    return with_dtype(spec, role, RMS_DTYPE_NONE);
}

/* The operand takes as many of the values as it has elements. They must be static. */
static inline case_spec with_input(case_spec spec, rms_role role, const double *values) {
    spec.operands[role].given_values = values;
    return spec;
}

/* Adds the residual and the sum to forward, or dsum to backward. */
case_spec with_residual(case_spec spec);
/* Adds a gate in x's dtype, and dgate too if the case computes dx. */
case_spec with_gate(case_spec spec, rms_gate_order order, rms_activation activation);
/* Adds a bias in x's dtype, and to backward a dbias in f32 or f64. */
case_spec with_bias(case_spec spec);
/* Adds a residual, whose sum a forward then normalizes before it is rounded. */
case_spec with_exact_sum(case_spec spec);
case_spec with_groups(case_spec spec, int64_t groups);
case_spec with_eps(case_spec spec, double eps);
case_spec with_statistic(case_spec spec, rms_statistic statistic, double eps);
case_spec with_factor(case_spec spec, double factor);
case_spec with_silu(case_spec spec);
/* Rounds early to x's dtype, as most models do, if the case is a forward in 16 bits. */
case_spec with_early_rounding(case_spec spec);
/* Takes away the weight and dweight. A bias stays. */
case_spec without_affine(case_spec spec);

/* Gives the weight or the bias, and its gradient, a row for each index along these outer axes. */
case_spec with_modulation(case_spec spec, rms_role role, axis_set axes);

/* Gives the layout to the operands of x's shape. */
case_spec with_layout_of_rows(case_spec spec, case_layout layout);

/* The same values and options, but packed, out of place, and in the default mode. */
case_spec plain_case(case_spec spec);

/* The part of a case that starts at this row, and has from 1 to `most_rows` rows. It covers a range
 * of one outer axis and all of each later one, so it can be broadcast as the whole is. */
case_spec piece_of_case(case_spec whole, int64_t first_row, int64_t most_rows);

/* --- Operands and their shapes --- */

static inline rms_dtype dtype_of(const case_spec *spec, rms_role role) {
    return spec->operands[role].dtype;
}

static inline bool has_operand(const case_spec *spec, rms_role role) {
    return dtype_of(spec, role) != RMS_DTYPE_NONE;
}

/* These loop over the roles that a case has. */
#define EACH_CASE_OPERAND(role, spec)                                                              \
    for (rms_role role = next_operand(spec, RMS_NO_ROLE); (role) < RMS_ROLES;                      \
         (role) = next_operand(spec, role))
#define EACH_CASE_OUTPUT(role, spec)                                                               \
    for (rms_role role = next_case_output(spec, RMS_NO_ROLE); (role) < RMS_ROLES;                  \
         (role) = next_case_output(spec, role))

static inline rms_role next_operand(const case_spec *spec, rms_role role) {
    do role = (rms_role)(role + 1);
    while (role < RMS_ROLES && !has_operand(spec, role));
    return role;
}

static inline rms_role next_case_output(const case_spec *spec, rms_role role) {
    do role = next_output(role);
    while (role < RMS_ROLES && !has_operand(spec, role));
    return role;
}

static inline int64_t row_count(const case_spec *spec) {
    return spec->outer[0] * spec->outer[1] * spec->outer[2];
}

/* The outer axes of the whole case, whether or not `spec` is a piece of it. */
static inline const int64_t *whole_outer(const case_spec *spec) {
    return spec->outer_of_whole[0] > 0 ? spec->outer_of_whole : spec->outer;
}

static inline bool is_modulated(const case_spec *spec, rms_role role) {
    return is_broadcast(role) && spec->operands[role].broadcast_axes != ALL_OUTER_AXES;
}

bool has_modulation(const case_spec *spec);

/* Every operand has rows of the case's width. */
typedef struct operand_shape {
    int64_t outer[OUTER_AXES]; /* These are x's, but 1 where the operand is broadcast. */
    bool is_flat;              /* It is broadcast over all of them, so its tensor has one axis. */
    int64_t rows, elements;
    int64_t first_row, rows_of_whole; /* These say where a piece lies in the whole operand. */
} operand_shape;

operand_shape shape_of(const case_spec *spec, rms_role role);

/* The row of an operand that goes with this row of x. */
int64_t matching_row(const case_spec *spec, rms_role role, int64_t row_of_x);

/* --- The sums of a reduced output, each of which is one of its rows --- */

/* These count rows of x in the whole case: those in each sum, and those that come before this one
 * in its sum. */
int64_t rows_in_each_sum(const case_spec *spec, rms_role role);
int64_t rows_summed_before(const case_spec *spec, rms_role role, int64_t row_of_x);

/* Whether a piece adds to sums that an earlier piece began, and whether it completes them. To ask
 * this of a modulated case, the axes that the output is summed over must be the last ones. */
static inline bool continues_sums(const case_spec *spec, rms_role role) {
    return spec->first_row > 0 && rows_summed_before(spec, role, 0) > 0;
}

static inline bool ends_sums(const case_spec *spec, rms_role role) {
    const int64_t rows = row_count(spec);
    return rows == 0 ||
           rows_summed_before(spec, role, rows - 1) + 1 == rows_in_each_sum(spec, role);
}

/* --- What a case needs from a device --- */

uint64_t features_needed(const case_spec *spec);
uint32_t promises_needed(const case_spec *spec);

/* Whether a device that declares these features gets the call, given what the core makes up for. */
bool features_suffice(uint64_t declared, const case_spec *spec);

/* The features that a passing case shows to work. Of its dtypes, only x's counts. */
uint64_t features_shown(const case_spec *spec);

/* A call with any f64 operand has no specified bits. With only such, it has f64's accuracy. */
bool has_f64(const case_spec *spec);
bool has_only_f64(const case_spec *spec);

/* The dtype in which a forward adds its residual, before the sum is rounded to its own. */
rms_dtype dtype_of_addition(const case_spec *spec);

/* The case's direction, options and dtypes as a call that has no tensors yet. */
norm_call call_of_case(const case_spec *spec);

#endif
