// From Python's keywords to rms_args, by the tables of args.h.
#include <algorithm>
#include <cinttypes>
#include <string>

#include "native.h"

namespace {

// The roles, their dtypes, then the options. Our own Python passes them, so they are interned too.
const auto &keyword_names() {
    static const auto names = [] {
        std::array<PyObject *, 2 * RMS_ROLES + RMS_OPTIONS> all{};
        for (int r = RMS_X; r < RMS_ROLES; r++) {
            all[r] = interned(rms_roles[r].field.name).ptr();
            all[RMS_ROLES + r] =
                interned((rms_roles[r].field.name + std::string("_dtype")).c_str()).ptr();
        }
        for (int o = 0; o < RMS_OPTIONS; o++)
            all[2 * RMS_ROLES + o] = interned(rms_options[o].field.name).ptr();
        return all;
    }();
    return names;
}

const char *argument_name(int role) {
    return role == RMS_Y ? "out" : role == RMS_SUM ? "sum_out" : rms_roles[role].field.name;
}

rms_dtype read_dtype(nb::handle arrays, nb::handle value) {
    if (value.is_none()) return RMS_DTYPE_NONE;
    const nb::object name = arrays.is_none() ? nb::borrow(value) : arrays.attr("dtype_name")(value);
    const rms_dtype dtype = rms_dtype_named(nb::cast<const char *>(name));
    if (dtype) return dtype;
    nb::raise_type_error("the dtype is %s, but must be float16, bfloat16, float32 or float64",
                         nb::str(value).c_str());
}

// nanobind's own errors would list our private signature instead of the option's name.
double read_option(nb::handle arrays, const rms_option_info &option, nb::handle value) {
    double number = __builtin_nan("");
    int64_t integer = 0;
    const char *name = nullptr;
    switch (option.type) {
    case RMS_AS_NUMBER:
        if (nb::try_cast(value, number)) break;
        nb::raise_type_error("%s must be a number, not %s", option.field.name,
                             Py_TYPE(value.ptr())->tp_name);
    case RMS_AS_AXIS:
        if (value.is_none()) break;
        if (nb::try_cast(value, integer)) return static_cast<double>(integer);
        nb::raise_type_error("axis must be one integer, the first normalized dimension, not %s",
                             nb::repr(value).c_str());
    case RMS_AS_DTYPE: return read_dtype(arrays, value);
    case RMS_AS_COUNT:
        if (!nb::try_cast(value, integer))
            nb::raise_type_error("%s must be an integer, not %s", option.field.name,
                                 Py_TYPE(value.ptr())->tp_name);
        if (integer > 0) return static_cast<double>(integer);
        raise_error(rms_set_error(RMS_ERROR_ARGUMENT, "%s is %" PRId64 ", but must be at least 1",
                                  option.field.name, integer));
    case RMS_AS_CHOICE:
        if (nb::isinstance<nb::str>(value)) name = nb::borrow<nb::str>(value).c_str();
        integer = choice_named(static_cast<int>(&option - rms_options), name);
        if (integer >= 0) return static_cast<double>(integer);
        raise_error(rms_set_error(RMS_ERROR_ARGUMENT, "%s is %s, but must be %s or %s",
                                  option.field.name, nb::repr(value).c_str(), option.choices[0],
                                  option.choices[1]));
    case RMS_AS_BOOL: return static_cast<bool>(nb::bool_(value));
    }
    return number;
}

} // namespace

const char *long_name(rms_dtype dtype) {
#define LONG_NAME(value, name, long_name, ...) dtype == (value) ? (long_name):
    return RMS_DTYPES(LONG_NAME) nullptr;
}

keyword_call::keyword_call(nb::handle arrays, keyword_values keywords, bool reads_outputs)
    : arrays_(arrays) {
    const auto &names = keyword_names();
    for (const nb::handle key : nb::borrow<nb::tuple>(keywords.names)) {
        const nb::handle value = *keywords.values++;
        const auto index = std::find(names.begin(), names.end(), key.ptr()) - names.begin();
        const auto option = index - 2L * RMS_ROLES;
        if (index < RMS_ROLES) {
            given_[index] = value;
        } else if (option < 0) {
            args.dtypes[index - RMS_ROLES] = read_dtype(arrays, value);
        } else if (option < RMS_OPTIONS) {
            args.options[option] = read_option(arrays, rms_options[option], value);
        } else {
            nb::raise_type_error("there is no option %s", nb::str(key).c_str());
        }
    }
    for (int r = RMS_X; r < RMS_ROLES; r++) {
        const bool is_needed = rms_roles[r].is_required && !rms_roles[r].is_output;
        if (given_[r] && (is_needed || !given_[r].is_none()))
            hold(static_cast<rms_role>(r), given_[r], rms_roles[r].is_output && !reads_outputs);
    }
}

void keyword_call::hold(rms_role role, nb::handle array, bool writes) {
    static const nb::handle export_name = interned("export"), check_guest = interned("check_guest");
    const char *name = writes ? argument_name(role) : rms_roles[role].field.name;
    if (arrays_.is_none()) return held_[role].hold(nb::borrow(array), name, writes);
    if (held_[role].hold_plain(array, writes)) return;
    if (role == RMS_X) library_ = library_of(array);
    const bool is_like_x = library_ && array.type().is(given_[RMS_X].type());
    if (!is_like_x) arrays_.attr(check_guest)(array, name, given_[RMS_X]);
    held_[role].hold(
        (is_like_x ? library_ : library_of(array)).attr(export_name)(array, name, writes), name,
        writes);
}

nb::object keyword_call::library_of(nb::handle array) const {
    static const nb::handle function = interned("library_of");
    return arrays_.attr(function)(array.type());
}

void keyword_call::place_on(rms_device *device) {
    for (int r = RMS_X; r < RMS_ROLES; r++) {
        if (held_[r].described().dtype.lanes)
            args.tensors[r] = held_[r].on(device, argument_name(r));
    }
}

nb::list keyword_call::make_outputs(rms_device *device) {
    static const nb::handle empty = interned("empty");
    nb::list outputs;
    bool resolved = false;
    for (int r = RMS_X; r < RMS_ROLES; r++) {
        const rms_role like = rms_roles[r].like;
        if (!like || !given_[r]) continue;
        nb::object output = nb::borrow(given_[r]);
        if (output.is_none() && args.tensors[like] && !arrays_.is_none()) {
            if (!std::exchange(resolved, true)) require(rms_resolve(&args));
            const rms_dtype dtype = args.dtypes[r];
            output =
                library_of(given_[like])
                    .attr(empty)(given_[like],
                                 dtype == args.dtypes[like] ? nb::none() : text(long_name(dtype)));
            is_ours_[r] = output.is_none();
            if (is_ours_[r])
                output = new_array(device, dtype, rms_tensor_shape(args.tensors[like]));
            const char *name = argument_name(r);
            held_[r].hold(is_ours_[r] ? output.attr("__dlpack__")() : output, name, false);
            args.tensors[r] = held_[r].on(device, name);
        }
        outputs.append(output);
    }
    return outputs;
}

// A library may convert a dtype that it lacks, as JAX does to float64 unless that is enabled at the
// moment. It evidently has any narrower dtype that the input has, which spares most calls the
// check.
void keyword_call::require_dtype_kept(rms_role role, nb::handle adopted) const {
    const rms_dtype dtype = args.dtypes[role];
    if (dtype != RMS_F64 && dtype == args.dtypes[rms_roles[role].like]) return;
    const char *name = rms_roles[role].field.name;
    held_array result;
    result.hold(library_of(adopted).attr("export")(adopted, name, false), name, false);
    if (result.described().dtype == held_[role].described().dtype) return;
    nb::raise_type_error("%s must be %s, but %s converts that to another dtype; enable %s there "
                         "(in JAX, with jax_enable_x64), or pass NumPy arrays",
                         name, long_name(dtype), nb::inst_name(adopted).c_str(), long_name(dtype));
}

void keyword_call::adopt_outputs(nb::list &outputs) {
    for (int r = RMS_X, index = 0; r < RMS_ROLES; r++) {
        if (is_ours_[r]) {
            const nb::object adopted =
                arrays_.attr("adopt")(outputs[index], given_[rms_roles[r].like]);
            require_dtype_kept(static_cast<rms_role>(r), adopted);
            outputs[index] = adopted;
        }
        index += rms_roles[r].is_output && given_[r];
    }
}

nb::object keyword_call::queue() const {
    static const nb::handle queue = interned("queue");
    return library_ ? library_.attr(queue)(given_[RMS_X]) : nb::none();
}

judged_call::judged_call(nb::handle arrays, const nb::kwargs &keywords)
    : call(arrays, {nb::tuple(keywords.keys()), PySequence_Fast_ITEMS(keywords.values().ptr())},
           true) {
    if (keywords.contains("x")) home_ = device_for(nb::str("auto"), call.location());
    call.place_on(home_);
    if (home_) stream_ = stream_of(call.queue());
}
