#include "python/src/call/prepared.h"

#include <memory>
#include <vector>

#include "common/call.h"
#include "python/src/call/keywords.h"
#include "python/src/call/operands.h"
#include "python/src/call/run.h"

namespace {

constexpr const char *capsule_name = "rmsnorm.prepared_call";

struct prepared_operand {
    rms_role role;
    Py_ssize_t position; // among the arguments
};

struct prepared_output {
    rms_role role; // RMS_NO_ROLE for a result that is None
    nb::object allocate;
};

struct prepared_call {
    nb::tuple constants; // the arguments, with an ellipsis in place of each tensor
    std::vector<prepared_operand> operands;
    nb::object accepts_tensors;

    rms_direction direction = RMS_FORWARD;
    nb::bytes options;
    std::vector<prepared_output> outputs;
    nb::object queue_of;

    // The tensors of the latest run, by role. A run takes them while it has the GIL, so a second
    // thread that runs the call meanwhile finds none, and wraps its own.
    std::array<owned_tensor, RMS_ROLES> spare_tensors;
};

rms_role role_named(nb::handle name) {
    EACH_ROLE (r) {
        if (PyUnicode_CompareWithASCIIString(name.ptr(), role_name(r)) == 0) return r;
    }
    nb::raise_type_error("there is no operand %s", nb::repr(name).c_str());
}

bool is_same_constant(PyObject *found, PyObject *expected);

// NOLINTNEXTLINE(misc-no-recursion): this follows `expected`, whose tuples we have built
bool are_same_constants(PyObject *found, PyObject *expected) {
    const Py_ssize_t count = PyTuple_GET_SIZE(expected);
    if (PyTuple_GET_SIZE(found) != count) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *const item = PyTuple_GET_ITEM(found, i);
        PyObject *const expected_item = PyTuple_GET_ITEM(expected, i);
        if (item == expected_item || expected_item == Py_Ellipsis) continue;
        if (!is_same_constant(item, expected_item)) return false;
    }
    return true;
}

// The types must match too: a function may accept 1, and refuse 1.0 or a tensor that holds 1.
// NOLINTNEXTLINE(misc-no-recursion)
bool is_same_constant(PyObject *found, PyObject *expected) {
    if (Py_TYPE(found) != Py_TYPE(expected)) return false;
    if (PyTuple_CheckExact(expected)) return are_same_constants(found, expected);
    return nb::handle(found).equal(nb::handle(expected));
}

nb::object call_python(nb::handle function, PyObject *const *arguments, size_t count) {
    PyObject *const result = PyObject_Vectorcall(function.ptr(), arguments, count, nullptr);
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

bool accepts(const prepared_call &prepared, PyObject *arguments) {
    if (!are_same_constants(arguments, prepared.constants.ptr())) return false;
    std::array<PyObject *, RMS_ROLES> tensors;
    size_t count = 0;
    for (const prepared_operand &operand : prepared.operands)
        tensors[count++] = PyTuple_GET_ITEM(arguments, operand.position);
    return call_python(prepared.accepts_tensors, tensors.data(), count).is(Py_True);
}

// An input that is not aligned has been copied, perhaps into another layout.
bool has_prepared_layout(const python_call &call, rms_role role) {
    return call.given[role] && call.held[role].holds(call.given[role]);
}

void run_with_spare_tensors(prepared_call &prepared, python_call &call, const stream_queue &queue) {
    EACH_ROLE (r) {
        if (has_prepared_layout(call, r))
            call.held[r].reuse_tensor(std::move(prepared.spare_tensors[r]));
    }
    run_held_tensors(call, queue);
    EACH_ROLE (r) {
        if (has_prepared_layout(call, r)) prepared.spare_tensors[r] = call.held[r].take_tensor();
    }
}

nb::object run(prepared_call &prepared, PyObject *arguments) {
    python_call call;
    call.args.direction = prepared.direction;
    unpack_options(call, prepared.options);
    for (const prepared_operand &operand : prepared.operands)
        call.given[operand.role] = PyTuple_GET_ITEM(arguments, operand.position);

    std::array<nb::object, RMS_ROLES> outputs; // by role
    for (const prepared_output &output : prepared.outputs) {
        if (!output.role) continue;
        outputs[output.role] = call_python(output.allocate, nullptr, 0);
        call.given[output.role] = outputs[output.role];
    }

    hold_torch_tensors(call);
    PyObject *const x = call.given[RMS_X].ptr();
    run_with_spare_tensors(prepared, call, stream_queue(call_python(prepared.queue_of, &x, 1)));

    if (prepared.outputs.size() == 1) return std::move(outputs[prepared.outputs[0].role]);
    nb::list results;
    for (const prepared_output &output : prepared.outputs)
        results.append(output.role ? outputs[output.role] : nb::none());
    return nb::tuple(results);
}

} // namespace

nb::capsule prepare_call(const nb::tuple &constants, const nb::dict &operand_positions,
                         nb::object accepts_tensors, const nb::list &outputs, nb::bytes options,
                         nb::object queue_of) {
    auto prepared = std::make_unique<prepared_call>();
    prepared->constants = constants;
    prepared->accepts_tensors = std::move(accepts_tensors);
    prepared->options = std::move(options);
    prepared->queue_of = std::move(queue_of);
    for (const auto [name, position] : operand_positions) {
        const rms_role role = role_named(name);
        prepared->operands.push_back({role, nb::cast<Py_ssize_t>(position)});
        if (role == RMS_DY) prepared->direction = RMS_BACKWARD;
    }
    for (const nb::handle output : outputs) {
        if (output.is_none()) {
            prepared->outputs.push_back({RMS_NO_ROLE, {}});
        } else {
            prepared->outputs.push_back({role_named(nb::object(output[0])), output[1]});
        }
    }
    return {prepared.release(), capsule_name,
            [](void *owned) noexcept { delete static_cast<prepared_call *>(owned); }};
}

nb::object run_prepared(nb::handle calls, nb::handle arguments) {
    if (!PyList_CheckExact(calls.ptr()) || !PyTuple_CheckExact(arguments.ptr()))
        nb::raise_type_error("expected a list of prepared calls, and a tuple of arguments");
    // Another thread may change the list whenever we release the GIL. So we read its size at each
    // step, and keep a reference to the call that we are using.
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(calls.ptr()); i++) {
        const nb::object capsule = nb::borrow(PyList_GET_ITEM(calls.ptr(), i));
        auto *prepared =
            static_cast<prepared_call *>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
        if (!prepared) throw nb::python_error();
        if (accepts(*prepared, arguments.ptr())) return run(*prepared, arguments.ptr());
    }
    return nb::none();
}
