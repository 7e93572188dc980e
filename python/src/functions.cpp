// Forward and backward.
#include "native.h"

using namespace nb::literals;

namespace {

template <typename Args> struct entry_points {
    rms_status (*scratch_size)(const Args *, int64_t *);
    rms_status (*run)(const Args *);
};

// On the array library's stream, with scratch from its allocator, which orders reuse by stream.
template <typename Args> void enqueue(entry_points<Args> call, Args &args, nb::handle queue) {
    args.stream = stream_of(queue);
    require(call.scratch_size(&args, &args.scratch_size));
    nb::ndarray<> scratch;
    if (args.scratch_size > 0) {
        scratch = nb::cast<nb::ndarray<>>(queue.attr("allocate")(args.scratch_size), false);
        args.scratch = {scratch.data_handle(), static_cast<int64_t>(scratch.byte_offset())};
    }
    require(without_gil([&] { return call.run(&args); }));
}

template <typename Args> void run(entry_points<Args> call, Args &args, nb::handle queue) {
    if (queue.is_none()) {
        // On the default stream, and finished on return.
        require(without_gil([&] {
            const rms_status status = call.run(&args);
            return status ? status : rms_device_synchronize(rms_tensor_device(args.x), nullptr);
        }));
    } else {
        enqueue(call, args, queue);
    }
}

void forward(nb::handle x_array, nb::handle weight_array, nb::handle y_array,
             nb::handle residual_array, nb::handle sum_array, nb::handle eps, nb::handle axis,
             nb::handle weight_offset, nb::handle early_rounding, nb::handle backend,
             nb::handle queue) {
    operand x("x", x_array), weight("weight", weight_array), residual("residual", residual_array);
    operand y("out", y_array, operand::output), sum("sum_out", sum_array, operand::output);
    rms_device *device = device_for(backend, x.location());
    rms_forward_args args = rms_forward_defaults(x.on(device), nullptr, nullptr);
    args.weight = weight.on(device);
    args.residual = residual.on(device);
    args.y = y.on(device);
    args.sum = sum.on(device);
    args.normalized_rank = normalized_rank(args.x, axis);
    args.eps = number("eps", eps);
    args.weight_offset = number("weight_offset", weight_offset);
    args.early_rounding = dtype_named(early_rounding);
    run({rms_forward_scratch_size, rms_forward}, args, queue);
}

void backward(nb::handle x_array, nb::handle weight_array, nb::handle dy_array,
              nb::handle dsum_array, nb::handle dx_array, nb::handle dweight_array, nb::handle eps,
              nb::handle axis, nb::handle weight_offset, bool accumulate, nb::handle backend,
              nb::handle queue) {
    operand x("x", x_array), weight("weight", weight_array);
    operand dy("dy", dy_array), dsum("dsum", dsum_array);
    operand dx("dx", dx_array, operand::output), dweight("dweight", dweight_array, operand::output);
    rms_device *device = device_for(backend, x.location());
    rms_backward_args args =
        rms_backward_defaults(x.on(device), nullptr, nullptr, nullptr, nullptr);
    args.weight = weight.on(device);
    args.dy = dy.on(device);
    args.dsum = dsum.on(device);
    args.dx = dx.on(device);
    args.dweight = dweight.on(device);
    args.normalized_rank = normalized_rank(args.x, axis);
    args.eps = number("eps", eps);
    args.weight_offset = number("weight_offset", weight_offset);
    args.accumulate = accumulate;
    run({rms_backward_scratch_size, rms_backward}, args, queue);
}

} // namespace

void bind_functions(nb::module_ &module) {
    module.def("forward", forward, "x"_a, "weight"_a.none(), "y"_a, "residual"_a.none(),
               "sum"_a.none(), "eps"_a.none(), "axis"_a.none(), "weight_offset"_a.none(),
               "early_rounding"_a.none(), "backend"_a.none(), "queue"_a.none());
    module.def("backward", backward, "x"_a, "weight"_a.none(), "dy"_a, "dsum"_a.none(),
               "dx"_a.none(), "dweight"_a.none(), "eps"_a.none(), "axis"_a.none(),
               "weight_offset"_a.none(), "accumulate"_a, "backend"_a.none(), "queue"_a.none());
}
