#include "python/src/checking/cases.h"

#include <memory>
#include <vector>

#include <nanobind/ndarray.h>
#include <rmsnorm/explain.h>

#include "common/call.h"
#include "python/src/call/keywords.h"
#include "python/src/call/options.h"
#include "python/src/support/callbacks.h"

namespace {

// Returns a NumPy array of float64, which holds the values of every dtype exactly.
nb::object copy_to_numpy(const rms_tensor *tensor) {
    const int64_t count = rms_tensor_count(tensor);
    std::vector<double> values(static_cast<size_t>(count));
    require_ok(rms_tensor_read(tensor, values.data(), RMS_F64, count, nullptr));
    const rms_shape shape = rms_tensor_shape(tensor);
    const std::vector<size_t> dims(shape.dims, shape.dims + shape.rank);
    return nb::ndarray<nb::numpy, double>(values.data(), dims.size(), dims.data())
        .cast(nb::rv_policy::copy);
}

nb::dict inputs_of(const rms_args &call) {
    nb::dict inputs;
    EACH_ROLE (r) {
        if (call.tensors[r]) inputs[role_name(r)] = copy_to_numpy(call.tensors[r]);
    }
    return inputs;
}

// The features of an engine that takes this dtype, and these operands and options.
uint64_t features_of(const char *dtype, const nb::set &keywords) {
    uint64_t features = rms_dtype_feature(rms_dtype_named(dtype));
    EACH_ROLE (r) {
        if (keywords.contains(role_name(r))) features |= rms_roles[r].feature;
    }
    EACH_OPTION (o) {
        if (keywords.contains(option_name(o))) features |= rms_options[o].feature;
    }
    if (keywords.contains(option_name(RMS_CHANNEL_AXIS))) features |= RMS_FEATURE_CHANNELS_FIRST;
    return features;
}

struct case_visitor {
    nb::handle function;
    callback_guard guard;
};

rms_status visit_case(void *user, const char *description, const rms_args *call) noexcept {
    auto &visitor = *static_cast<case_visitor *>(user);
    return visitor.guard.run([&] {
        const rms_args defaults = rms_args_defaults();
        const nb::dict options = changed_options(defaults.options, call->options, call->dtypes);
        visitor.function(nb::arg("description") = description, nb::arg("inputs") = inputs_of(*call),
                         nb::arg("options") = options);
    });
}

void visit_cases(nb::handle visit, const char *dtype, const nb::set &keywords, bool full_range,
                 bool modulated) {
    const uint64_t features =
        features_of(dtype, keywords) | (modulated ? RMS_FEATURE_MODULATION : 0);
    const uint32_t promises = full_range ? RMS_PROMISE_FULL_RANGE : 0;
    case_visitor visitor{visit, {}};
    visitor.guard.finish(rms_visit_cases(features, promises, visit_case, &visitor));
}

nb::dict revealing_inputs(const nb::list &dims, const char *dtype, const nb::set &names,
                          nb::handle options) {
    if (dims.size() > RMS_MAX_RANK)
        RAISE_VALUE_ERROR("the shape has more than %d dimensions", RMS_MAX_RANK);
    rms_shape shape{};
    for (const nb::handle size : dims) shape.dims[shape.rank++] = nb::cast<int64_t>(size);
    python_call call;
    unpack_options(call, options);
    EACH_ROLE (r) {
        if (names.contains(role_name(r))) call.args.dtypes[r] = dtype_from_python(nb::str(dtype));
    }

    rms_dict *made = nullptr;
    require_ok(rms_revealing_inputs(&call.args, shape, nullptr, &made));
    const std::unique_ptr<rms_dict, decltype(&rms_dict_release)> inputs(made, rms_dict_release);
    rms_args drawn = rms_args_defaults();
    EACH_ROLE (r) drawn.tensors[r] = rms_dict_find(inputs.get(), role_name(r));
    return inputs_of(drawn);
}

} // namespace

void bind_cases(nb::module_ &module) {
    module.def("visit_cases", visit_cases, nb::arg("visit"), nb::arg("dtype"), nb::arg("keywords"),
               nb::arg("full_range"), nb::arg("modulated"));
    module.def("revealing_inputs", revealing_inputs);
}
