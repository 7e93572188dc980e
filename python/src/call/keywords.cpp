#include "python/src/call/keywords.h"

#include <string>
#include <unordered_map>

#include "common/call.h"
#include "python/src/call/options.h"

namespace {

enum class keyword_kind { operand, operand_dtype, option };

struct keyword {
    keyword_kind kind;
    int number; // the operand's rms_role, or the option's number
};

// Its keys are the addresses of interned strings, which are quicker to look up than their text.
using keyword_table = std::unordered_map<PyObject *, keyword>;

keyword_table make_keyword_table() {
    keyword_table table;
    EACH_ROLE (r) table[operand_keyword(r).ptr()] = {keyword_kind::operand, r};
    EACH_OUTPUT (r) {
        const std::string name = role_name(r) + std::string("_dtype");
        table[interned(name.c_str()).ptr()] = {keyword_kind::operand_dtype, r};
    }
    EACH_OPTION (o) table[interned(option_name(o)).ptr()] = {keyword_kind::option, o};
    return table;
}

[[noreturn]] void refuse_name(nb::handle name) {
    nb::raise_type_error("there is no option %s", nb::str(name).c_str());
}

// Python interns a name that is written in source code, but not one that is built at run time.
[[gnu::cold]] keyword find_by_text(const keyword_table &table, nb::handle name) {
    for (const auto &[known_name, known] : table)
        if (name.equal(nb::handle(known_name))) return known;
    refuse_name(name);
}

inline keyword find_keyword(nb::handle name) {
    // This is never destroyed, since other threads may still be calling while the process exits.
    static const auto &table = *new keyword_table(make_keyword_table());
    const auto found = table.find(name.ptr());
    return found != table.end() ? found->second : find_by_text(table, name);
}

// A required input keeps its None, so that the error which follows says what it should have been.
bool leaves_out(rms_role role, nb::handle value) {
    const bool is_required_input = rms_roles[role].is_required && !rms_roles[role].is_output;
    return value.is_none() && !is_required_input;
}

inline void read_keyword(python_call &call, nb::handle name, nb::handle value) {
    const keyword found = find_keyword(name);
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

nb::bytes pack_options(nb::handle names, PyObject *const *values) {
    rms_args args = rms_args_defaults();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.ptr()); i++) {
        const nb::handle name = PyTuple_GET_ITEM(names.ptr(), i);
        const keyword found = find_keyword(name);
        if (found.kind != keyword_kind::option) refuse_name(name);
        args.options[found.number] = option_from_python(found.number, values[i]);
    }
    return nb::bytes(args.options, sizeof args.options);
}

void unpack_options(python_call &call, nb::handle packed) {
    auto &options = call.args.options;
    if (!PyBytes_CheckExact(packed.ptr()) || PyBytes_GET_SIZE(packed.ptr()) != sizeof options)
        nb::raise_type_error("the options must come from pack_options");
    memcpy(options, PyBytes_AS_STRING(packed.ptr()), sizeof options);
}

nb::handle operand_keyword(rms_role role) {
    static const auto names = [] {
        std::array<nb::handle, RMS_ROLES> by_role;
        EACH_ROLE (r) by_role[r] = interned(role_name(r));
        return by_role;
    }();
    return names[role];
}
