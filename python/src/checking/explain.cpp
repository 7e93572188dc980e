#include "python/src/checking/explain.h"

#include <cmath>

#include <rmsnorm/explain.h>

#include "common/call.h"
#include "python/src/call/options.h"
#include "python/src/checking/judged_call.h"

namespace {

// The call as the user stated it, with its defaults filled in. The engine's results are left out,
// so that the outputs get the dtypes that we would give them.
rms_args resolve_stated_call(rms_args call) {
    EACH_OUTPUT (r) call.tensors[r] = nullptr;
    require_ok(rms_resolve(&call));
    return call;
}

// The public functions call y's dtype just `dtype`.
nb::str dtype_keyword(rms_role role) {
    return role == RMS_Y ? nb::str("dtype") : nb::str("{}_dtype").format(role_name(role));
}

// The two axes exclude each other, so a change of one is a change of both.
void add_changed_axes(nb::dict &changes, const rms_explanation &explanation, const rms_args &call,
                      const rms_args &stated) {
    const double axis = explanation.options[RMS_AXIS];
    const double channel_axis = explanation.options[RMS_CHANNEL_AXIS];
    if (channel_axis == 0) {
        if (axis != stated.options[RMS_AXIS]) changes["axis"] = static_cast<int>(axis);
    } else if (channel_axis != stated.options[RMS_CHANNEL_AXIS]) {
        changes["channel_axis"] =
            static_cast<int>(channel_axis) + rms_tensor_shape(call.tensors[RMS_X]).rank;
        if (!std::isnan(call.options[RMS_AXIS])) changes["axis"] = nb::none();
    }
}

// Returns the keywords to change in the stated call so that it gives the engine's results.
nb::dict keywords_that_reproduce(const rms_explanation &explanation, const rms_args &call) {
    const rms_args stated = resolve_stated_call(call);
    nb::dict changes = changed_options(stated.options, explanation.options, explanation.dtypes);
    add_changed_axes(changes, explanation, call, stated);
    EACH_ROLE (r) {
        const rms_dtype dtype = explanation.dtypes[r];
        if (dtype == stated.dtypes[r]) continue;
        if (dtype) {
            changes[dtype_keyword(r)] = dtype_to_python(dtype);
        } else if (!rms_roles[r].is_output) { // the engine ignores this input
            changes[role_name(r)] = nb::none();
        }
    }
    return changes;
}

nb::dict wrong_counts(const rms_explanation &explanation, const rms_args &call) {
    nb::dict by_result;
    EACH_OUTPUT (r) {
        if (call.tensors[r]) by_result[role_name(r)] = explanation.wrong[r];
    }
    return by_result;
}

nb::tuple cause_codes(const rms_explanation &explanation) {
    nb::list codes;
    for (int32_t i = 0; i < explanation.code_count; i++) codes.append(explanation.codes[i]);
    return nb::tuple(codes);
}

// Returns the fields of an rmsnorm.Explanation.
nb::dict explain(const nb::kwargs &keywords) {
    const judged_call call(keywords);
    rms_explain_args args{};
    args.size = sizeof args;
    args.call = &call.args();
    rms_explanation explanation;
    call.run([&] { return rms_explain(&args, &explanation); });

    nb::dict fields;
    fields["passed"] = explanation.passed;
    fields["inconclusive"] = explanation.inconclusive;
    fields["cause"] = explanation.cause;
    fields["codes"] = cause_codes(explanation);
    fields["options"] = nb::none();
    if (explanation.reproduced)
        fields["options"] = keywords_that_reproduce(explanation, call.args());
    fields["evidence"] = explanation.evidence;
    fields["advice"] = explanation.advice;
    fields["wrong"] = wrong_counts(explanation, call.args());
    return fields;
}

} // namespace

void bind_explain(nb::module_ &module) { module.def("explain", explain); }
