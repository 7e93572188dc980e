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

/* Where an engine that applies the weight twice, and rounds early, has its first rounding. */
typedef enum second_weight {
    WEIGHT_APPLIED_ONCE,
    SECOND_WEIGHT_AFTER_ROUNDING, /* round(round(x_hat) * weight) * weight */
    SECOND_WEIGHT_BEFORE_ROUNDING /* round(x_hat * weight) * weight */
} second_weight;

/* A product or a sum that an engine forms before its norm may be in f32, or in x's dtype. */
typedef enum extra_step { NO_EXTRA_STEP, EXTRA_STEP_IN_F32, EXTRA_STEP_IN_16_BITS } extra_step;

/* A right dx has the weight in g = dy * weight, and nowhere else. */
typedef enum gradient_weight {
    WEIGHT_IN_G,
    WEIGHT_ON_DX,       /* and not in g */
    WEIGHT_IN_G_AND_DX, /* in both */
    WEIGHT_NOT_IN_MEAN  /* in g, but the mean is that of dy * x_hat */
} gradient_weight;

/* dx = rstd * (of_g * g - of_projection * rstd^rstd_power * x_hat * mean(g * x_hat))
 *      + of_dsum * dsum. All are 0 in a theory that has the right terms. */
typedef struct dx_coefficients {
    double of_g, of_projection, rstd_power, of_dsum;
} dx_coefficients;

/* rstd is the right one times root^of_root * max|x|^of_largest * n^of_width, where root is the
 * right 1 / rstd. */
typedef struct rstd_exponents {
    float of_root, of_largest, of_width;
} rstd_exponents;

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
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): their order is that of a report */
typedef struct norm_theory {
    call_options options;

    /* Other dtypes than the call states. */
    rms_dtype inputs_rounded_to; /* all but the weight and the bias */
    rms_dtype sum_rounded_to;    /* x + residual */
    bool keeps_sum_in_f32;
    rms_dtype weight_rounded_to; /* and the bias */
    bool ignores_weight;
    bool ignores_bias;
    bool ignores_residual;
    bool ignores_gate;
    bool ignores_dsum;
    rms_dtype output_rounded_to;

    /* Every value of these is right, so they are never reported as causes. */
    dx_rounding dx_rounding;
    bool gradient_takes_exact_sum; /* with exact_sum, where our backward takes the rounded one */

    /* Faults in the steps for each element. */
    bool subtracts_mean; /* from x, as LayerNorm does */
    bool uses_variance;  /* it subtracts the mean in the statistic only */
    second_weight second_weight;
    extra_step weight_before_norm; /* and not after it */
    bool bias_before_weight;
    rms_dtype scale_rounded_to; /* weight + weight_offset */
    truncation_mode truncation;
    int64_t unwritten_columns; /* at the end of each group */
    bool gradient_has_mean_term;
    bool gradient_has_constant_root;
    bool rounds_gradient_product; /* dy * weight, to x's dtype */
    gradient_weight gradient_weight;
    extra_step dsum_added_to_dy; /* and not to dx */
    dx_coefficients dx_coefficients;

    /* Faults in the statistic. */
    bool squares_unrounded_sum; /* x + residual, although the numerator takes it rounded */
    rms_dtype squares_rounded_to;
    rms_dtype squares_underflow_in;
    stage_in_dtype overflow;
    bool eps_outside_root;
    bool eps_is_floor;            /* the radicand is max(mean square, eps) */
    bool eps_scales_with_largest; /* eps is multiplied by the largest square */
    bool divides_by_n_minus_1;
    int64_t divisor; /* of the sum of squares; 0 if that is the number of columns */
    unsummed_tail unsummed_tail;
    rstd_exponents rstd_exponents;
    double common_factor; /* multiplies every rstd; 0 if there is none */
    stage_in_dtype narrow_statistic;

    /* These change only the wording. */
    bool eps_is_approximate; /* eps was fitted, and nearby values fit too */
    double eps_bound;        /* unless this is 0, every eps from 0 to nearly this value fits */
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

/* Whether eps is a lower limit of the statistic, and is not added to anything. */
static inline bool clamps_statistic(const norm_theory *theory) {
    return is_l2_clamped(theory) || theory->eps_is_floor;
}

static inline bool has_dx_coefficients(const norm_theory *theory) {
    return theory->dx_coefficients.of_g != 0;
}

static inline bool has_rstd_exponents(const norm_theory *theory) {
    return theory->rstd_exponents.of_root != 0 || theory->rstd_exponents.of_largest != 0;
}

static inline bool has_common_factor(const norm_theory *theory) {
    return theory->common_factor != 0;
}

/* The factor that multiplies every rstd, which is 1 if the theory has none. */
static inline double rstd_factor(const norm_theory *theory) {
    return has_common_factor(theory) ? theory->common_factor : 1;
}

#endif
