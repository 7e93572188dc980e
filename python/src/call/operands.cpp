#include "python/src/call/operands.h"

#include "common/call.h"
#include "python/src/call/options.h"

namespace {

const char *argument_name(rms_role role, access_mode access) {
    return access == access_mode::write ? destination_name(role) : role_name(role);
}

array_library library_of_operand(const python_call &call, nb::handle array, const char *name) {
    const nb::handle x = call.given[RMS_X];
    if (call.x_library && array.type().is(x.type())) return *call.x_library;
    refuse_mixed_libraries_on_device(array, name, x);
    return array_library::of(array);
}

// x must be held first, since the other arrays are compared with it.
void hold_array(python_call &call, rms_role role, access_mode access) {
    const nb::handle array = call.given[role];
    const char *name = argument_name(role, access);
    held_array &held = call.held[role];
    if (held.try_hold_plain_numpy(array, name, access)) return;

    if (role == RMS_X) call.x_library = array_library::of(array);
    const array_library library = library_of_operand(call, array, name);
    held.hold_exported(library.export_array(array, name, access), name, access);
    if (access == access_mode::read && !held.is_aligned()) {
        const nb::object copy = library.realign(array);
        held.hold_exported(library.export_array(copy, name, access), name, access);
    }
}

} // namespace

void hold_arrays(python_call &call, access_mode output_access) {
#pragma GCC unroll 24 // most roles are absent, so the loop would take longer than its tests
    EACH_ROLE (r) {
        if (call.given[r])
            hold_array(call, r, rms_roles[r].is_output ? output_access : access_mode::read);
    }
}

void hold_torch_tensors(python_call &call) {
    EACH_ROLE (r) {
        if (!call.given[r]) continue;
        const access_mode access = rms_roles[r].is_output ? access_mode::write : access_mode::read;
        const nb::handle tensor = call.given[r];
        const char *name = argument_name(r, access);
        held_array &held = call.held[r];
        held.hold_exported(nb::borrow(tensor), name, access);
        if (access == access_mode::read && !held.is_aligned())
            held.hold_exported(array_library::of(tensor).realign(tensor), name, access);
    }
}

stream_queue queue_of_x(const python_call &call) {
    return call.x_library ? call.x_library->queue(call.given[RMS_X]) : stream_queue(nb::none());
}

void wrap_operands(python_call &call, rms_device *device) {
#pragma GCC unroll 24
    EACH_ROLE (r) {
        if (call.given[r]) call.args.tensors[r] = call.held[r].wrap_on(device);
    }
    resolve_first_axis(call.args);
}

const char *destination_name(rms_role output) {
    if (output == RMS_Y) return "out";
    if (output == RMS_SUM) return "sum_out";
    return role_name(output);
}
