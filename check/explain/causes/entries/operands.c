/* The causes that are about the operands: one has another dtype, or is left out. */
#include <rmsnorm/runtime.h>

#include "check/explain/causes/entries/entries.h"
#include "check/explain/formula/rounding.h"
#include "check/length.h"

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

static void propose_no_residual(const proposal_request *request) {
    if (request->problem->call.tensors[RMS_RESIDUAL]) propose_flag(request);
}

static void propose_no_gate(const proposal_request *request) {
    const explain_problem *problem = request->problem;
    if (problem->call.tensors[RMS_GATE] && problem->result != RMS_DGATE) propose_flag(request);
}

static void propose_no_dsum(const proposal_request *request) {
    if (adds_dsum_to_dx(request->problem, request->base)) propose_flag(request);
}

static const cause_entry entries[] = {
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

    {.code = "no-residual",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(ignores_residual),
     .propose = propose_no_residual,
     .is_rare = true,
     .wording = "the residual is not added before the norm"},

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

    {.code = "no-gate",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(ignores_gate),
     .propose = propose_no_gate,
     .is_rare = true,
     .wording = "no gate is applied"},

    {.code = "no-dsum",
     .kind = CAUSE_DTYPE,
     .field = THEORY_FIELD(ignores_dsum),
     .propose = propose_no_dsum,
     .wording = "the residual's gradient, dsum, is not added"},
};

const cause_list operand_causes = {entries, LENGTH(entries)};
