#include "python/src/functions.h"

#include "python/src/call/keywords.h"
#include "python/src/call/operands.h"
#include "python/src/call/outputs.h"
#include "python/src/call/prepared.h"
#include "python/src/call/run.h"

namespace {

nb::object run_on_arrays(python_call &call, nb::handle backend) {
    hold_arrays(call, access_mode::write);
    const stream_queue queue = queue_of_x(call);
    const call_devices devices = choose_devices(backend, location_of_x(call));
    wrap_operands(call, devices.holding);
    call_outputs outputs(call, devices.holding);
    run_call(call.args, devices, queue);
    return outputs.finish();
}

nb::object run_on_torch_tensors(python_call &call, nb::handle queue) {
    hold_torch_tensors(call);
    run_held_tensors(call, stream_queue(nb::borrow(queue)));
    return nb::none();
}

// Call this in a catch block. It throws the exception again inside a function that nanobind wraps,
// so that nanobind sets the Python exception that it stands for.
PyObject *translate_current_exception() {
    return PyObject_CallNoArgs(nb::cpp_function([] { throw; }).ptr());
}

// The arguments of a Python function, as CPython's vectorcall convention has them. We use that
// directly: nanobind would first build a dict, which takes as long as normalizing a row.
struct vectorcall_arguments {
    PyObject *const *positional;
    Py_ssize_t positional_count;
    nb::handle keyword_names; // a tuple

    PyObject *const *keyword_values() const { return positional + positional_count; }
};

nb::object pack(const vectorcall_arguments &arguments) {
    if (arguments.positional_count != 0) nb::raise_type_error("expected only keywords");
    return pack_options(arguments.keyword_names, arguments.keyword_values());
}

using runner = nb::object (*)(python_call &call, nb::handle first_argument);

// Takes one argument for `run`, then perhaps packed options, and then the call's keywords.
template <runner run, rms_direction direction>
nb::object read_and_run(const vectorcall_arguments &arguments) {
    if (arguments.positional_count != 1 && arguments.positional_count != 2)
        nb::raise_type_error("expected one or two positional arguments");
    python_call call;
    call.args.direction = direction;
    if (arguments.positional_count == 2) unpack_options(call, arguments.positional[1]);
    read_keywords(call, arguments.keyword_names, arguments.keyword_values());
    return run(call, arguments.positional[0]);
}

using function_body = nb::object (*)(const vectorcall_arguments &arguments);

template <function_body body>
PyObject *vectorcall(PyObject * /*module*/, PyObject *const *values, Py_ssize_t positional_count,
                     PyObject *keyword_names) {
    try {
        if (!keyword_names) nb::raise_type_error("expected keywords");
        return body({values, positional_count, keyword_names}).release().ptr();
    } catch (...) {
        return translate_current_exception();
    }
}

template <function_body body> PyMethodDef method(const char *name) {
    // CPython stores every kind of function as a PyCFunction, and goes by the flags.
    auto *const untyped = reinterpret_cast<void (*)()>(vectorcall<body>);
    return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL | METH_KEYWORDS, nullptr};
}

} // namespace

void bind_functions(nb::module_ &module) {
    static std::array methods{
        method<pack>("pack_options"),
        method<read_and_run<run_on_arrays, RMS_FORWARD>>("forward_on_arrays"),
        method<read_and_run<run_on_arrays, RMS_BACKWARD>>("backward_on_arrays"),
        method<read_and_run<run_on_torch_tensors, RMS_FORWARD>>("forward"),
        method<read_and_run<run_on_torch_tensors, RMS_BACKWARD>>("backward"),
        PyMethodDef{}, // ends the list
    };
    if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();
    module.def("prepare_call", prepare_call);
    module.def("run_prepared", run_prepared);
}
