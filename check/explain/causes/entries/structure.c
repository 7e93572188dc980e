/* The causes that change which steps the formula has, or their order. */
#include "check/explain/causes/entries/entries.h"
#include "check/explain/formula/silu.h"
#include "check/length.h"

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

static void propose_second_weight(const proposal_request *request) {
    if (!request->dtypes.weight) return;
    OFFER(request, second_weight, SECOND_WEIGHT_AFTER_ROUNDING);
    if (request->problem->result == RMS_Y && has_16_bits(request->dtypes.output))
        OFFER(request, second_weight, SECOND_WEIGHT_BEFORE_ROUNDING);
}

static void propose_weight_before_norm(const proposal_request *request) {
    if (request->dtypes.weight) OFFER_EXTRA_STEP(request, weight_before_norm);
}

static void propose_bias_before_weight(const proposal_request *request) {
    if (request->dtypes.weight && request->dtypes.bias) propose_flag(request);
}

#define LARGE_MEAN "rows with a large mean"

static const cause_entry entries[] = {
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

    {.code = "weight-twice",
     .field = THEORY_FIELD(second_weight),
     .propose = propose_second_weight,
     .is_rare = true,
     .wording = "the weight is applied twice",
     .revealing_input = RANDOM_WEIGHT},

    {.code = "weight-before-norm",
     .field = THEORY_FIELD(weight_before_norm),
     .propose = propose_weight_before_norm,
     .is_alternative = true,
     .is_rare = true,
     .wording = "the weight is applied before the norm, not after it",
     .revealing_input = RANDOM_WEIGHT},

    {.code = "bias-before-weight",
     .field = THEORY_FIELD(bias_before_weight),
     .propose = propose_bias_before_weight,
     .scope = FOR_Y,
     .is_alternative = true,
     .is_rare = true,
     .wording = "the bias is added before the weight, not after it",
     .revealing_input = RANDOM_WEIGHT},
};

const cause_list structure_causes = {entries, LENGTH(entries)};
