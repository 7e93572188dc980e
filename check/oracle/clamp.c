#include "check/oracle/clamp.h"

#include <string.h>

#include "check/oracle/exact.h"
#include "common/status.h"

/* The core takes no larger eps for l2-clamped. */
#define GREATEST_EPS 1e150

static bool has_clamp(const bounded_call *call) {
    return call->spec.options.statistic == RMS_STATISTIC_L2_CLAMPED && call->spec.options.eps > 0;
}

/* How far the group's norm is above eps, as a fraction of eps. */
static double excess_over_clamp(const bounded_call *call, const row_group *group) {
    double squares = 0;
    for (int64_t index = group->start; index < group->end; index++)
        squares += call->x_hat[index] * call->x_hat[index];
    return sqrt(squares) * (group->divisor / call->spec.options.eps) - 1;
}

/* A norm errs no more than x_hat does. */
static double error_of_norm(const bounded_call *call) { return x_hat_error(&call->model); }

bool is_surely_clamped(const bounded_call *call, const row_group *group) {
    return has_clamp(call) && excess_over_clamp(call, group) < -error_of_norm(call);
}

/* Returns the start of the next group that may fall on either side, or -1. */
static int64_t next_near_clamp(const bounded_call *call, int64_t start) {
    const int64_t elements = shape_of(&call->spec, RMS_X).elements;
    for (; start < elements; start += call->group_width) {
        const row_group group = row_group_at(call, start);
        if (fabs(excess_over_clamp(call, &group)) <= error_of_norm(call)) return start;
    }
    return -1;
}

/* How far the device's results for one group are from these. An element that is rightly rounded
 * counts for nothing, even if it has overflowed. */
static double distance_from(const bounded_call *call, const case_spec *spec, int64_t start,
                            const host_arrays *outputs, const host_arrays *exact) {
    double distance = 0;
    EACH_CASE_OUTPUT (role, spec) {
        const rms_dtype dtype = dtype_of(&call->spec, role);
        const double *values = exact->of[role];
        for (int64_t index = start; index < start + call->group_width; index++) {
            const double actual = rms_load(outputs->of[role], dtype, index);
            if (actual != rms_round(values[index], dtype)) distance += fabs(actual - values[index]);
        }
    }
    return distance;
}

/* `side` is a backward whose eps puts all of the groups in question on one side of the clamp. */
static rms_status take_side_where_nearer(rms_device *reference, const bounded_call *call,
                                         const case_spec *side, const host_arrays *outputs) {
    SCOPED(host_arrays) of_side = {0};
    host_arrays so_far = {0};
    EACH_CASE_OUTPUT (role, side) {
        TRY(allocate_array(side, role, &of_side));
        so_far.of[role] = call->expected->of[role].exact;
    }
    TRY(compute_exact(reference, side, &call->inputs, of_side));
    for (int64_t start = next_near_clamp(call, 0); start >= 0;
         start = next_near_clamp(call, start + call->group_width)) {
        if (!(distance_from(call, side, start, outputs, &of_side) <
              distance_from(call, side, start, outputs, &so_far)))
            continue;
        EACH_CASE_OUTPUT (role, side) {
            memcpy((double *)so_far.of[role] + start, (double *)of_side.of[role] + start,
                   (size_t)call->group_width * sizeof(double));
        }
    }
    return RMS_OK;
}

rms_status follow_device_at_clamp(rms_device *reference, const bounded_call *call,
                                  const host_arrays *outputs) {
    const bool can_jump = has_operand(&call->spec, RMS_DX) || has_operand(&call->spec, RMS_DGATE);
    if (!has_clamp(call) || !can_jump || next_near_clamp(call, 0) < 0) return RMS_OK;
    case_spec spec = call->spec;
    EACH_CASE_OUTPUT (role, &call->spec)
        spec.operands[role].dtype = is_reduced(role) ? RMS_DTYPE_NONE : RMS_F64;

    /* Moving eps moves the clamped results by as much, which their bounds have room for. */
    const double just_above = fmin(spec.options.eps * (1 + error_of_norm(call)), GREATEST_EPS);
    const case_spec clamped = with_eps(spec, just_above), unclamped = with_eps(spec, 0);
    TRY(take_side_where_nearer(reference, call, &clamped, outputs));
    return take_side_where_nearer(reference, call, &unclamped, outputs);
}
