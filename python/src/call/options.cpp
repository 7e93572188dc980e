#include "python/src/call/options.h"

#include <cinttypes>
#include <cmath>
#include <limits>
#include <string>

#include "common/call.h"
#include "python/src/arrays/library.h"
#include "python/src/support/errors.h"

namespace {

[[noreturn]] void refuse_type(int option, const char *expected, nb::handle value) {
    nb::raise_type_error("%s must be %s, not %s", option_name(option), expected,
                         Py_TYPE(value.ptr())->tp_name);
}

double read_number(int option, nb::handle value) {
    double number = 0;
    if (!nb::try_cast(value, number)) refuse_type(option, "a number", value);
    return number;
}

double read_axis(int option, nb::handle value) {
    if (value.is_none()) return NAN;
    int64_t axis = 0;
    if (!nb::try_cast(value, axis))
        nb::raise_type_error("%s must be one integer, such as -1, not %s", option_name(option),
                             nb::repr(value).c_str());
    return static_cast<double>(axis);
}

// rms_args takes an axis of 0 for none. This stands for the first axis until x's rank is known.
constexpr double first_axis = std::numeric_limits<double>::max();

double read_one_axis(int option, nb::handle value) {
    if (value.is_none()) return 0;
    const double axis = read_axis(option, value);
    return axis == 0 ? first_axis : axis;
}

// rms_args takes a factor of 0 for 1, so it has no way to multiply by 0.
double read_factor(int option, nb::handle value) {
    const double factor = read_number(option, value);
    if (factor == 0)
        RAISE_VALUE_ERROR("%s is 0, but must not be; 1 leaves it out", option_name(option));
    return factor == 1 ? 0 : factor;
}

double read_count(int option, nb::handle value) {
    int64_t count = 0;
    if (!nb::try_cast(value, count)) refuse_type(option, "an integer", value);
    if (count < 1)
        RAISE_VALUE_ERROR("%s is %" PRId64 ", but must be at least 1", option_name(option), count);
    return static_cast<double>(count);
}

// Python spells the choice "none" as None.
nb::object choice_to_python(int option, int choice) {
    const char *name = rms_options[option].choices[choice];
    return strcmp(name, "none") == 0 ? nb::none() : decode(name);
}

[[noreturn]] void refuse_choice(int option, nb::handle value) {
    std::string known;
    for (int i = 0; rms_options[option].choices[i]; i++)
        known.append(i ? " or " : "").append(nb::str(choice_to_python(option, i)).c_str());
    RAISE_VALUE_ERROR("%s is %s, but must be %s", option_name(option), nb::repr(value).c_str(),
                      known.c_str());
}

double read_choice(int option, nb::handle value) {
    if (!value.is_none() && !nb::isinstance<nb::str>(value)) refuse_choice(option, value);
    const char *name = value.is_none() ? "none" : nb::borrow<nb::str>(value).c_str();
    const int choice = choice_named(option, name);
    if (choice < 0) refuse_choice(option, value);
    return choice;
}

nb::object option_to_python(int option, double value) {
    switch (rms_options[option].type) {
    case RMS_AS_NUMBER: return nb::float_(value);
    case RMS_AS_FACTOR: return nb::float_(value == 0 ? 1 : value);
    case RMS_AS_ONE_AXIS: return value == 0 ? nb::none() : nb::cast(static_cast<int64_t>(value));
    case RMS_AS_AXIS: return nb::int_(static_cast<int64_t>(value));
    case RMS_AS_DTYPE: return dtype_to_python(static_cast<rms_dtype>(value));
    case RMS_AS_BOOL: return nb::bool_(value != 0);
    case RMS_AS_CHOICE: return choice_to_python(option, static_cast<int>(value));
    case RMS_AS_COUNT: return nb::int_(value == 0 ? 1 : static_cast<int64_t>(value));
    }
    __builtin_unreachable();
}

} // namespace

rms_dtype dtype_from_python(nb::handle value) {
    if (value.is_none()) return RMS_DTYPE_NONE;
    if (nb::isinstance<nb::str>(value)) { // a plain name needs no call into Python
        const rms_dtype named = rms_dtype_named(nb::borrow<nb::str>(value).c_str());
        if (named) return named;
    }
    const nb::object name = dtype_name(value);
    const rms_dtype dtype = rms_dtype_named(nb::cast<const char *>(name));
    if (!dtype)
        nb::raise_type_error("the dtype is %s, but must be " SUPPORTED_DTYPES,
                             nb::str(value).c_str());
    return dtype;
}

double option_from_python(int option, nb::handle value) {
    switch (rms_options[option].type) {
    case RMS_AS_NUMBER: return read_number(option, value);
    case RMS_AS_FACTOR: return read_factor(option, value);
    case RMS_AS_ONE_AXIS: return read_one_axis(option, value);
    case RMS_AS_AXIS: return read_axis(option, value);
    case RMS_AS_DTYPE: return dtype_from_python(value);
    case RMS_AS_BOOL: return static_cast<bool>(nb::bool_(value)) ? 1 : 0;
    case RMS_AS_CHOICE: return read_choice(option, value);
    case RMS_AS_COUNT: return read_count(option, value);
    }
    __builtin_unreachable();
}

void resolve_first_axis(rms_args &args) {
    double &channel_axis = args.options[RMS_CHANNEL_AXIS];
    if (channel_axis == first_axis) channel_axis = -rms_tensor_shape(args.tensors[RMS_X]).rank;
}

nb::dict changed_options(const double *from, const double *to, const rms_dtype *dtypes) {
    nb::dict changes;
    EACH_OPTION (o) {
        if (rms_options[o].type == RMS_AS_AXIS || from[o] == to[o]) continue;
        // An option such as gate_order needs an operand. If the call lacks that, report only a
        // change back to the default, which is 0.
        const rms_role needed = rms_options[o].needs;
        if (needed && !dtypes[needed] && to[o] != 0) continue;
        changes[option_name(o)] = option_to_python(o, to[o]);
    }
    return changes;
}
