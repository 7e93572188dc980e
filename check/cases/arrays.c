#include "check/cases/arrays.h"

#include "common/private_api.h"
#include "common/status.h"

rms_status allocate_array(const case_spec *spec, rms_role role, host_arrays *arrays) {
    const size_t elements = (size_t)shape_of(spec, role).elements;
    arrays->of[role] = rms_allocate(elements + 1, (size_t)rms_dtype_size(dtype_of(spec, role)));
    return arrays->of[role] ? RMS_OK : RMS_ERROR_MEMORY;
}

void release_host_arrays(host_arrays *arrays) {
    EACH_ROLE (role) rms_free(arrays->of[role]);
    *arrays = (host_arrays){0};
}

host_arrays arrays_at_row(const case_spec *spec, const host_arrays *arrays, int64_t row) {
    host_arrays view = {0};
    EACH_CASE_OPERAND (role, spec) {
        if (!arrays->of[role]) continue;
        const int64_t row_bytes = spec->width * rms_dtype_size(dtype_of(spec, role));
        view.of[role] = (char *)arrays->of[role] + matching_row(spec, role, row) * row_bytes;
    }
    return view;
}

static rms_status wrap_array(rms_device *host, const case_spec *spec, rms_role role, void *values,
                             rms_tensor **tensor) {
    const operand_shape shape = shape_of(spec, role);
    const rms_external memory = {
        .size = sizeof memory,
        .location = rms_device_location(host),
        .buffer.handle = values,
        .dtype = dtype_of(spec, role),
        .shape = RMS_SHAPE(shape.outer[0], shape.outer[1], shape.outer[2], spec->width)};
    return rms_tensor_wrap(host, &memory, tensor);
}

rms_status wrap_arrays(rms_device *host, const case_spec *spec, const host_arrays *inputs,
                       const host_arrays *outputs, role_tensors *tensors, norm_call *call) {
    *call = call_of_case(spec);
    EACH_CASE_OPERAND (role, spec) {
        const host_arrays *arrays = rms_roles[role].is_output ? outputs : inputs;
        TRY(wrap_array(host, spec, role, arrays->of[role], &tensors->of[role]));
        call->tensors[role] = tensors->of[role];
    }
    return RMS_OK;
}
