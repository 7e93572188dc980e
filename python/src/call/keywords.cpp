#include "python/src/call/keywords.h"

#include <string>
#include <vector>

#include "common/call.h"
#include "python/src/call/options.h"

namespace {

enum class keyword_kind { operand, operand_dtype, option };

struct keyword {
    nb::handle name; // interned
    keyword_kind kind;
    int number; // the operand's rms_role, or the option's number
};

// The list is searched in order, so the kind that calls use least comes last.
std::vector<keyword> list_keywords() {
    std::vector<keyword> keywords;
    EACH_ROLE (r) keywords.push_back({operand_keyword(r), keyword_kind::operand, r});
    EACH_OPTION (o) keywords.push_back({interned(option_name(o)), keyword_kind::option, o});
    EACH_OUTPUT (r) {
        const std::string name = role_name(r) + std::string("_dtype");
        keywords.push_back({interned(name.c_str()), keyword_kind::operand_dtype, r});
    }
    return keywords;
}

const keyword &find_keyword(nb::handle name) {
    // This is never destroyed, since other threads may still be calling while the process exits.
    static const auto &keywords = *new std::vector<keyword>(list_keywords());
    // A name that is written in Python source is interned, so its address is enough to find it.
    for (const keyword &each : keywords)
        if (each.name.is(name)) return each;
    for (const keyword &each : keywords)
        if (each.name.equal(name)) return each;
    nb::raise_type_error("there is no option %s", nb::str(name).c_str());
}

// A required input keeps its None, so that the error which follows says what it should have been.
bool leaves_out(rms_role role, nb::handle value) {
    const bool is_required_input = rms_roles[role].is_required && !rms_roles[role].is_output;
    return value.is_none() && !is_required_input;
}

inline void read_keyword(python_call &call, nb::handle name, nb::handle value) {
    const keyword &found = find_keyword(name);
    switch (found.kind) {
    case keyword_kind::operand:
        if (!leaves_out(static_cast<rms_role>(found.number), value))
            call.given[found.number] = value;
        break;
    case keyword_kind::operand_dtype:
        call.args.dtypes[found.number] = dtype_from_python(value);
        break;
    case keyword_kind::option:
        call.args.options[found.number] = option_from_python(found.number, value);
        break;
    }
}

} // namespace

void read_keywords(python_call &call, nb::handle names, PyObject *const *values) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.ptr()); i++)
        read_keyword(call, PyTuple_GET_ITEM(names.ptr(), i), values[i]);
}

void read_keywords(python_call &call, const nb::kwargs &keywords) {
    for (const auto [name, value] : keywords) read_keyword(call, name, value);
}

nb::handle operand_keyword(rms_role role) {
    static const auto names = [] {
        std::array<nb::handle, RMS_ROLES> by_role;
        EACH_ROLE (r) by_role[r] = interned(role_name(r));
        return by_role;
    }();
    return names[role];
}
