#include "python/src/checking/difference.h"

#include <cstdio>

#include "common/difference.h"
#include "python/src/checking/judged_call.h"

namespace {

// The two arrays come as the keywords x and y, so that they are held as any call's operands are.
nb::dict compare(const nb::kwargs &arrays) {
    const judged_call call(arrays);
    const rms_tensor *first = call.args().tensors[RMS_X], *second = call.args().tensors[RMS_Y];
    rms_difference difference;
    int64_t unused_count = 0;
    call.run([&] { return rms_compare(first, second, {}, &difference, &unused_count); });
    return describe_difference(difference);
}

// The inverse of describe_difference.
rms_difference read_difference(const nb::dict &fields) {
    rms_difference difference{};
    difference.count = nb::cast<int64_t>(fields["count"]);
    difference.unequal = nb::cast<int64_t>(fields["unequal"]);
    difference.max_ulp = nb::cast<double>(fields["max_ulp"]);
    difference.max_absolute = nb::cast<double>(fields["max_absolute"]);
    difference.bias_ulp = nb::cast<double>(fields["bias_ulp"]);
    for (int bin = 0; bin < RMS_HISTOGRAM_BINS; bin++)
        difference.histogram[bin] = nb::cast<int64_t>(fields["histogram"][bin]);
    difference.worst_index = nb::cast<int64_t>(fields["worst_index"]);
    for (int side = 0; side < 2; side++)
        difference.worst_values[side] = nb::cast<double>(fields["worst_values"][side]);
    snprintf(difference.worst_case, sizeof difference.worst_case, "%s",
             nb::cast<const char *>(fields["worst_case"]));
    return difference;
}

nb::dict merge(const nb::dict &earlier_fields, const nb::dict &later_fields) {
    const rms_difference earlier = read_difference(earlier_fields);
    const rms_difference later = read_difference(later_fields);
    return describe_difference(merge_differences(&earlier, &later));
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
    module.def("compare", compare);
    module.def("merge_differences", merge);
}
