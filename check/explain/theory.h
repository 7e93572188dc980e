/* A theory is one way to compute RMSNorm, right or wrong: a call's options, and whatever an engine
 * does that no option describes.
 *
 * The stated theory has the caller's options, and zeros in all other fields. Every other theory is
 * the stated one with some fields changed. Each field belongs to one entry in causes/entries/, and
 * has its effect in formula/. A report names the causes in the order of their fields. */
#ifndef CHECK_EXPLAIN_THEORY_H
#define CHECK_EXPLAIN_THEORY_H

#include "common/call.h"

/* Autograd builds dx from parts: a first term through x_hat's numerator, a second term through its
 * root, and dsum. If x has 16 bits, it may round each part, and each sum of parts, to x's dtype. */
typedef enum dx_rounding {
    DX_ROUNDED_ONCE,
    DX_ROUNDED_BEFORE_DSUM, /* the sum of the two terms is rounded, and then dsum is added */
    DX_DSUM_ADDED_LAST,     /* each term is rounded, and dsum is added to their sum */
    DX_DSUM_ADDED_TO_FIRST, /* each term is rounded, and dsum is added to the first */
    DX_DSUM_ADDED_TO_SECOND /* each term is rounded, and dsum is added to the second */
} dx_rounding;

typedef enum truncation_mode {
    TRUNCATES_NOTHING,
    TRUNCATES_OUTPUT,
    TRUNCATES_EVERY_ROUNDING /* the early rounding too */
} truncation_mode;

/* The values on the way from a row to its rstd, in the order in which they are computed. The
 * radicand is the mean square plus eps. For an L2 statistic, the mean square is just the sum. */
typedef enum rstd_stage {
    STAGE_SQUARE,
    STAGE_SUM_OF_SQUARES,
    STAGE_MEAN_SQUARE,
    STAGE_RADICAND,
    STAGE_ROOT,
    STAGE_RSTD
} rstd_stage;

typedef struct stage_in_dtype {
    rms_dtype dtype; /* RMS_DTYPE_NONE if the theory lacks this fault */
    rstd_stage stage;
} stage_in_dtype;

/* Columns at the end of each group that the sum of squares leaves out. */
typedef struct unsummed_tail {
    int32_t columns;
    enum tail_divisor { DIVIDES_BY_ALL_COLUMNS, DIVIDES_BY_SUMMED_COLUMNS } divisor;
} unsummed_tail;

/* Fields are compared by their bytes, so no field may have padding inside it, or hold -0 or NaN. */
typedef struct norm_theory {
    call_options options;

    /* Other dtypes than the call states. */
    rms_dtype inputs_rounded_to; /* all but the weight and the bias */
    rms_dtype sum_rounded_to;    /* x + residual */
    bool keeps_sum_in_f32;
    rms_dtype weight_rounded_to; /* and the bias */
    bool ignores_weight;
    bool ignores_bias;
    rms_dtype output_rounded_to;

    /* Every value of these is right, so they are never reported as causes. */
    dx_rounding dx_rounding;
    bool gradient_takes_exact_sum; /* with exact_sum, where our backward takes the rounded one */

    /* Faults in the steps for each element. */
    bool subtracts_mean;        /* from x, as LayerNorm does */
    bool uses_variance;         /* it subtracts the mean in the statistic only */
    rms_dtype scale_rounded_to; /* weight + weight_offset */
    truncation_mode truncation;
    int64_t unwritten_columns; /* at the end of each group */
    bool gradient_has_mean_term;
    bool gradient_has_constant_root;
    bool rounds_gradient_product; /* dy * weight, to x's dtype */

    /* Faults in the statistic. */
    bool squares_unrounded_sum; /* x + residual, although the numerator takes it rounded */
    rms_dtype squares_rounded_to;
    rms_dtype squares_underflow_in;
    stage_in_dtype overflow;
    bool eps_outside_root;
    bool divides_by_n_minus_1;
    unsummed_tail unsummed_tail;
    double common_factor; /* multiplies every rstd; 0 if there is none */
    stage_in_dtype narrow_statistic;

    /* These change only the wording. */
    bool eps_is_approximate; /* eps was fitted, and nearby values fit too */
    bool either_l2_form_fits;
} norm_theory;

/* Whether the statistic is taken of x minus its mean. */
static inline bool centers_statistic(const norm_theory *theory) {
    return theory->subtracts_mean || theory->uses_variance;
}

/* The factor of the theory's options, which is 1 if they have none. */
static inline double option_factor(const norm_theory *theory) {
    return theory->options.factor != 0 ? theory->options.factor : 1;
}

static inline bool is_l2_clamped(const norm_theory *theory) {
    return theory->options.statistic == RMS_STATISTIC_L2_CLAMPED;
}

static inline bool has_common_factor(const norm_theory *theory) {
    return theory->common_factor != 0;
}

/* The factor that multiplies every rstd, which is 1 if the theory has none. */
static inline double rstd_factor(const norm_theory *theory) {
    return has_common_factor(theory) ? theory->common_factor : 1;
}

#endif
