/* Two devices on the same inputs, against each other and against the reference. */
#include "internal.h"

static rms_status compare_built_in_case(comparison *c, spec s) {
    arrays inputs = {0};
    s.seed = (uint32_t)s.width;
    s.typical = true;
    expectation expected[2] = {0};
    const rms_status status = compare_call(c, &s, &inputs, expected);
    c->report.cases += !status;
    free_expectation(&expected[0]);
    free_expectation(&expected[1]);
    free_arrays(&inputs);
    if (status != RMS_ERROR_UNSUPPORTED) return status;
    c->report.unsupported++;
    return RMS_OK;
}

/* Shapes and options that models use, and one ragged width. */
static rms_status compare_built_in(comparison *c, spec (*make)(rms_dtype, int64_t, int64_t),
                                   rms_dtype dtype) {
    spec gemma = make(dtype, 4, 2304), llama = make(dtype, 32, 576);
    gemma.weight_offset = 1;
    llama.eps = 1e-5;
    if (llama.dtypes[Y] && rms_dtype_size(dtype) == 2) llama.early_rounding = dtype;
    const spec specs[] = {
        make(dtype, 1, 4096),
        make(dtype, 320, 256),
        make(dtype, 9, 1031),
        without_affine(make(dtype, 64, 128)),
        with_residual(make(dtype, 8, 2048)),
        gemma,
        llama,
    };
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(specs) && !status; i++) status = compare_built_in_case(c, specs[i]);
    return status;
}

static rms_status compare_all_built_in(comparison *c, rms_dtype only) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(dtypes) && !status; i++) {
        if (only ? dtypes[i] != only : dtypes[i] == RMS_F64) continue;
        status = compare_built_in(c, forward_spec, dtypes[i]);
        if (!status) status = compare_built_in(c, backward_spec, dtypes[i]);
    }
    if (status || c->report.cases > 0) return status;
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "%s and %s can run no built-in case in common",
                         rms_device_name(c->devices[0]), rms_device_name(c->devices[1]));
}

static void conclude(comparison *c) {
    c->report.same_bits_promised = rms_device_get_info(c->devices[0])->promises &
                                   rms_device_get_info(c->devices[1])->promises &
                                   RMS_PROMISE_SAME_BITS;
    c->report.passed = !(c->report.same_bits_promised && c->broke_promise);
    for (role r = Y; r <= DWEIGHT; r++) {
        rms_check_output *output = &c->report.outputs[r - Y];
        output->name = role_names[r];
        finish_difference(&output->between);
        for (int side = 0; side < 2; side++) {
            finish_difference(&output->from_reference[side]);
            if (output->out_of_bounds[side] > 0) c->report.passed = false;
        }
    }
}

static rms_status check_args(const rms_check_args *args, const rms_check_report *report) {
    if (!args || !report)
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_check needs arguments and a report");
    if (args->size != sizeof *args) {
        return rms_set_error(RMS_ERROR_ARGUMENT,
                             "rms_check_args has size %u, not %zu: start from rms_check_defaults",
                             args->size, sizeof *args);
    }
    if (!args->devices[0] || !args->devices[1])
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_check needs two devices");
    const rms_dtype dtypes[] = {args->y_dtype, args->sum_dtype, args->early_rounding};
    for (int i = 0; i < LENGTH(dtypes); i++) {
        const rms_dtype dtype = dtypes[i];
        if (dtype && dtype != RMS_F16 && dtype != RMS_BF16 && dtype != RMS_F32 && dtype != RMS_F64)
            return rms_set_error(RMS_ERROR_ARGUMENT, "%#x is not a dtype", (unsigned)dtype);
    }
    return RMS_OK;
}

rms_status rms_check_from(rms_reader reader, void *user, const rms_check_args *args,
                          rms_check_report *report) {
    rms_status status = check_args(args, report);
    if (status) return status;
    comparison c = {.devices = args->devices};
    status = rms_device_open("reference", &c.reference);
    if (!status && args->x) status = compare_given(&c, args, (origin){reader, user});
    if (!status && !args->x) status = compare_all_built_in(&c, args->y_dtype);
    if (!status) {
        conclude(&c);
        *report = c.report;
    }
    rms_device_release(c.reference);
    return status;
}

rms_status rms_check(const rms_check_args *args, rms_check_report *report) {
    return rms_check_from(NULL, NULL, args, report);
}
