// What Python needs to judge a function: the explanation, a comparison, and the conformance cases.
#include <exception>
#include <vector>

#include <rmsnorm/explain.h>

#include "native.h"

namespace {

// As a keyword of rms_norm would have it.
nb::object option_value(const rms_option_info &option, double value) {
    const auto whole = static_cast<int64_t>(value);
    switch (option.type) {
    case RMS_AS_NUMBER: return nb::float_(value);
    case RMS_AS_AXIS: return nb::int_(whole);
    case RMS_AS_COUNT: return nb::int_(whole ? whole : 1);
    case RMS_AS_DTYPE: return text(long_name(static_cast<rms_dtype>(whole)));
    case RMS_AS_CHOICE: return text(option.choices[whole]);
    case RMS_AS_BOOL: break;
    }
    return nb::bool_(value != 0);
}

// Those that differ from `usual`, and the choices of an operand that is there.
nb::dict options_of(const double *options, const double *usual, const rms_dtype *dtypes) {
    nb::dict found;
    for (int o = 0; o < RMS_OPTIONS; o++) {
        const rms_option_info &option = rms_options[o];
        if (o != RMS_AXIS && options[o] != usual[o] &&
            (!option.needs || dtypes[option.needs] || options[o] == 0))
            found[option.field.name] = option_value(option, options[o]);
    }
    return found;
}

nb::dict explain(nb::handle arrays, const nb::kwargs &keywords) {
    judged_call judged(arrays, keywords);
    const rms_args &call = judged.call.args;
    const rms_explain_args args = {sizeof args, &call, nullptr, nullptr, nullptr};
    rms_explanation e;
    judged.run([&] { return rms_explain(&args, &e); });

    nb::dict fields, wrong;
    rms_args stated = call;
    for (int r = RMS_X; r < RMS_ROLES; r++) {
        if (!rms_roles[r].is_output) continue;
        if (call.tensors[r]) wrong[rms_roles[r].field.name] = e.wrong[r];
        stated.tensors[r] = nullptr;
    }
    require(rms_resolve(&stated));
    nb::dict changes = options_of(e.options, stated.options, e.dtypes);
    for (int r = RMS_X; r < RMS_ROLES; r++) {
        const char *name = rms_roles[r].field.name;
        if (e.dtypes[r] == stated.dtypes[r] || (rms_roles[r].is_output && !e.dtypes[r])) continue;
        const nb::str key = !e.dtypes[r] ? nb::str(name)
                            : r == RMS_Y ? nb::str("dtype")
                                         : nb::str("{}_dtype").format(name);
        changes[key] = text(long_name(e.dtypes[r]));
    }
    fields["passed"] = e.passed;
    fields["inconclusive"] = e.inconclusive;
    fields["cause"] = e.cause;
    fields["options"] = e.reproduced ? nb::object(changes) : nb::none();
    fields["evidence"] = e.evidence;
    fields["advice"] = e.advice;
    fields["wrong"] = wrong;
    return fields;
}

nb::dict compare(nb::handle arrays, const nb::kwargs &keywords) {
    judged_call judged(arrays, keywords);
    const rms_tensor *const *tensors = judged.call.args.tensors;
    rms_difference difference;
    int64_t beyond = 0;
    judged.run(
        [&] { return rms_compare(tensors[RMS_X], tensors[RMS_Y], {}, &difference, &beyond); });
    return describe(difference);
}

// float64 holds the values of every dtype.
nb::object values_of(const rms_tensor *tensor) {
    const rms_shape shape = rms_tensor_shape(tensor);
    const std::vector<size_t> dims(shape.dims, shape.dims + shape.rank);
    std::vector<double> values(static_cast<size_t>(rms_tensor_count(tensor)));
    require(rms_tensor_read(tensor, values.data(), RMS_F64, rms_tensor_count(tensor), nullptr));
    return nb::ndarray<nb::numpy, double>(values.data(), dims.size(), dims.data())
        .cast(nb::rv_policy::copy);
}

// Calls visit(text, inputs, options) for each case that needs only this dtype and what is named.
void visit_cases(nb::handle visit, const char *dtype, nb::handle names, bool full_range) {
    uint64_t features = rms_dtype_feature(rms_dtype_named(dtype));
    for (const rms_role_info &role : rms_roles)
        if (PySequence_Contains(names.ptr(), nb::str(role.field.name).ptr()) == 1)
            features |= role.feature;
    for (const rms_option_info &option : rms_options)
        if (PySequence_Contains(names.ptr(), nb::str(option.field.name).ptr()) == 1)
            features |= option.feature;
    struct visitor {
        nb::handle visit;
        std::exception_ptr failure; // it must not unwind through C
    } state{visit, {}};
    const auto each = [](void *user, const char *words, const rms_args *call) noexcept {
        auto &visited = *static_cast<visitor *>(user);
        try {
            nb::dict inputs;
            for (int r = RMS_X; r < RMS_ROLES; r++)
                if (call->tensors[r]) inputs[rms_roles[r].field.name] = values_of(call->tensors[r]);
            visited.visit(words, inputs,
                          options_of(call->options, rms_args_defaults().options, call->dtypes));
            return RMS_OK;
        } catch (...) {
            visited.failure = std::current_exception();
            return RMS_ERROR_ARGUMENT;
        }
    };
    const rms_status status =
        rms_visit_cases(features, full_range ? RMS_PROMISE_FULL_RANGE : 0, each, &state);
    if (state.failure) std::rethrow_exception(state.failure);
    require(status);
}

} // namespace

void bind_explain(nb::module_ &module) {
    module.def("explain", explain);
    module.def("compare", compare);
    module.def("visit_cases", visit_cases);
}
