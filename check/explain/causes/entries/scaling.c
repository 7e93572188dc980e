/* The causes that change how x_hat is scaled, rounded and stored. */
#include <rmsnorm/runtime.h>

#include "check/explain/causes/entries/entries.h"
#include "check/explain/causes/fits.h"
#include "check/explain/formula/rounding.h"
#include "check/length.h"

static void propose_weight_offset(const proposal_request *request) {
    OFFER(request, options.weight_offset, 0);
    /* A gradient through SiLU is not linear in the offset, so the offset cannot be fitted. Only the
     * usual offset of 1 is tried. */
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
        uses_gate(request->problem, request->base) && options->gate_order == RMS_GATE_AFTER;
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

static void describe_unwritten_tail(text_buffer text, const cause_finding *finding) {
    describe_tail(text, finding->theory->unwritten_columns, "wrong, as if not written");
}

static const cause_entry entries[] = {
    {.kind = CAUSE_OPTION,
     .option = RMS_WEIGHT_OFFSET,
     .propose = propose_weight_offset,
     .revealing_input = RANDOM_WEIGHT},

    {.code = "scale-rounded",
     .field = THEORY_FIELD(scale_rounded_to),
     .propose = propose_rounded_scale,
     .wording = "weight + offset is rounded to {dtype}",
     .remedy = "to judge the rest, give that rounded sum as the weight, with no offset"},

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
};

const cause_list scaling_causes = {entries, LENGTH(entries)};
