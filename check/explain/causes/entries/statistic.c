/* The causes that change only rstd. */
#include "check/explain/causes/entries/entries.h"
#include "check/explain/causes/fits.h"
#include "check/explain/causes/general_fits.h"
#include "check/length.h"

static bool computes_with(const proposal_request *request, rms_dtype dtype) {
    return request->dtypes.input == dtype || request->dtypes.output == dtype;
}

static rms_dtype likely_accumulator(const proposal_request *request) {
    return request->dtypes.output == RMS_F64 ? RMS_F64 : RMS_F32;
}

static void propose_rounded_squares(const proposal_request *request) {
    for (int i = 0; i < LENGTH(narrow_dtypes); i++) {
        if (computes_with(request, narrow_dtypes[i]))
            OFFER(request, squares_rounded_to, narrow_dtypes[i]);
    }
}

static void propose_underflow(const proposal_request *request) {
    OFFER(request, squares_underflow_in, likely_accumulator(request));
}

/* bf16 needs no proposal of its own, since it has the range of f32. */
static void propose_overflow(const proposal_request *request) {
    static const rstd_stage stages[] = {STAGE_SUM_OF_SQUARES, STAGE_SQUARE};
    for (int i = 0; i < LENGTH(stages); i++) {
        OFFER(request, overflow, (stage_in_dtype){likely_accumulator(request), stages[i]});
        if (computes_with(request, RMS_F16))
            OFFER(request, overflow, (stage_in_dtype){RMS_F16, stages[i]});
    }
}

static void describe_statistic(text_buffer text, const cause_finding *finding) {
    const char *const *names = rms_options[RMS_STATISTIC].choices;
    const norm_theory *theory = finding->theory;
    append_text(text, "statistic is %s, not %s",
                theory->either_l2_form_fits ? "l2 or l2-clamped" : names[theory->options.statistic],
                names[finding->problem->stated.options.statistic]);
}

static void propose_if_eps_is_added(const proposal_request *request) {
    if (!is_l2_clamped(request->base)) propose_flag(request);
}

static void propose_n_minus_1(const proposal_request *request) {
    if (request->base->options.statistic == RMS_STATISTIC_RMS) propose_flag(request);
}

static void describe_unsummed_tail(text_buffer text, const cause_finding *finding) {
    describe_tail(text, finding->theory->unsummed_tail.columns, "left out of the statistic");
}

/* A theory may fit only one number of the statistic to the data: a tail's length, a divisor, an
 * exponent, a factor or eps. With two of them, it could match anything on a few rows. */
static bool has_fitted_statistic(const proposal_request *request) {
    const norm_theory *base = request->base, *stated = &request->problem->stated;
    const double factor = base->options.factor;
    const bool has_fitted_factor =
        factor != stated->options.factor && factor != 0 && factor != root_of_width(request);
    return base->unsummed_tail.columns != 0 || base->divisor != 0 || has_rstd_exponents(base) ||
           has_common_factor(base) || has_fitted_factor || base->options.eps != stated->options.eps;
}

static void propose_divisor(const proposal_request *request) {
    if (request->base->options.statistic == RMS_STATISTIC_RMS && !has_fitted_statistic(request))
        fit_divisor(request);
}

static void describe_divisor(text_buffer text, const cause_finding *finding) {
    const int64_t width = group_width_of(finding->problem, finding->theory);
    const int64_t divisor = finding->theory->divisor, multiple = divisor & -divisor;
    append_text(text, "the sum of squares is divided by %" PRId64 ", not %" PRId64, divisor, width);
    if (divisor > width && divisor - width < multiple)
        append_text(text, ", as if the width were padded");
}

static void propose_unsummed_tail(const proposal_request *request) {
    if (!request->base->divisor) fit_unsummed_tail(request);
}

static void propose_rstd_exponents(const proposal_request *request) {
    if (!has_fitted_statistic(request)) fit_rstd_exponents(request);
}

static void append_power(text_buffer product, const char *base, double exponent) {
    if (exponent == 0) return;
    separate_text(product, " * ");
    append_text(product, "%s", base);
    if (exponent != 1) append_text(product, "^%g", exponent);
}

static void describe_rstd_exponents(text_buffer text, const cause_finding *finding) {
    const rstd_exponents exponents = finding->theory->rstd_exponents;
    const bool is_l2 = finding->theory->options.statistic != RMS_STATISTIC_RMS;
    const char *radicand = is_l2 ? "(sum of squares + eps)" : "(mean square + eps)";
    char product[128] = "";
    append_power(TEXT_BUFFER(product), radicand, (exponents.of_root - 1) / 2);
    append_power(TEXT_BUFFER(product), "max|x|", exponents.of_largest);
    append_power(TEXT_BUFFER(product), "n", exponents.of_width);
    if (*product) {
        append_text(text, "x is multiplied by %s, not by %s^-0.5", product, radicand);
    } else {
        append_text(text, "x is not normalized");
    }
}

static bool has_row_of_zeros(const proposal_request *request) {
    const int64_t width = request->problem->shape.width;
    for (int row = 0; row < request->sample->row_count; row++) {
        const double *x = request->sample->rows[row].values[RMS_X];
        int64_t zeros = 0;
        while (zeros < width && x[zeros] == 0) zeros++;
        if (zeros == width) return true;
    }
    return false;
}

static void propose_eps(const proposal_request *request) {
    if (has_fitted_statistic(request)) return;
    /* Of several values that fit equally well, the search keeps the first. */
    OFFER(request, options.eps, RMS_DEFAULT_EPS);
    OFFER(request, options.eps, 0);
    OFFER(request, options.eps, FLT_EPSILON); /* PyTorch's default, which is no short decimal */
    /* A fit cannot tell a tiny eps from 0, but 0 makes NaNs of such a row. */
    if (has_row_of_zeros(request)) OFFER(request, options.eps, SMALLEST_USUAL_EPS);
    fit_eps(request);
}

static void describe_eps(text_buffer text, const cause_finding *finding) {
    const norm_theory *theory = finding->theory;
    const double stated = finding->problem->stated.options.eps;
    if (theory->eps_bound >= stated && theory->eps_bound > 0) {
        append_text(text, "eps is less than the stated %.9g", stated);
    } else if (theory->eps_bound > 0) {
        append_text(text, "eps is less than %.9g, not %.9g", theory->eps_bound, stated);
    } else {
        append_text(text, "eps is %s%.9g, not %.9g", theory->eps_is_approximate ? "about " : "",
                    theory->options.eps, stated);
    }
}

static void propose_common_factor(const proposal_request *request) {
    if (!has_fitted_statistic(request)) fit_common_factor(request);
}

static void describe_common_factor(text_buffer text, const cause_finding *finding) {
    append_text(text, "every row is scaled by %.15g", finding->theory->common_factor);
}

/* This cause lets each row's rstd take any of several values, so it counts as a fitted number. */
static void propose_narrow_statistic(const proposal_request *request) {
    static const rstd_stage stages[] = {STAGE_RSTD, STAGE_ROOT, STAGE_RADICAND, STAGE_MEAN_SQUARE,
                                        STAGE_SUM_OF_SQUARES};
    if (has_fitted_statistic(request)) return;
    for (int i = 0; i < LENGTH(narrow_dtypes); i++) {
        for (int k = 0; k < LENGTH(stages); k++)
            OFFER(request, narrow_statistic, (stage_in_dtype){narrow_dtypes[i], stages[k]});
    }
}

static const cause_entry entries[] = {
    {.kind = CAUSE_OPTION,
     .option = RMS_STATISTIC,
     .changes_only_rstd = true,
     .describe = describe_statistic,
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "statistic-of-unrounded-sum",
     .field = THEORY_FIELD(squares_unrounded_sum),
     .propose = propose_if_sum_has_16_bits,
     .changes_only_rstd = true,
     .wording = "the statistic takes the residual sum before rounding"},

    {.code = "squares-in-16-bits",
     .field = THEORY_FIELD(squares_rounded_to),
     .propose = propose_rounded_squares,
     .changes_only_rstd = true,
     .explains_zeros = true,
     .wording = "the statistic's squares are kept in 16 bits ({dtype})"},

    {.code = "squares-underflow",
     .field = THEORY_FIELD(squares_underflow_in),
     .propose = propose_underflow,
     .is_alternative = true,
     .changes_only_rstd = true,
     .explains_zeros = true,
     .wording = "the squares underflow {dtype}"},

    {.code = "squares-overflow",
     .field = THEORY_FIELD(overflow),
     .propose = propose_overflow,
     .changes_only_rstd = true,
     .explains_zeros = true,
     .wording = "the squares overflow {dtype}"},

    {.code = "eps-outside-root",
     .field = THEORY_FIELD(eps_outside_root),
     .propose = propose_if_eps_is_added,
     .changes_only_rstd = true,
     .wording = "eps is added outside the root",
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "eps-as-floor",
     .field = THEORY_FIELD(eps_is_floor),
     .propose = propose_if_eps_is_added,
     .is_alternative = true,
     .changes_only_rstd = true,
     .is_rare = true,
     .wording = "the root is taken of max(mean square, eps), not of their sum",
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "eps-after-scaling",
     .field = THEORY_FIELD(eps_scales_with_largest),
     .propose = propose_if_eps_is_added,
     .scope = FOR_Y,
     .is_alternative = true,
     .changes_only_rstd = true,
     .is_rare = true,
     .wording = "eps is added after x is divided by its largest element",
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "n-minus-1",
     .field = THEORY_FIELD(divides_by_n_minus_1),
     .propose = propose_n_minus_1,
     .changes_only_rstd = true,
     .wording = "the sum of squares is divided by n - 1",
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "divisor",
     .field = THEORY_FIELD(divisor),
     .propose = propose_divisor,
     .is_alternative = true,
     .changes_only_rstd = true,
     .is_rare = true,
     .describe = describe_divisor,
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "unsummed-tail",
     .field = THEORY_FIELD(unsummed_tail),
     .propose = propose_unsummed_tail,
     .scope = FOR_Y,
     .changes_only_rstd = true,
     .describe = describe_unsummed_tail,
     .revealing_input = "large values in the last columns"},

    {.code = "rstd-powers",
     .field = THEORY_FIELD(rstd_exponents),
     .propose = propose_rstd_exponents,
     .scope = FOR_Y,
     .changes_only_rstd = true,
     .is_rare = true,
     .describe = describe_rstd_exponents,
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.kind = CAUSE_OPTION,
     .option = RMS_EPS,
     .propose = propose_eps,
     .changes_only_rstd = true,
     .describe = describe_eps,
     .revealing_input = ROWS_OF_MANY_SIZES},

    /* This says how a result differs, and not why, so it is reported as "no known cause". It is
     * here to keep an unknown change of scale from passing for a known one, where fit_factor finds
     * too little evidence for the option. */
    {.code = "common-factor",
     .field = THEORY_FIELD(common_factor),
     .propose = propose_common_factor,
     .changes_only_rstd = true,
     .describe = describe_common_factor,
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "statistic-in-16-bits",
     .field = THEORY_FIELD(narrow_statistic),
     .propose = propose_narrow_statistic,
     .scope = FOR_Y,
     .changes_only_rstd = true,
     .wording = "the statistic is kept in 16 bits ({dtype})"},
};

const cause_list statistic_causes = {entries, LENGTH(entries)};
