#include "python/src/checking/difference.h"

#include <cstdio>

#include "common/difference.h"
#include "python/src/checking/judged_call.h"

namespace {

struct running_difference {
    rms_difference total{};
};

// The two arrays come as the keywords x and y, so that they are held as any call's operands are.
void add_case(running_difference &running, const char *case_description, const nb::kwargs &arrays) {
    const judged_call call(arrays);
    const rms_tensor *first = call.args().tensors[RMS_X], *second = call.args().tensors[RMS_Y];
    rms_difference difference;
    int64_t unused_count = 0;
    call.run([&] { return rms_compare(first, second, {}, &difference, &unused_count); });
    snprintf(difference.worst_case, sizeof difference.worst_case, "%s", case_description);
    running.total = merge_differences(&running.total, &difference);
}

nb::dict describe_total(const running_difference &running) {
    return describe_difference(running.total);
}

} // namespace

nb::dict describe_difference(const rms_difference &difference) {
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
    fields["worst_case"] = decode(difference.worst_case);
    return fields;
}

void bind_difference(nb::module_ &module) {
    nb::class_<running_difference>(module, "RunningDifference")
        .def(nb::init<>())
        .def("add", add_case)
        .def("total", describe_total);
}
