// The list of backends and the cross-check, as dicts whose keys are the fields of Python's classes.
#include <exception>
#include <string>

#include "native.h"

nb::dict describe(const rms_difference &difference) {
    nb::list histogram;
    for (const int64_t count : difference.histogram) histogram.append(count);
    nb::dict fields;
    fields["count"] = difference.count;
    fields["unequal"] = difference.unequal;
    fields["max_ulp"] = difference.max_ulp;
    fields["max_absolute"] = difference.max_absolute;
    fields["bias_ulp"] = difference.bias_ulp;
    fields["histogram"] = nb::tuple(histogram);
    fields["worst_index"] = difference.worst_index;
    fields["worst_values"] = nb::make_tuple(difference.worst_values[0], difference.worst_values[1]);
    fields["worst_case"] = text(difference.worst_case);
    return fields;
}

namespace {

using ::describe;

nb::tuple feature_names(uint64_t features) {
    nb::list names;
    for (uint64_t bit = 1; bit; bit <<= 1) {
        if (features & bit) names.append(rms_feature_name(bit));
    }
    return nb::tuple(names);
}

nb::dict describe(const rms_device *device) {
    const rms_device_info *info = rms_device_get_info(device);
    nb::dict fields;
    fields["name"] = text(rms_device_name(device));
    fields["description"] = text(info->description);
    fields["features"] = feature_names(info->features);
    fields["flushes_subnormals"] = (info->promises & RMS_FLUSHES_SUBNORMALS) != 0;
    fields["accurate"] = (info->promises & RMS_PROMISE_ACCURATE) != 0;
    fields["full_range"] = (info->promises & RMS_PROMISE_FULL_RANGE) != 0;
    fields["same_bits"] = (info->promises & RMS_PROMISE_SAME_BITS) != 0;
    return fields;
}

// Those that open.
nb::list devices_of(const rms_backend_report &report) {
    nb::list devices;
    for (int32_t index = 0; !report.problem && index < report.device_count; index++) {
        rms_device *device = nullptr;
        const std::string name = report.name + (":" + std::to_string(index));
        if (rms_device_open(name.c_str(), &device) != RMS_OK) continue;
        const std::unique_ptr<rms_device, void (*)(rms_device *)> held(device, rms_device_release);
        devices.append(describe(device));
    }
    return devices;
}

nb::dict describe(const rms_backend_report &report) {
    nb::dict fields;
    fields["name"] = text(report.name);
    fields["path"] = text(report.path);
    fields["description"] = text(report.description);
    fields["priority"] = report.priority;
    fields["problem"] = text(report.problem);
    fields["devices"] = devices_of(report);
    return fields;
}

nb::list backends() {
    struct visitor {
        nb::list found;
        std::exception_ptr failure; // it must not unwind through C
    } state;
    const auto visit = [](const rms_backend_report *report, void *user) noexcept {
        auto &visited = *static_cast<visitor *>(user);
        try {
            visited.found.append(describe(*report));
        } catch (...) {
            visited.failure = std::current_exception();
        }
    };
    find_installed_plugins();
    require(rms_backend_list(visit, &state));
    if (state.failure) std::rethrow_exception(state.failure);
    return state.found;
}

nb::dict describe(const rms_check_report &report) {
    nb::dict outputs;
    for (const rms_check_output &output : report.outputs) {
        if (output.between.count == 0) continue;
        outputs[output.name] =
            nb::make_tuple(describe(output.between), describe(output.from_reference[0]),
                           describe(output.from_reference[1]),
                           nb::make_tuple(output.out_of_bounds[0], output.out_of_bounds[1]));
    }
    nb::dict fields;
    fields["passed"] = report.passed;
    fields["same_bits_promised"] = report.same_bits_promised;
    fields["cases"] = report.cases;
    fields["unsupported"] = report.unsupported;
    fields["refused"] = report.refused;
    fields["outputs"] = outputs;
    fields["inconclusive"] = report.inconclusive;
    fields["doubt"] = text(report.doubt);
    return fields;
}

nb::dict check(nb::handle arrays, nb::handle first, nb::handle second, const nb::kwargs &keywords) {
    judged_call judged(arrays, keywords);
    rms_check_args args = rms_check_defaults(device_for(first, {}), nullptr);
    args.devices[1] = device_for(second, {});
    args.call = &judged.call.args;
    rms_check_report report;
    judged.run([&] { return rms_check(&args, &report); });
    return describe(report);
}

} // namespace

void bind_reports(nb::module_ &module) {
    module.def("backends", backends);
    module.def("check", check, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg("keywords"));

    // As in the command, what has a flag can be chosen.
    nb::list keywords;
    for (const rms_role_info &role : rms_roles) {
        const nb::str form(role.is_output ? "{}_dtype" : "{}");
        if (role.field.name[0] && &role != &rms_roles[RMS_X] && &role != &rms_roles[RMS_Y] &&
            &role != &rms_roles[RMS_DX])
            keywords.append(form.format(role.field.name));
    }
    for (const rms_option_info &option : rms_options)
        if (&option != &rms_options[RMS_ACCUMULATE]) keywords.append(option.field.name);
    module.attr("check_keywords") = keywords;
}
