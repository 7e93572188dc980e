#include "python/src/tables.h"

#include "common/call.h"
#include "python/src/arrays/dtypes.h"
#include "python/src/support/errors.h"

namespace {

nb::list operand_table() {
    nb::list table;
    EACH_ROLE (r) {
        const rms_role like = rms_roles[r].like;
        nb::dict operand;
        operand["name"] = role_name(r);
        operand["in_forward"] = takes_role(RMS_FORWARD, r);
        operand["in_backward"] = takes_role(RMS_BACKWARD, r);
        operand["is_output"] = rms_roles[r].is_output;
        operand["is_broadcast"] = is_broadcast(r);
        operand["like"] = decode(like ? role_name(like) : nullptr);
        table.append(operand);
    }
    return table;
}

nb::list option_names() {
    nb::list names;
    EACH_OPTION (o) names.append(option_name(o));
    return names;
}

nb::dict operands_that_options_need() {
    nb::dict by_option;
    EACH_OPTION (o) {
        if (rms_options[o].needs) by_option[option_name(o)] = role_name(rms_options[o].needs);
    }
    return by_option;
}

int fraction_bits(const char *dtype) { return rms_fraction_bits(rms_dtype_named(dtype)); }

nb::dict convention(const char *name, const char *x_dtype, const char *weight_dtype) {
    const rms_convention *named = rms_convention_named(name);
    if (!named) RAISE_VALUE_ERROR("there is no convention named \"%s\"", name);
    const rms_dtype x = rms_dtype_named(x_dtype), weight = rms_dtype_named(weight_dtype);
    nb::dict keywords;
    keywords["weight_offset"] = named->weight_offset;
    keywords["early_rounding"] = dtype_to_python(rms_convention_early_rounding(named, x, weight));
    keywords["dtype"] = dtype_to_python(rms_convention_output_dtype(named, x, weight));
    keywords["gate_order"] = rms_options[RMS_GATE_ORDER].choices[named->gate_order];
    return keywords;
}

} // namespace

void bind_tables(nb::module_ &module) {
    module.attr("operands") = operand_table();
    module.attr("option_names") = option_names();
    module.attr("option_needs") = operands_that_options_need();
    module.attr("default_eps") = RMS_DEFAULT_EPS;
    module.def("fraction_bits", fraction_bits);
    module.def("convention", convention);
}
