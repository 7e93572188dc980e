#include "check/oracle/oracle.h"

#include "check/oracle/backward_bounds.h"
#include "check/oracle/clamp.h"
#include "check/oracle/exact.h"
#include "check/oracle/forward_bounds.h"
#include "common/status.h"

/* Gives `sums` the values that a call with exact_sum normalizes, as its x. */
static rms_status compute_unrounded_sum(const bounded_call *call, host_arrays *sums) {
    const case_spec as_added = with_dtype(call->spec, RMS_X, dtype_of_addition(&call->spec));
    TRY(allocate_array(&as_added, RMS_X, sums));
    const double *exact = call->expected->of[RMS_SUM].exact;
    const int64_t elements = shape_of(&as_added, RMS_X).elements;
    for (int64_t i = 0; i < elements; i++)
        rms_store(sums->of[RMS_X], dtype_of(&as_added, RMS_X), i, exact[i]);
    return RMS_OK;
}

static void replace_x_with_sum(bounded_call *call, void *sum, rms_dtype dtype) {
    call->inputs.of[RMS_X] = sum;
    call->spec = with_dtype(call->spec, RMS_X, dtype);
    call->spec = without_operand(without_operand(call->spec, RMS_RESIDUAL), RMS_SUM);
    call->spec.options.exact_sum = false;
}

rms_status expect_results(rms_device *reference, const case_spec *spec, const host_arrays *inputs,
                          const host_arrays *outputs, uint32_t promises, expectation *expected) {
    TRY(prepare_expectation(spec, expected));
    SCOPED(bounded_call) call = call_to_bound(spec, inputs, promises, expected);
    SCOPED(host_arrays) unrounded = {0};
    if (has_operand(spec, RMS_SUM)) bound_sum(&call);
    if (spec->options.exact_sum) {
        TRY(compute_unrounded_sum(&call, &unrounded));
        replace_x_with_sum(&call, unrounded.of[RMS_X], dtype_of_addition(spec));
    } else if (has_operand(spec, RMS_SUM)) {
        replace_x_with_sum(&call, outputs->of[RMS_SUM], dtype_of(spec, RMS_SUM));
    }

    host_arrays exact = {0};
    EACH_CASE_OUTPUT (role, &call.spec) exact.of[role] = expected->of[role].exact;
    TRY(compute_exact(reference, &call.spec, &call.inputs, exact));
    TRY(prepare_bounded_call(reference, &call));
    if (spec->direction == RMS_FORWARD) {
        bound_y(&call);
        return RMS_OK;
    }
    TRY(follow_device_at_clamp(reference, &call, outputs));
    return bound_gradients(&call);
}

bool expects_the_same(const case_spec *spec, uint32_t promises, uint32_t other_promises) {
    const bool follows_outputs =
        has_operand(spec, RMS_SUM) ||
        (spec->direction == RMS_BACKWARD && spec->options.statistic == RMS_STATISTIC_L2_CLAMPED);
    return !follows_outputs && !((promises ^ other_promises) & PROMISES_IN_ERROR_MODEL);
}
