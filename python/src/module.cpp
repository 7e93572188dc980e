// The module, with forward and backward.
#include <sys/mman.h>

#include "native.h"

using namespace nb::literals;

namespace {

// With a queue, the call is on its stream and takes scratch from its allocator, which orders reuse
// by stream. Without one, it is on the default stream, and finished on return.
void run_on(nb::handle queue, rms_device *device, rms_args &args) {
    args.stream = stream_of(queue);
    if (!queue.is_none()) require(rms_scratch_size(&args, &args.scratch_size));
    nb::ndarray<> memory;
    if (args.scratch_size > 0) {
        memory = nb::cast<nb::ndarray<>>(queue.attr("allocate")(args.scratch_size), false);
        args.scratch = {memory.data_handle(), static_cast<int64_t>(memory.byte_offset())};
    }
    const bool waits = queue.is_none();
    require(without_gil([&] {
        const rms_status status = rms_run(&args);
        return status || !waits ? status : rms_device_synchronize(device, nullptr);
    }));
}

template <rms_direction direction>
nb::list run(nb::handle arrays, nb::handle backend_or_queue, const nb::kwargs &keywords) {
    keyword_call call(arrays, keywords);
    const bool direct = arrays.is_none();
    const nb::object queue = direct ? nb::borrow(backend_or_queue) : call.queue();
    rms_device *device = device_for(direct ? nb::none() : backend_or_queue, call.location());
    call.args.direction = direction;
    call.place_on(device);
    nb::list outputs = call.make_outputs(device);
    run_on(queue, device, call.args);
    call.adopt_outputs(outputs);
    return outputs;
}

// (weight_offset, early_rounding, y's dtype) under a named convention.
nb::tuple convention(const char *name, const char *x, const char *weight) {
    const rms_convention *rules = rms_convention_named(name);
    if (!rules) throw nb::value_error("no convention has that name");
    const rms_dtype of_x = rms_dtype_named(x), of_weight = rms_dtype_named(weight);
    return nb::make_tuple(rules->weight_offset,
                          text(long_name(rms_convention_early_rounding(rules, of_x, of_weight))),
                          long_name(rms_convention_output_dtype(rules, of_x, of_weight)));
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
    module.def("forward", run<RMS_FORWARD>, nb::arg().none(), nb::arg().none(), "keywords"_a);
    module.def("backward", run<RMS_BACKWARD>, nb::arg().none(), nb::arg().none(), "keywords"_a);
    module.def("convention", convention);
    module.def("advise_huge_pages", advise_huge_pages);
    bind_reports(module);
}
