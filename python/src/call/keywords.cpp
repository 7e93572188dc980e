#include "python/src/call/keywords.h"

#include <cstddef>
#include <string>

#include "common/call.h"
#include "python/src/call/options.h"

namespace {

enum class keyword_kind { operand, operand_dtype, option };

struct keyword {
    keyword_kind kind;
    int number; // the operand's rms_role, or the option's number
};

[[noreturn]] void refuse_name(nb::handle name) {
    nb::raise_type_error("there is no option %s", nb::str(name).c_str());
}

// A hash table whose keys are the addresses of interned strings, which are quicker to look up than
// their text. Every call looks up some twenty names, and std::unordered_map takes twice as long.
class keyword_table {
  public:
    keyword_table() {
        EACH_ROLE (r) add(interned(role_name(r)), {keyword_kind::operand, r});
        EACH_OUTPUT (r) {
            const std::string name = role_name(r) + std::string("_dtype");
            add(interned(name.c_str()), {keyword_kind::operand_dtype, r});
        }
        EACH_OPTION (o) add(interned(option_name(o)), {keyword_kind::option, o});
    }

    keyword find(nb::handle name) const {
        const entry &found = entries_[place_of(name)];
        return found.name ? found.meaning : find_by_text(name);
    }

  private:
    struct entry {
        nb::handle name; // null if the entry is free
        keyword meaning;
    };

    static constexpr size_t size = 256;
    static_assert(2 * RMS_MAX_ROLES + RMS_MAX_OPTIONS < size, "a search must reach a free entry");

    // Where the name is, or else the free entry where it belongs.
    size_t place_of(nb::handle name) const {
        size_t place = reinterpret_cast<uintptr_t>(name.ptr()) / alignof(std::max_align_t) % size;
        while (!entries_[place].name.is(name) && entries_[place].name) place = (place + 1) % size;
        return place;
    }

    void add(nb::handle name, keyword meaning) { entries_[place_of(name)] = {name, meaning}; }

    // Python interns a name that is written in source code, but not one that is built at run time.
    [[gnu::cold]] keyword find_by_text(nb::handle name) const {
        for (const entry &known : entries_)
            if (known.name && name.equal(known.name)) return known.meaning;
        refuse_name(name);
    }

    std::array<entry, size> entries_{};
};

inline const keyword_table &known_keywords() {
    static const keyword_table table;
    return table;
}

bool is_immutable(nb::handle value) {
    PyObject *const object = value.ptr();
    return value.is_none() || PyBool_Check(object) || PyLong_CheckExact(object) ||
           PyFloat_CheckExact(object) || PyUnicode_CheckExact(object);
}

// Most of a call's options are the very objects that the previous call had, such as the defaults of
// a function. So each option remembers its latest value. The GIL guards that.
inline double read_option(int option, nb::handle value) {
    static struct {
        PyObject *object; // a reference of our own, so that its address cannot be reused
        double value;
    } latest[RMS_OPTIONS];

    if (value.ptr() == latest[option].object) return latest[option].value;
    const double converted = option_from_python(option, value);
    if (is_immutable(value)) {
        Py_XSETREF(latest[option].object, value.inc_ref().ptr());
        latest[option].value = converted;
    }
    return converted;
}

// A required input keeps its None, so that the error which follows says what it should have been.
bool leaves_out(rms_role role, nb::handle value) {
    const bool is_required_input = rms_roles[role].is_required && !rms_roles[role].is_output;
    return value.is_none() && !is_required_input;
}

inline void read_keyword(python_call &call, keyword found, nb::handle value) {
    switch (found.kind) {
    case keyword_kind::operand:
        if (!leaves_out(static_cast<rms_role>(found.number), value))
            call.given[found.number] = value;
        break;
    case keyword_kind::operand_dtype:
        call.args.dtypes[found.number] = dtype_from_python(value);
        break;
    case keyword_kind::option:
        call.args.options[found.number] = read_option(found.number, value);
        break;
    }
}

} // namespace

void read_keywords(python_call &call, nb::handle names, PyObject *const *values) {
    const keyword_table &table = known_keywords();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.ptr()); i++)
        read_keyword(call, table.find(PyTuple_GET_ITEM(names.ptr(), i)), values[i]);
}

void read_keywords(python_call &call, const nb::kwargs &keywords) {
    for (const auto [name, value] : keywords)
        read_keyword(call, known_keywords().find(name), value);
}

nb::bytes pack_options(nb::handle names, PyObject *const *values) {
    const keyword_table &table = known_keywords();
    rms_args args = rms_args_defaults();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.ptr()); i++) {
        const nb::handle name = PyTuple_GET_ITEM(names.ptr(), i);
        const keyword found = table.find(name);
        if (found.kind != keyword_kind::option) refuse_name(name);
        args.options[found.number] = read_option(found.number, values[i]);
    }
    return nb::bytes(args.options, sizeof args.options);
}

void unpack_options(python_call &call, nb::handle packed) {
    auto &options = call.args.options;
    if (!PyBytes_CheckExact(packed.ptr()) || PyBytes_GET_SIZE(packed.ptr()) != sizeof options)
        nb::raise_type_error("the options must come from pack_options");
    memcpy(options, PyBytes_AS_STRING(packed.ptr()), sizeof options);
}
