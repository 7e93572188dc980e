/* The causes that only a gradient can have. */
#include "check/explain/causes/entries/entries.h"
#include "check/explain/formula/rounding.h"
#include "check/length.h"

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

static const cause_entry entries[] = {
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
};

const cause_list gradient_causes = {entries, LENGTH(entries)};
