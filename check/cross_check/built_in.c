#include "check/cross_check/built_in.h"

#include "check/cases/models.h"
#include "check/length.h"
#include "common/scoped.h"
#include "common/status.h"

/* The features of the cases in one direction that ran, and of those that a side refused although
 * both declare all that they need. */
typedef struct feature_outcomes {
    uint64_t computed, refused;
} feature_outcomes;

static rms_status tally_if_supported(check_tally *tally, case_spec spec,
                                     feature_outcomes *outcomes) {
    spec.seed = (uint32_t)spec.width;
    spec.is_typical = true;
    SCOPED(host_arrays) inputs = {0};
    SCOPED(both_results) results = {0};
    const rms_status status = tally_case(tally, &spec, &inputs, &results);
    if (status == RMS_OK) {
        tally->report.cases++;
        outcomes->computed |= features_shown(&spec);
    }
    if (status != RMS_ERROR_UNSUPPORTED) return status;

    tally->report.unsupported++;
    const uint64_t declared_by_both = shared_features(tally);
    if (features_suffice(declared_by_both, &spec)) {
        tally->report.refused++;
        /* The core serves some features that a side does not declare. */
        outcomes->refused |= features_shown(&spec) & declared_by_both;
    }
    return RMS_OK;
}

/* Where a bias cancels the rest, or SiLU is nearly 0, a right y is many ulp from the exact one.
 * That would drown the figures of all other cases. */
static case_spec without_cancellation(case_spec spec) {
    if (spec.direction == RMS_FORWARD) spec.values = VALUES_POSITIVE;
    return spec;
}

static rms_status tally_model_cases(check_tally *tally, rms_direction direction, rms_dtype dtype,
                                    feature_outcomes *outcomes) {
    case_spec gemma = simple_case(direction, dtype, 4, 2304);
    gemma.options.weight_offset = 1;
    const case_spec llama = with_eps(simple_case(direction, dtype, 32, 576), 1e-5);
    const case_spec mamba = with_groups(
        with_gate(simple_case(direction, dtype, 6, 4096), RMS_GATE_BEFORE, RMS_GATE_SILU), 8);
    const case_spec qwen =
        with_gate(simple_case(direction, dtype, 96, 128), RMS_GATE_AFTER, RMS_GATE_SILU);
    const case_spec image =
        with_layout_of_rows(simple_case(direction, dtype, 40, 96), LAYOUT_IMAGE);
    case_spec two_samples = simple_case(direction, dtype, 3, 1152);
    two_samples.outer[1] = 2;
    const case_spec specs[] = {
        simple_case(direction, dtype, 1, 4096),
        simple_case(direction, dtype, 320, 256),
        simple_case(direction, dtype, 9, 1031), /* No model has this width, which leaves a tail. */
        without_affine(simple_case(direction, dtype, 64, 128)),
        with_residual(simple_case(direction, dtype, 8, 2048)),
        gemma,
        with_early_rounding(llama),
        with_early_rounding(mamba),
        with_early_rounding(qwen),
        with_gate(simple_case(direction, dtype, 32, 128), RMS_GATE_AFTER, RMS_GATE_SIGMOID),
        with_groups(simple_case(direction, dtype, 16, 1024), 8),
        without_cancellation(as_in_wan(image)),
        without_cancellation(as_in_dc_ae(image)),
        without_cancellation(as_adaln(two_samples, BY_SAMPLE)),
        with_statistic(without_affine(simple_case(direction, dtype, 16, 128)), RMS_STATISTIC_L2,
                       1e-6),
        with_exact_sum(simple_case(direction, dtype, 2, 2048)),
    };
    for (int i = 0; i < LENGTH(specs); i++) TRY(tally_if_supported(tally, specs[i], outcomes));
    return RMS_OK;
}

rms_status tally_built_in_cases(check_tally *tally, rms_dtype only_dtype) {
    if (only_dtype && !rms_dtype_feature(only_dtype)) {
        return FAIL(RMS_ERROR_ARGUMENT, "y's dtype is %#x, which is not an rms_dtype",
                    (unsigned)only_dtype);
    }
    static const rms_dtype usual_dtypes[] = {RMS_F32, RMS_BF16, RMS_F16};
    const rms_dtype *dtypes = only_dtype ? &only_dtype : usual_dtypes;
    const int dtype_count = only_dtype ? 1 : LENGTH(usual_dtypes);

    feature_outcomes forward = {0}, backward = {0};
    for (int i = 0; i < dtype_count; i++) {
        TRY(tally_model_cases(tally, RMS_FORWARD, dtypes[i], &forward));
        if (tally->report.forward_only) continue;
        TRY(tally_model_cases(tally, RMS_BACKWARD, dtypes[i], &backward));
    }
    tally->refused_a_feature =
        (forward.refused & ~forward.computed) || (backward.refused & ~backward.computed);
    if (tally->report.cases > 0 || tally->report.refused > 0) return RMS_OK;
    return FAIL(RMS_ERROR_UNSUPPORTED,
                "%s and %s can run no built-in case in common; pick a dtype that both declare",
                rms_device_name(tally->devices[0]), rms_device_name(tally->devices[1]));
}
