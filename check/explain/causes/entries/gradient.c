/* The causes that only a gradient can have. */
#include "check/explain/causes/entries/entries.h"
#include "check/explain/causes/general_fits.h"
#include "check/explain/formula/rounding.h"
#include "check/length.h"

/* With an early rounding, the error bound in formula/steps.h allows for this one already. */
static void propose_rounded_gradient_product(const proposal_request *request) {
    if (has_16_bits(request->dtypes.input) && !request->base->options.early_rounding)
        propose_flag(request);
}

static void propose_gradient_weight(const proposal_request *request) {
    const norm_theory *base = request->base;
    if (!request->dtypes.weight || base->second_weight || base->weight_before_norm) return;
    OFFER(request, gradient_weight, WEIGHT_ON_DX);
    OFFER(request, gradient_weight, WEIGHT_IN_G_AND_DX);
    /* This changes only one number in each row, so on a few rows it could fit by accident. */
    if (request->sample->row_count >= FEWEST_GROUPS)
        OFFER(request, gradient_weight, WEIGHT_NOT_IN_MEAN);
}

static void describe_gradient_weight(text_buffer text, const cause_finding *finding) {
    static const char *const wordings[] = {
        [WEIGHT_ON_DX] = "the weight multiplies all of dx, where it should multiply dy",
        [WEIGHT_IN_G_AND_DX] = "the weight multiplies dy, then all of dx again",
        [WEIGHT_NOT_IN_MEAN] = "the weight is missing from mean(dy * weight * x_hat)"};
    append_text(text, "%s", wordings[finding->theory->gradient_weight]);
}

static void propose_dsum_added_to_dy(const proposal_request *request) {
    if (request->problem->call.tensors[RMS_DSUM] && !request->base->ignores_dsum)
        OFFER_EXTRA_STEP(request, dsum_added_to_dy);
}

/* Appends a term of a sum, with its sign. */
static void append_term(text_buffer text, double coefficient, const char *term) {
    if (coefficient == 0) return;
    append_text(text, coefficient < 0 ? " - " : " + ");
    if (fabs(coefficient) != 1) append_text(text, "%.9g * ", fabs(coefficient));
    append_text(text, "%s", term);
}

static void describe_dx_coefficients(text_buffer text, const cause_finding *finding) {
    const dx_coefficients coefficients = finding->theory->dx_coefficients;
    char projection[64] = "";
    if (coefficients.rstd_power != 0)
        append_text(TEXT_BUFFER(projection), "rstd^%g * ", coefficients.rstd_power);
    append_text(TEXT_BUFFER(projection), "x_hat * mean(g * x_hat)");

    append_text(text, "the gradient's terms have other coefficients: it is rstd * (");
    if (coefficients.of_g != 1) append_text(text, "%.9g * ", coefficients.of_g);
    append_text(text, "g");
    append_term(text, -coefficients.of_projection, projection);
    append_text(text, ")");
    if (adds_dsum_to_dx(finding->problem, finding->theory))
        append_term(text, coefficients.of_dsum, "dsum");
    append_text(text, ", where g is dy * weight");
}

static void propose_dx_rounding(const proposal_request *request) {
    const bool adds_dsum = adds_dsum_to_dx(request->problem, request->base);
    if (request->problem->result != RMS_DX || !has_16_bits(request->dtypes.output)) return;
    if (adds_dsum) OFFER(request, dx_rounding, DX_ROUNDED_BEFORE_DSUM);
    /* With a gate before the norm, the two terms are added before they become part of dx. */
    if (uses_gate(request->problem, request->base) &&
        request->base->options.gate_order == RMS_GATE_BEFORE)
        return;
    OFFER(request, dx_rounding, DX_DSUM_ADDED_LAST);
    if (!adds_dsum) return;
    OFFER(request, dx_rounding, DX_DSUM_ADDED_TO_FIRST);
    OFFER(request, dx_rounding, DX_DSUM_ADDED_TO_SECOND);
}

static const cause_entry entries[] = {
    {.code = "dsum-through-norm",
     .field = THEORY_FIELD(dsum_added_to_dy),
     .propose = propose_dsum_added_to_dy,
     .scope = FOR_GRADIENTS,
     .is_rare = true,
     .wording = "the residual's gradient, dsum, is added to dy and goes through the norm, where it "
                "should be added to dx"},

    {.code = "gradient-weight",
     .field = THEORY_FIELD(gradient_weight),
     .propose = propose_gradient_weight,
     .scope = FOR_GRADIENTS,
     .is_rare = true,
     .describe = describe_gradient_weight,
     .revealing_input = RANDOM_WEIGHT},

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
     .wording = "dy * weight is rounded to 16 bits, as autograd does after an early rounding",
     .remedy = "if forward rounds early too, state that early rounding"},

    {.code = "gradient-terms",
     .field = THEORY_FIELD(dx_coefficients),
     .propose = fit_dx_coefficients,
     .scope = FOR_GRADIENTS,
     .is_alternative = true,
     .is_rare = true,
     .describe = describe_dx_coefficients,
     .revealing_input = ROWS_OF_MANY_SIZES},

    /* A right engine may round dx in parts. */
    {.kind = CAUSE_HARMLESS, .field = THEORY_FIELD(dx_rounding), .propose = propose_dx_rounding},
};

const cause_list gradient_causes = {entries, LENGTH(entries)};
