#include "check/oracle/exact.h"

#include <rmsnorm/scalar.h>

#include "common/status.h"

/* The reference works on the arrays where they lie. Its own conformance shows that it needs no
 * guards. */
static rms_status run_reference(rms_device *reference, const case_spec *spec,
                                const host_arrays *inputs, const host_arrays *results) {
    SCOPED(role_tensors) tensors = {0};
    norm_call call;
    TRY(wrap_arrays(reference, spec, inputs, results, &tensors, &call));
    const rms_status status = rms_call_run(&call);
    if (!status) return RMS_OK;
    /* A gap in the oracle must not pass for a case that the backend under test lacks. */
    const rms_status ours = status == RMS_ERROR_UNSUPPORTED ? RMS_ERROR_DEVICE : status;
    return FAIL(ours, "reference: %s", rms_last_error());
}

static void add_old_values(const case_spec *spec, rms_role role, const void *old, double *exact) {
    const int64_t elements = shape_of(spec, role).elements;
    for (int64_t i = 0; i < elements; i++) exact[i] += rms_load(old, dtype_of(spec, role), i);
}

rms_status compute_exact(rms_device *reference, const case_spec *spec, const host_arrays *inputs,
                         host_arrays results) {
    case_spec in_f64 = *spec;
    in_f64.options.accumulate = false;
    EACH_CASE_OUTPUT (role, spec) {
        in_f64.operands[role].dtype = RMS_F64;
        if (is_reduced(role) && continues_sums(spec, role)) in_f64.options.accumulate = true;
    }
    TRY(run_reference(reference, &in_f64, inputs, &results));
    EACH_CASE_OUTPUT (role, spec) {
        if (is_reduced(role) && spec->options.accumulate)
            add_old_values(spec, role, inputs->of[role], results.of[role]);
    }
    return RMS_OK;
}
