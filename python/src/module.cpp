// The module, with forward and backward.
#include <sys/mman.h>

#include "native.h"

namespace {

// With a queue, the call is on its stream and takes scratch from its allocator, which orders reuse
// by stream. Without one, it is on the default stream, and finished on return.
void run_on(nb::handle queue, rms_device *device, rms_args &args) {
    args.stream = stream_of(queue);
    if (!queue.is_none()) require(rms_scratch_size(&args, &args.scratch_size));
    nb::object owner_and_address;
    if (args.scratch_size > 0) {
        static const nb::handle allocate = interned("allocate");
        owner_and_address = queue.attr(allocate)(args.scratch_size);
        args.scratch = {reinterpret_cast<void *>(nb::cast<uintptr_t>(owner_and_address[1])), 0};
    }
    const bool waits = queue.is_none();
    require(without_gil([&] {
        const rms_status status = rms_run(&args);
        return status || !waits ? status : rms_device_synchronize(device, nullptr);
    }));
}

// For host arrays on a device. The call is checked where they lie, since copies never overlap.
rms_status run_on_copies(rms_device *device, const rms_args &given) {
    int64_t unused = 0;
    rms_status status = rms_scratch_size(&given, &unused);
    rms_args args = given;
    std::array<rms_tensor *, RMS_ROLES> copies{};
    for (int r = RMS_X; r < RMS_ROLES && !status; r++) {
        const rms_tensor *each = given.tensors[r];
        if (!each) continue;
        const bool is_read =
            !rms_roles[r].is_output || (r == RMS_DWEIGHT && given.options[RMS_ACCUMULATE] != 0);
        status = is_read ? rms_tensor_to(each, device, RMS_DTYPE_NONE, &copies[r])
                         : rms_tensor_empty(device, rms_tensor_dtype(each), rms_tensor_shape(each),
                                            &copies[r]);
        args.tensors[r] = copies[r];
    }
    if (!status) status = rms_run(&args);
    for (int r = RMS_X; r < RMS_ROLES && !status; r++) {
        if (!copies[r] || !rms_roles[r].is_output) continue;
        auto *output = const_cast<rms_tensor *>(given.tensors[r]);
        rms_tensor *back = nullptr;
        status = rms_tensor_to(copies[r], rms_tensor_device(output), RMS_DTYPE_NONE, &back);
        if (!status) status = rms_tensor_copy(output, back, nullptr);
        rms_tensor_release(back);
    }
    for (rms_tensor *each : copies) rms_tensor_release(each);
    return status;
}

nb::list run(rms_direction direction, nb::handle arrays, nb::handle backend_or_queue,
             keyword_values keywords) {
    keyword_call call(arrays, keywords);
    const bool direct = arrays.is_none();
    const nb::object queue = direct ? nb::borrow(backend_or_queue) : call.queue();
    rms_device *device = device_for(direct ? nb::none() : backend_or_queue, call.location());
    call.args.direction = direction;
    const bool travels = rms_device_location(device).memory != call.location().memory;
    rms_device *holder = travels ? device_for(nb::str("reference"), call.location()) : device;
    call.place_on(holder);
    nb::list outputs = call.make_outputs(holder);
    if (travels) {
        require(without_gil([&] { return run_on_copies(device, call.args); }));
    } else {
        run_on(queue, device, call.args);
    }
    call.adopt_outputs(outputs);
    return outputs;
}

// Takes (arrays, backend_or_queue, **keywords). nanobind would first build a dict of the keywords,
// which takes as long as a row. It still turns the exceptions into Python's.
template <rms_direction direction>
PyObject *fast_call(PyObject * /*module*/, PyObject *const *values, Py_ssize_t count,
                    PyObject *names) {
    try {
        if (count != 2 || !names) nb::raise_type_error("expected two arguments, and keywords");
        return run(direction, values[0], values[1], {names, values + 2}).release().ptr();
    } catch (...) {
        return PyObject_CallNoArgs(nb::cpp_function([] { throw; }).ptr());
    }
}

template <rms_direction direction> PyMethodDef method(const char *name) {
    auto *const function = reinterpret_cast<void (*)()>(fast_call<direction>);
    return {name, reinterpret_cast<PyCFunction>(function), METH_FASTCALL | METH_KEYWORDS, nullptr};
}

// (weight_offset, early_rounding, y's dtype, gate_order) under a named convention.
nb::tuple convention(const char *name, const char *x, const char *weight) {
    const rms_convention *rules = rms_convention_named(name);
    if (!rules) throw nb::value_error("no convention has that name");
    const rms_dtype of_x = rms_dtype_named(x), of_weight = rms_dtype_named(weight);
    return nb::make_tuple(rules->weight_offset,
                          text(long_name(rms_convention_early_rounding(rules, of_x, of_weight))),
                          long_name(rms_convention_output_dtype(rules, of_x, of_weight)),
                          rms_options[RMS_GATE_ORDER].choices[rules->gate_order]);
}

// Fresh memory costs a page fault for every 4 KiB, which is several times the norm itself.
void advise_huge_pages(uintptr_t address, uintptr_t bytes) {
    constexpr uintptr_t huge_page = uintptr_t{2} << 20;
    const uintptr_t first = (address + huge_page - 1) & -huge_page;
    const uintptr_t end = (address + bytes) & -huge_page;
    if (first < end) (void)madvise(reinterpret_cast<void *>(first), end - first, MADV_HUGEPAGE);
}

} // namespace

NB_MODULE(_native, module) {
    module.attr("version") = rms_version();
    static std::array methods{method<RMS_FORWARD>("forward"), method<RMS_BACKWARD>("backward"),
                              PyMethodDef{}};
    if (PyModule_AddFunctions(module.ptr(), methods.data()) != 0) throw nb::python_error();
    module.def("convention", convention);
    module.def("advise_huge_pages", advise_huge_pages);
    bind_reports(module);
    bind_explain(module);
}
