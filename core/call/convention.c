#include "core/call/convention.h"

#include "core/call/options.h"
#include "core/runtime/dtypes.h"
#include "core/runtime/versions.h"
#include "core/tensor/tensor.h"

static const struct {
    const char *name;
    rms_convention convention;
} named_conventions[] = {
    {"plain", {.eps = RMS_DEFAULT_EPS}},
    {"llama", {.eps = RMS_DEFAULT_EPS, .rounding = RMS_ROUND_TO_INPUT, .output = RMS_OUTPUT_WIDER}},
    {"gemma", {.eps = RMS_DEFAULT_EPS, .weight_offset = 1}},
    {"t5", {.eps = RMS_DEFAULT_EPS, .rounding = RMS_ROUND_TO_WEIGHT, .output = RMS_OUTPUT_WEIGHT}},
    {"mamba2",
     {.eps = RMS_DEFAULT_EPS,
      .rounding = RMS_ROUND_TO_INPUT,
      .output = RMS_OUTPUT_WIDER,
      .gate_order = RMS_GATE_BEFORE}},
    {"qwen3-next", {.eps = RMS_DEFAULT_EPS, .rounding = RMS_ROUND_TO_INPUT}},
};

const rms_convention *rms_convention_named(const char *name) {
    for (size_t i = 0; name && i < sizeof named_conventions / sizeof *named_conventions; i++)
        if (strcmp(name, named_conventions[i].name) == 0) return &named_conventions[i].convention;
    return NULL;
}

rms_dtype rms_convention_early_rounding(const rms_convention *convention, rms_dtype x,
                                        rms_dtype weight) {
    const rms_dtype target = convention->rounding == RMS_ROUND_TO_WEIGHT && weight ? weight : x;
    const bool rounds = convention->rounding != RMS_ROUND_ONCE && rms_dtype_size(target) == 2;
    return rounds ? target : RMS_DTYPE_NONE;
}

rms_dtype rms_convention_output_dtype(const rms_convention *convention, rms_dtype x,
                                      rms_dtype weight) {
    if (!weight || convention->output == RMS_OUTPUT_INPUT) return x;
    const bool narrows = convention->output == RMS_OUTPUT_WEIGHT && rms_dtype_size(weight) == 2;
    return narrows ? weight : wider_dtype(x, weight);
}

rms_status read_convention(size_t size, const rms_convention *given, rms_convention *convention) {
    if (!given) return FAIL(RMS_ERROR_ARGUMENT, "convention is NULL");
    TRY(rms_struct_read("rms_convention", END_OF(rms_convention, output), given, size, convention,
                        sizeof *convention));
    if ((unsigned)convention->rounding > RMS_ROUND_TO_WEIGHT ||
        (unsigned)convention->output > RMS_OUTPUT_WEIGHT)
        return FAIL(RMS_ERROR_ARGUMENT, "rounding %d or output rule %d is unknown",
                    (int)convention->rounding, (int)convention->output);
    if ((unsigned)convention->gating > RMS_GATE_REQUIRED || USES_RESERVED(convention))
        return refuse_newer("rms_convention");
    TRY(check_choice(RMS_GATE_ORDER, convention->gate_order));
    TRY(check_choice(RMS_GATE_ACTIVATION, convention->gate_activation));
    TRY(check_choice(RMS_STATISTIC, convention->statistic));
    TRY(check_choice(RMS_ACTIVATION, convention->activation));
    TRY(check_factor(convention->factor));
    TRY(check_clamp(convention->statistic, convention->eps));
    return check_eps_and_offset(convention->eps, convention->weight_offset);
}

rms_status follow_convention(norm_call *call, const rms_convention *convention) {
    const bool has_gate = call->tensors[RMS_GATE] != NULL;
    if (convention->gating == RMS_GATE_REQUIRED && !has_gate)
        return FAIL(RMS_ERROR_ARGUMENT, "this norm needs a gate, and the call has none");
    const rms_tensor *weight = call->tensors[RMS_WEIGHT];
    const rms_dtype x_dtype = call->tensors[RMS_X]->layout.dtype;
    const rms_dtype weight_dtype = weight ? weight->layout.dtype : RMS_DTYPE_NONE;

    call_options *options = &call->options;
    options->eps = convention->eps;
    options->weight_offset = convention->weight_offset;
    options->early_rounding = rms_convention_early_rounding(convention, x_dtype, weight_dtype);
    options->gate_order = has_gate ? convention->gate_order : RMS_GATE_AFTER;
    options->gate_activation = has_gate ? convention->gate_activation : RMS_GATE_SILU;
    options->groups = convention->groups;
    options->factor = convention->factor;
    options->statistic = convention->statistic;
    options->activation = convention->activation;
    options->exact_sum = convention->exact_sum && call->tensors[RMS_RESIDUAL];
    call->dtypes[RMS_Y] = rms_convention_output_dtype(convention, x_dtype, weight_dtype);
    /* Where a model lets the weight widen y, the bias widens it too. */
    const rms_tensor *bias = call->tensors[RMS_BIAS];
    if (bias && convention->output != RMS_OUTPUT_INPUT)
        call->dtypes[RMS_Y] = wider_dtype(call->dtypes[RMS_Y], bias->layout.dtype);
    return RMS_OK;
}
