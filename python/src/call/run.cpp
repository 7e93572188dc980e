#include "python/src/call/run.h"

#include <array>

#include "common/call.h"
#include "common/status.h"
#include "python/src/call/devices.h"
#include "python/src/call/operands.h"
#include "python/src/support/gil.h"
#include "python/src/support/owners.h"

namespace {

rms_status run_and_wait(const rms_args &args, rms_device *device) {
    TRY(rms_run(&args));
    return rms_device_synchronize(device, nullptr);
}

void enqueue(rms_args &args, const stream_queue &queue) {
    args.stream = queue.stream();
    require_ok(rms_scratch_size(&args, &args.scratch_size));
    // This may be freed before the work is done: the allocator reuses it only later on this stream.
    nb::object scratch;
    if (args.scratch_size > 0) {
        scratch = queue.allocate(args.scratch_size);
        args.scratch = {queue.address_of(scratch), 0};
    }
    run_without_gil([&] { return rms_run(&args); });
}

bool reads_values_of(const rms_args &args, rms_role role) {
    return !rms_roles[role].is_output || (is_reduced(role) && args.options[RMS_ACCUMULATE] != 0);
}

rms_status copy_to_device(const rms_args &args, rms_role role, rms_device *device,
                          owned_tensor &copy) {
    const rms_tensor *on_host = args.tensors[role];
    rms_tensor *made = nullptr;
    if (reads_values_of(args, role)) {
        TRY(rms_tensor_to(on_host, device, RMS_DTYPE_NONE, &made));
    } else {
        TRY(rms_tensor_empty(device, rms_tensor_dtype(on_host), rms_tensor_shape(on_host), &made));
    }
    copy.reset(made);
    return RMS_OK;
}

rms_status copy_back(const rms_tensor *on_device, const rms_tensor *output) {
    rms_tensor *packed = nullptr;
    TRY(rms_tensor_to(on_device, rms_tensor_device(output), RMS_DTYPE_NONE, &packed));
    const owned_tensor owner(packed);
    return rms_tensor_copy(const_cast<rms_tensor *>(output), packed, nullptr);
}

rms_status run_on_copies(const rms_args &on_host, rms_device *device) {
    // Sizing the scratch checks the call. Only the originals can show that operands overlap.
    int64_t unused_size = 0;
    TRY(rms_scratch_size(&on_host, &unused_size));

    rms_args on_device = on_host;
    std::array<owned_tensor, RMS_ROLES> copies;
    EACH_ROLE (r) {
        if (on_host.tensors[r]) TRY(copy_to_device(on_host, r, device, copies[r]));
        on_device.tensors[r] = copies[r].get();
    }
    TRY(rms_run(&on_device));
    EACH_OUTPUT (r) {
        if (copies[r]) TRY(copy_back(copies[r].get(), on_host.tensors[r]));
    }
    return RMS_OK;
}

} // namespace

call_devices choose_devices(nb::handle backend, rms_location location) {
    rms_device *device = device_for(backend, location);
    if (rms_device_location(device).memory == location.memory) return {device, device};
    // Any host backend could hold the arrays, and this one is always there.
    return {device, device_for("reference", location)};
}

void run_call(rms_args &args, call_devices devices, const stream_queue &queue) {
    if (devices.computing != devices.holding) {
        run_without_gil([&] { return run_on_copies(args, devices.computing); });
    } else if (queue.is_default()) {
        run_without_gil([&] { return run_and_wait(args, devices.computing); });
    } else {
        enqueue(args, queue);
    }
}

void run_held_tensors(python_call &call, const stream_queue &queue) {
    const call_devices devices = choose_devices(nb::none(), location_of_x(call));
    wrap_operands(call, devices.holding);
    run_call(call.args, devices, queue);
}
