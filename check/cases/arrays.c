#include "check/cases/arrays.h"

#include "common/private_api.h"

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
