#include "core/call/options.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "common/status.h"
#include "core/call/unrolled.h"
#include "core/runtime/dtypes.h"
#include "core/runtime/text.h"

rms_status check_eps_and_offset(double eps, double weight_offset) {
    if (!(eps >= 0 && eps <= DBL_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "eps is %g, but must be finite and not negative", eps);
    if (!(fabs(weight_offset) <= FLT_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "weight_offset is %g, but must be finite in f32",
                    weight_offset);
    return RMS_OK;
}

rms_status check_factor(double factor) {
    if (factor == 0 || (fabs(factor) >= FLT_MIN && fabs(factor) <= FLT_MAX)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "factor is %g, but must be within f32's normal range", factor);
}

/* Within these limits eps² is a normal double, and its square root is exactly eps. */
rms_status check_clamp(rms_statistic statistic, double eps) {
    if (statistic != RMS_STATISTIC_L2_CLAMPED || eps == 0 || (eps >= 1e-150 && eps <= 1e150))
        return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "eps is %g, but for l2-clamped it must be 0, or between 1e-150 and 1e150", eps);
}

rms_status check_choice(int option, double value) {
    const char *const *choices = rms_options[option].choices;
    for (int i = 0; choices[i]; i++)
        if (value == i) return RMS_OK;
    char known[128] = "";
    for (int i = 0; choices[i]; i++)
        append(known, sizeof known, "%s%d (%s)", i ? " or " : "", i, choices[i]);
    return FAIL(RMS_ERROR_ARGUMENT, "%s %g is unknown: it must be %s", option_name(option), value,
                known);
}

rms_status check_groups(int64_t groups, int64_t width) {
    if (groups < 0)
        return FAIL(RMS_ERROR_ARGUMENT, "groups is %" PRId64 ", but must be a positive integer",
                    groups);
    if (groups == 0 || width % groups == 0) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "a width of %" PRId64 " cannot be cut into %" PRId64 " equal groups", width,
                groups);
}

/* No model has a gate together with one of these, so no backend is asked to compute that. */
static rms_status check_beside_gate(const norm_call *call) {
    static const int excluded[] = {RMS_FACTOR, RMS_ACTIVATION, RMS_EXACT_SUM};
    const char *name = call->tensors[RMS_BIAS] ? role_name(RMS_BIAS) : NULL;
    for (size_t i = 0; i < sizeof excluded / sizeof *excluded && !name; i++)
        if (has_effect(&call->options, excluded[i])) name = option_name(excluded[i]);
    if (!name) return RMS_OK;
    return FAIL(RMS_ERROR_UNSUPPORTED,
                "a call cannot have both a gate and %s: leave the gate out, and apply it yourself",
                name);
}

rms_status check_options(const norm_call *call) {
    TRY(check_eps_and_offset(call->options.eps, call->options.weight_offset));
    UNROLLED EACH_OPTION (o) {
        const rms_option_info *option = &rms_options[o];
        if (!is_option_set(&call->options, o)) continue;
        const double value = option_value(&call->options, o);
        if (option->type == RMS_AS_DTYPE) TRY(check_dtype((rms_dtype)value));
        if (option->type == RMS_AS_CHOICE) TRY(check_choice(o, value));
        if (option->type == RMS_AS_FACTOR) TRY(check_factor(value));
        if (o == RMS_STATISTIC) TRY(check_clamp(call->options.statistic, call->options.eps));
        /* Backward may be given forward's options, though it has no residual for an exact sum. */
        if (option->needs && !call->tensors[option->needs] && takes_option(call->direction, o))
            return FAIL(RMS_ERROR_ARGUMENT, "%s is set, but there is no %s", option_name(o),
                        role_name(option->needs));
    }
    return call->tensors[RMS_GATE] ? check_beside_gate(call) : RMS_OK;
}
