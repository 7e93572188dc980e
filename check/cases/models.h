/* The options of the norms that image and video models have, for the conformance suite and for
 * rms_check's built-in cases. Each function takes a case that already has its sizes. */
#ifndef CHECK_CASES_MODELS_H
#define CHECK_CASES_MODELS_H

#include <math.h>

#include "check/cases/spec.h"

/* The norm of Wan's VAE and of its relatives, with the SiLU that follows it. */
static inline case_spec as_in_wan(case_spec spec) {
    spec = with_statistic(spec, RMS_STATISTIC_L2_CLAMPED, 1e-12);
    return with_early_rounding(with_silu(with_factor(spec, sqrt((double)spec.width))));
}

static inline case_spec as_in_dc_ae(case_spec spec) {
    return with_early_rounding(with_bias(with_eps(spec, 1e-5)));
}

/* The outer axes along which an operand changes, for an x of [1, samples, tokens, width]. */
enum {
    SHARED = 0,
    BY_SAMPLE = 1 << 1,
    BY_POSITION = 1 << 2, /* The rows of one sum are then not consecutive. */
    BY_TOKEN = BY_SAMPLE | BY_POSITION
};

/* norm(x) * (1 + s) + t, as diffusion transformers have it. s and t change along these axes. */
static inline case_spec as_adaln(case_spec spec, axis_set axes) {
    spec.options.weight_offset = 1;
    spec = with_modulation(with_modulation(with_bias(spec), RMS_WEIGHT, axes), RMS_BIAS, axes);
    return with_early_rounding(spec);
}

#endif
