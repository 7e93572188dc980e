#include "python/src/functions.h"

#include "python/src/call/keywords.h"
#include "python/src/call/operands.h"
#include "python/src/call/outputs.h"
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

nb::object run_on_prepared_tensors(python_call &call, nb::handle queue) {
    hold_prepared_tensors(call);
    const call_devices devices = choose_devices(nb::none(), location_of_x(call));
    wrap_operands(call, devices.holding);
    run_call(call.args, devices, stream_queue(nb::borrow(queue)));
    return nb::none();
}

// Call this in a catch block. It throws the exception again inside a function that nanobind wraps,
// so that nanobind sets the Python exception that it stands for.
PyObject *translate_current_exception() {
    return PyObject_CallNoArgs(nb::cpp_function([] { throw; }).ptr());
}

using runner = nb::object (*)(python_call &call, nb::handle positional_argument);

// A Python function of one positional argument and a call's keywords. It uses CPython's vectorcall
// convention directly: nanobind would first build a dict, which takes as long as normalizing a row.
template <runner run, rms_direction direction>
PyObject *vectorcall(PyObject * /*module*/, PyObject *const *arguments, Py_ssize_t positional_count,
                     PyObject *keyword_names) {
    try {
        if (positional_count != 1 || !keyword_names)
            nb::raise_type_error("expected one positional argument, and keywords");
        python_call call;
        call.args.direction = direction;
        read_keywords(call, keyword_names, arguments + positional_count);
        return run(call, arguments[0]).release().ptr();
    } catch (...) {
        return translate_current_exception();
    }
}

template <runner run, rms_direction direction> PyMethodDef method(const char *name) {
    // CPython stores every kind of function as a PyCFunction, and goes by the flags.
    auto *const untyped = reinterpret_cast<void (*)()>(vectorcall<run, direction>);
    return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL | METH_KEYWORDS, nullptr};
}

} // namespace

void bind_functions(nb::module_ &module) {
    static std::array methods{
        method<run_on_arrays, RMS_FORWARD>("forward_on_arrays"),
        method<run_on_arrays, RMS_BACKWARD>("backward_on_arrays"),
        method<run_on_prepared_tensors, RMS_FORWARD>("forward"),
        method<run_on_prepared_tensors, RMS_BACKWARD>("backward"),
        PyMethodDef{}, // ends the list
    };
    if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();
}
