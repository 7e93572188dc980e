/* The table is in the middle of this file. Above it are the functions that its entries name, in the
 * same order. cause.h explains an entry's fields. */
#include "check/explain/causes/table.h"

#include <inttypes.h>
#include <pthread.h>
#include <rmsnorm/runtime.h>
#include <stdlib.h>

#include "check/explain/causes/fits.h"
#include "check/explain/causes/options.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/formula/silu.h"
#include "check/length.h"

/* --- Other dtypes --- */

static void propose_rounded_output(const proposal_request *request) {
    static const rms_dtype dtypes[] = {RMS_BF16, RMS_F16, RMS_F32};
    for (int i = 0; i < LENGTH(dtypes); i++) {
        if (rms_dtype_size(dtypes[i]) < rms_dtype_size(request->dtypes.output) &&
            dtype_holds_sampled_result(request->problem, request->sample, dtypes[i]))
            OFFER(request, output_rounded_to, dtypes[i]);
    }
}

static void propose_rounded_inputs(const proposal_request *request) {
    if (!is_wider_than_16_bits(request->dtypes.input)) return;
    for (int i = 0; i < LENGTH(narrow_dtypes); i++)
        OFFER(request, inputs_rounded_to, narrow_dtypes[i]);
}

static void propose_rounded_sum(const proposal_request *request) {
    if (!is_wider_than_16_bits(request->dtypes.sum)) return;
    for (int i = 0; i < LENGTH(narrow_dtypes); i++)
        OFFER(request, sum_rounded_to, narrow_dtypes[i]);
}

static void propose_if_sum_has_16_bits(const proposal_request *request) {
    if (has_16_bits(request->dtypes.sum)) propose_flag(request);
}

static void propose_exact_sum(const proposal_request *request) {
    if (has_16_bits(request->dtypes.sum))
        OFFER(request, options.exact_sum, !request->base->options.exact_sum);
}

static void describe_exact_sum(text_buffer text, const cause_finding *finding) {
    append_text(text, finding->theory->options.exact_sum
                          ? "the residual sum is normalized before rounding, as with exact_sum"
                          : "the residual sum is normalized after rounding, as without exact_sum");
}

/* This stands in for exact_sum where no call can have that: in backward, and beside a gate. */
static void propose_unrounded_sum(const proposal_request *request) {
    const explain_problem *problem = request->problem;
    if (!request->base->options.exact_sum &&
        (judges_gradient(problem) || problem->call.tensors[RMS_GATE]))
        propose_if_sum_has_16_bits(request);
}

static void propose_gradient_of_exact_sum(const proposal_request *request) {
    if (request->base->options.exact_sum) propose_if_sum_has_16_bits(request);
}

static void propose_rounded_weight(const proposal_request *request) {
    if (!is_wider_than_16_bits(request->dtypes.weight)) return;
    for (int i = 0; i < LENGTH(narrow_dtypes); i++)
        OFFER(request, weight_rounded_to, narrow_dtypes[i]);
}

static void describe_rounded_weight(text_buffer text, const cause_finding *finding) {
    const rms_dtype dtype = finding->theory->weight_rounded_to;
    const bool has_bias = dtypes_of(finding->problem, finding->theory).bias != RMS_DTYPE_NONE;
    append_text(text, "the weight %s rounded to %s", has_bias ? "and the bias are" : "is",
                rms_dtype_name(dtype));
}

static void propose_no_weight(const proposal_request *request) {
    if (request->dtypes.weight != RMS_DTYPE_NONE) propose_flag(request);
}

/* A gradient depends on the bias only through an activation. */
static void propose_no_bias(const proposal_request *request) {
    const bool shows = !judges_gradient(request->problem) || request->base->options.activation;
    if (request->dtypes.bias != RMS_DTYPE_NONE && shows) propose_flag(request);
}

/* --- The steps for each element --- */

static void propose_groups(const proposal_request *request) {
    /* A group of one element gives only its sign, and models have far fewer groups than this. */
    enum { NARROWEST_GROUP = 2, MOST_GROUPS = 1024 };
    const int64_t width = request->problem->shape.width;
    OFFER(request, options.groups, 0);
    for (int64_t groups = 2; groups <= MOST_GROUPS && groups * NARROWEST_GROUP <= width; groups++)
        if (width % groups == 0) OFFER(request, options.groups, groups);
}

/* Trying SiLU is slow, and nearly any y without it has an element that rules it out. */
static void propose_activation(const proposal_request *request) {
    OFFER(request, options.activation, RMS_ACTIVATION_NONE);
    const double *y = request->sample->rows[0].values[RMS_Y];
    for (int64_t i = 0; y && i < request->problem->shape.width; i++)
        if (y[i] < BELOW_ANY_SILU) return;
    OFFER(request, options.activation, RMS_ACTIVATION_SILU);
}

/* With an early rounding, the error bound in formula/steps.h allows for this one already. */
static void propose_rounded_gradient_product(const proposal_request *request) {
    if (has_16_bits(request->dtypes.input) && !request->base->options.early_rounding)
        propose_flag(request);
}

static void propose_dx_rounding(const proposal_request *request) {
    const norm_call *call = &request->problem->call;
    if (request->problem->result != RMS_DX || !has_16_bits(request->dtypes.output)) return;
    if (call->tensors[RMS_DSUM]) OFFER(request, dx_rounding, DX_ROUNDED_BEFORE_DSUM);
    /* With a gate before the norm, the two terms are added before they become part of dx. */
    if (call->tensors[RMS_GATE] && request->base->options.gate_order == RMS_GATE_BEFORE) return;
    OFFER(request, dx_rounding, DX_DSUM_ADDED_LAST);
    if (!call->tensors[RMS_DSUM]) return;
    OFFER(request, dx_rounding, DX_DSUM_ADDED_TO_FIRST);
    OFFER(request, dx_rounding, DX_DSUM_ADDED_TO_SECOND);
}

static void propose_weight_offset(const proposal_request *request) {
    OFFER(request, options.weight_offset, 0);
    /* Through SiLU's slope, a gradient is not linear in the offset, so only the usual one is tried.
     */
    if (judges_gradient(request->problem) && request->base->options.activation) {
        OFFER(request, options.weight_offset, 1);
    } else {
        fit_linear_option(request, 0);
    }
}

static void propose_rounded_scale(const proposal_request *request) {
    if (request->base->options.weight_offset != 0 && has_16_bits(request->dtypes.weight))
        OFFER(request, scale_rounded_to, request->dtypes.weight);
}

static void describe_early_rounding(text_buffer text, const cause_finding *finding) {
    if (finding->theory->options.early_rounding) {
        append_text(text, "there is an early rounding to %s, before the weight",
                    rms_dtype_name(finding->theory->options.early_rounding));
    } else {
        append_text(text, "there is no early rounding before the weight");
    }
}

static double root_of_width(const proposal_request *request) {
    return sqrt((double)group_width_of(request->problem, request->base));
}

static void propose_factor(const proposal_request *request) {
    OFFER(request, options.factor, 0);
    /* An L2 statistic times the root of the width is nearly RMSNorm, so no fit would find that
     * factor. It differs only in its early roundings, and only if it is not a power of two. */
    const double root = root_of_width(request);
    const bool rounds_y_early =
        request->problem->result == RMS_Y && request->base->options.early_rounding;
    if (rounds_y_early && root != ldexp(1, ilogb(root))) OFFER(request, options.factor, root);
    fit_factor(request);
}

/* Whether y's last rounding has nothing left to round. */
static bool ends_with_early_rounding(const proposal_request *request) {
    const call_options *options = &request->base->options;
    const theory_dtypes dtypes = request->dtypes;
    const bool has_gate_after =
        request->problem->call.tensors[RMS_GATE] && options->gate_order == RMS_GATE_AFTER;
    return request->problem->result == RMS_Y && options->early_rounding == dtypes.output &&
           !dtypes.weight && !dtypes.bias && !options->activation && !has_gate_after;
}

static void propose_truncation(const proposal_request *request) {
    const norm_theory *base = request->base;
    if (!has_16_bits(request->dtypes.output) || base->dx_rounding != DX_ROUNDED_ONCE) return;
    if (!ends_with_early_rounding(request)) OFFER(request, truncation, TRUNCATES_OUTPUT);
    if (base->options.early_rounding) OFFER(request, truncation, TRUNCATES_EVERY_ROUNDING);
}

/* If a theory has too few groups, the engine's last group looks like a tail that disagrees with the
 * rest. Calling that tail unwritten would make the false theory fit, so a tail is proposed only
 * with the stated number of groups. */
static void propose_unwritten_tail(const proposal_request *request) {
    if (request->base->options.groups == request->problem->stated.options.groups)
        fit_unwritten_tail(request);
}

static void describe_tail(text_buffer text, int64_t columns, const char *what_happens) {
    static const char heading[] = "a dropped tail: ";
    if (!text_contains(text, heading)) append_text(text, heading);
    if (columns == 1) {
        append_text(text, "the last column is %s", what_happens);
    } else {
        append_text(text, "the last %" PRId64 " columns are %s", columns, what_happens);
    }
}

static void describe_unwritten_tail(text_buffer text, const cause_finding *finding) {
    describe_tail(text, finding->theory->unwritten_columns, "wrong, as if not written");
}

/* --- The statistic --- */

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

static void propose_eps_outside_root(const proposal_request *request) {
    if (!is_l2_clamped(request->base)) propose_flag(request);
}

static void propose_n_minus_1(const proposal_request *request) {
    if (request->base->options.statistic == RMS_STATISTIC_RMS) propose_flag(request);
}

static void describe_unsummed_tail(text_buffer text, const cause_finding *finding) {
    describe_tail(text, finding->theory->unsummed_tail.columns, "left out of the statistic");
}

/* A theory may fit only one number of the statistic to the data: a tail's length, a factor or eps.
 * With two of them, it could match anything on a few rows. */
static bool has_fitted_statistic(const proposal_request *request) {
    const norm_theory *base = request->base, *stated = &request->problem->stated;
    const double factor = base->options.factor;
    const bool has_fitted_factor =
        factor != stated->options.factor && factor != 0 && factor != root_of_width(request);
    return base->unsummed_tail.columns != 0 || has_common_factor(base) || has_fitted_factor ||
           base->options.eps != stated->options.eps;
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
    OFFER(request, options.eps, 0);
    OFFER(request, options.eps, FLT_EPSILON); /* PyTorch's default, which is no short decimal */
    /* A fit cannot tell a tiny eps from 0, but 0 makes NaNs of such a row. */
    if (has_row_of_zeros(request)) OFFER(request, options.eps, SMALLEST_USUAL_EPS);
    fit_eps(request);
}

static void describe_eps(text_buffer text, const cause_finding *finding) {
    append_text(text, "eps is %s%.9g, not %.9g",
                finding->theory->eps_is_approximate ? "about " : "", finding->theory->options.eps,
                finding->problem->stated.options.eps);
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

/* --- The table --- */

#define RANDOM_WEIGHT "a random weight"
#define LARGE_MEAN "rows with a large mean"

/* In place of an option's number, this stands for all the options that have no entry. */
enum { OTHER_OPTIONS = -1 };

/* The search adds causes to a theory in this order. So a cause that is fitted comes after those
 * that its fit depends on, and all causes that change only rstd come last. An entry is a
 * CAUSE_FAULT for y and the gradients, unless it says otherwise. */
static const cause_entry entries[] = {
    /* Other dtypes. */
    {.code = "output-rounded",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(output_rounded_to),
     .propose = propose_rounded_output,
     .scope = FOR_EVERY_RESULT,
     .wording = "the output is rounded to {dtype}"},

    {.code = "inputs-rounded",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(inputs_rounded_to),
     .propose = propose_rounded_inputs,
     .scope = FOR_EVERY_RESULT,
     .wording = "the inputs are rounded to {dtype}"},

    {.code = "sum-rounded",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(sum_rounded_to),
     .propose = propose_rounded_sum,
     .wording = "the residual sum is rounded to {dtype}"},

    {.kind = CAUSE_OPTION,
     .option = RMS_EXACT_SUM,
     .propose = propose_exact_sum,
     .describe = describe_exact_sum},

    {.code = "sum-not-rounded",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(keeps_sum_in_f32),
     .propose = propose_unrounded_sum,
     .is_alternative = true,
     .wording = "the residual sum is normalized before rounding, in f32"},

    /* Our backward takes the stored sum, but autograd takes the one that forward normalized. */
    {.kind = CAUSE_HARMLESS,
     .field = THEORY_FIELD(gradient_takes_exact_sum),
     .propose = propose_gradient_of_exact_sum,
     .scope = FOR_GRADIENTS},

    {.code = "weight-rounded",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(weight_rounded_to),
     .propose = propose_rounded_weight,
     .describe = describe_rounded_weight,
     .revealing_input = RANDOM_WEIGHT},

    {.code = "no-weight",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(ignores_weight),
     .propose = propose_no_weight,
     .is_alternative = true,
     .wording = "no weight is applied",
     .revealing_input = RANDOM_WEIGHT},

    {.code = "no-bias",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(ignores_bias),
     .propose = propose_no_bias,
     .wording = "no bias is added",
     .revealing_input = "a random bias"},

    /* The steps for each element. */
    {.kind = CAUSE_OPTION, .option = RMS_GROUPS, .propose = propose_groups},

    {.kind = CAUSE_OPTION, .option = OTHER_OPTIONS},

    {.kind = CAUSE_OPTION, .option = RMS_ACTIVATION, .propose = propose_activation},

    {.code = "mean-subtracted",
     .field = THEORY_FIELD(subtracts_mean),
     .propose = propose_flag,
     .wording = "the mean is subtracted, as in LayerNorm",
     .revealing_input = LARGE_MEAN},

    {.code = "variance",
     .field = THEORY_FIELD(uses_variance),
     .propose = propose_flag,
     .scope = FOR_Y,
     .is_alternative = true,
     .wording = "the mean is subtracted in the statistic, which makes it a variance",
     .revealing_input = LARGE_MEAN},

    {.code = "gradient-mean-term",
     .field = THEORY_FIELD(gradient_has_mean_term),
     .propose = propose_flag,
     .scope = FOR_GRADIENTS,
     .wording = "the gradient has LayerNorm's mean term: mean(dy * weight) is subtracted"},

    {.code = "gradient-constant-root",
     .field = THEORY_FIELD(gradient_has_constant_root),
     .propose = propose_flag,
     .scope = FOR_GRADIENTS,
     .is_alternative = true,
     .wording = "the gradient treats the root as a constant"},

    {.code = "gradient-product-rounded",
     .field = THEORY_FIELD(rounds_gradient_product),
     .propose = propose_rounded_gradient_product,
     .scope = FOR_GRADIENTS,
     .is_alternative = true,
     .wording = "dy * weight is rounded to 16 bits, as autograd does after an early rounding"},

    /* A right engine may round dx in parts. */
    {.kind = CAUSE_HARMLESS, .field = THEORY_FIELD(dx_rounding), .propose = propose_dx_rounding},

    {.kind = CAUSE_OPTION,
     .option = RMS_WEIGHT_OFFSET,
     .propose = propose_weight_offset,
     .revealing_input = RANDOM_WEIGHT},

    {.code = "scale-rounded",
     .field = THEORY_FIELD(scale_rounded_to),
     .propose = propose_rounded_scale,
     .wording = "weight + offset is rounded to {dtype}"},

    {.kind = CAUSE_OPTION, .option = RMS_EARLY_ROUNDING, .describe = describe_early_rounding},

    {.kind = CAUSE_OPTION,
     .option = RMS_FACTOR,
     .propose = propose_factor,
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "truncation",
     .field = THEORY_FIELD(truncation),
     .propose = propose_truncation,
     .scope = FOR_EVERY_RESULT,
     .wording = "values are truncated, not rounded to nearest"},

    {.code = "unwritten-tail",
     .field = THEORY_FIELD(unwritten_columns),
     .propose = propose_unwritten_tail,
     .describe = describe_unwritten_tail},

    /* The statistic. */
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
     .propose = propose_eps_outside_root,
     .changes_only_rstd = true,
     .wording = "eps is added outside the root",
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "n-minus-1",
     .field = THEORY_FIELD(divides_by_n_minus_1),
     .propose = propose_n_minus_1,
     .changes_only_rstd = true,
     .wording = "the sum of squares is divided by n - 1",
     .revealing_input = ROWS_OF_MANY_SIZES},

    {.code = "unsummed-tail",
     .field = THEORY_FIELD(unsummed_tail),
     .propose = fit_unsummed_tail,
     .scope = FOR_Y,
     .changes_only_rstd = true,
     .describe = describe_unsummed_tail,
     .revealing_input = "large values in the last columns"},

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

_Static_assert(LENGTH(entries) + RMS_OPTIONS <= MOST_CAUSES, "the table may not fit");

/* --- Filling in the options --- */

static cause_table table;

static bool has_entry(int option) {
    for (int i = 0; i < LENGTH(entries); i++)
        if (entries[i].kind == CAUSE_OPTION && entries[i].option == option) return true;
    return false;
}

static void add_to_table(cause_entry entry) {
    cause_entry *added = &table.in_search_order[table.count];
    *added = entry.kind == CAUSE_OPTION ? with_option_defaults(entry) : entry;
    table.in_report_order[table.count++] = added;
}

static int compare_fields(const void *first, const void *second) {
    const cause_entry *const *a = first, *const *b = second;
    return (int)(*a)->field.offset - (int)(*b)->field.offset;
}

static void build_table(void) {
    for (int i = 0; i < LENGTH(entries); i++) {
        if (entries[i].option != OTHER_OPTIONS) {
            add_to_table(entries[i]);
            continue;
        }
        EACH_OPTION (option) {
            if (can_be_cause(option) && !has_entry(option))
                add_to_table((cause_entry){.kind = CAUSE_OPTION, .option = option});
        }
    }
    qsort(table.in_report_order, (size_t)table.count, sizeof(const cause_entry *), compare_fields);
}

const cause_table *all_causes(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_table);
    return &table;
}

/* --- Comparing theories --- */

bool is_same_theory(const norm_theory *a, const norm_theory *b) {
    const cause_table *causes = all_causes();
    for (int i = 0; i < causes->count; i++)
        if (differ_in(&causes->in_search_order[i], a, b)) return false;
    return true;
}

bool has_cause_of_kind(const explain_problem *problem, const norm_theory *theory, cause_kind kind) {
    const cause_table *causes = all_causes();
    for (int i = 0; i < causes->count; i++) {
        const cause_entry *cause = &causes->in_search_order[i];
        if (cause->kind == kind && differ_in(cause, theory, &problem->stated)) return true;
    }
    return false;
}

bool is_right_theory(const explain_problem *problem, const norm_theory *theory) {
    return !has_cause_of_kind(problem, theory, CAUSE_FAULT) &&
           !has_cause_of_kind(problem, theory, CAUSE_OPTION) &&
           !has_cause_of_kind(problem, theory, CAUSE_DTYPE);
}
