#include "python/src/checking/check.h"

#include <rmsnorm/check.h>

#include "python/src/checking/difference.h"
#include "python/src/checking/judged_call.h"

namespace {

// Returns the fields of an rmsnorm.OutputReport, whose pairs are in the order of the two backends.
nb::dict describe_output(const rms_check_report &report, int index) {
    const rms_check_output &output = report.outputs[index];
    nb::dict fields;
    fields["between"] = describe_difference(output.between);
    fields["from_reference"] = nb::make_tuple(describe_difference(output.from_reference[0]),
                                              describe_difference(output.from_reference[1]));
    fields["out_of_bounds"] = nb::make_tuple(output.out_of_bounds[0], output.out_of_bounds[1]);
    fields["scaled_ulp"] = nb::make_tuple(report.scaled_ulp[index][0], report.scaled_ulp[index][1]);
    return fields;
}

// Returns the fields of an rmsnorm.CheckReport.
nb::dict describe_report(const rms_check_report &report) {
    nb::dict outputs;
    for (int index = 0; index < RMS_CHECK_OUTPUTS; index++) {
        const rms_check_output &output = report.outputs[index];
        const bool was_computed = output.between.count > 0;
        if (was_computed) outputs[output.name] = describe_output(report, index);
    }
    nb::dict fields;
    fields["passed"] = report.passed;
    fields["same_bits_promised"] = report.same_bits_promised;
    fields["cases"] = report.cases;
    fields["unsupported"] = report.unsupported;
    fields["refused"] = report.refused;
    fields["outputs"] = outputs;
    fields["inconclusive"] = report.inconclusive;
    fields["forward_only"] = report.forward_only;
    fields["doubt"] = decode(report.doubt);
    return fields;
}

nb::dict check(nb::handle first_backend, nb::handle second_backend, const nb::kwargs &keywords) {
    const judged_call call(keywords);
    rms_device *first = device_for(first_backend, any_location);
    rms_device *second = device_for(second_backend, any_location);
    rms_check_args args = rms_check_defaults(first, second);
    args.call = &call.args();
    rms_check_report report;
    call.run([&] { return rms_check(&args, &report); });
    return describe_report(report);
}

} // namespace

void bind_check(nb::module_ &module) {
    module.def("check", check, nb::arg().none(), nb::arg().none(), nb::arg("keywords"));
}
