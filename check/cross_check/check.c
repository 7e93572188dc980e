/* Two devices on the same inputs, against each other and against the reference. */
#include <stdio.h>

#include "check/internal.h"

static rms_status compare_built_in_case(cross_check *c, spec s) {
    arrays inputs = {0};
    s.seed = (uint32_t)s.width;
    s.typical = true;
    expectation expected[2] = {0};
    const rms_status status = compare_call(c, &s, &inputs, expected);
    c->report.cases += !status;
    if (!status) c->shown[direction_of(&s)] |= leading_features(&s);
    free_expectation(&expected[0]);
    free_expectation(&expected[1]);
    free_arrays(&inputs);
    if (status != RMS_ERROR_UNSUPPORTED) return status;
    c->report.unsupported++;
    const uint64_t declared =
        rms_device_get_info(c->devices[0])->features & rms_device_get_info(c->devices[1])->features;
    if (features_of(&s) & ~(declared | RMS_FEATURE_GROUPS)) return RMS_OK;
    c->report.refused++;
    c->refused[direction_of(&s)] |= leading_features(&s);
    return RMS_OK;
}

/* Shapes and options that models use, and one ragged width. */
static rms_status compare_built_in(cross_check *c, spec (*make)(rms_dtype, int64_t, int64_t),
                                   rms_dtype dtype) {
    spec gemma = make(dtype, 4, 2304), llama = make(dtype, 32, 576);
    gemma.options[RMS_WEIGHT_OFFSET] = 1;
    llama.options[RMS_EPS] = 1e-5;
    if (llama.dtypes[RMS_Y] && rms_dtype_size(dtype) == 2)
        llama.options[RMS_EARLY_ROUNDING] = dtype;
    spec mamba = with_groups(with_gate(make(dtype, 6, 4096), RMS_GATE_BEFORE, RMS_SILU), 8);
    spec qwen = with_gate(make(dtype, 96, 128), RMS_GATE_AFTER, RMS_SILU);
    mamba.options[RMS_EARLY_ROUNDING] = qwen.options[RMS_EARLY_ROUNDING] =
        llama.options[RMS_EARLY_ROUNDING];
    const spec specs[] = {
        make(dtype, 1, 4096),
        make(dtype, 320, 256),
        make(dtype, 9, 1031),
        without_affine(make(dtype, 64, 128)),
        with_residual(make(dtype, 8, 2048)),
        gemma,
        llama,
        mamba,
        qwen,
        with_gate(make(dtype, 32, 128), RMS_GATE_AFTER, RMS_SIGMOID),
        with_groups(make(dtype, 16, 1024), 8),
    };
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(specs) && !status; i++) status = compare_built_in_case(c, specs[i]);
    return status;
}

static rms_status compare_all_built_in(cross_check *c, rms_dtype only) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
    if (only && !rms_dtype_feature(only))
        return rms_set_error(RMS_ERROR_ARGUMENT, "%#x is not a dtype", (unsigned)only);
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(dtypes) && !status; i++) {
        if (only ? dtypes[i] != only : dtypes[i] == RMS_F64) continue;
        status = compare_built_in(c, forward_spec, dtypes[i]);
        if (!status) status = compare_built_in(c, backward_spec, dtypes[i]);
    }
    if (status || c->report.cases > 0 || c->report.refused) return status;
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "%s and %s can run no built-in case in common",
                         rms_device_name(c->devices[0]), rms_device_name(c->devices[1]));
}

/* Turns a pass into "cannot judge" if a wrong result could have passed too. */
static void find_doubt(cross_check *c, rms_role r, int side) {
    rms_check_report *report = &c->report;
    if (!report->passed || !is_inconclusive(&c->closeness[r][side])) return;
    const doubt found = doubt_about(&c->closeness[r][side], r);
    report->passed = false;
    report->inconclusive = true;
    (void)snprintf(report->doubt, sizeof report->doubt, "for %s, %s; %s",
                   rms_device_name(c->devices[side]), found.reason, found.advice);
}

static void conclude(cross_check *c) {
    c->report.same_bits_promised = rms_device_get_info(c->devices[0])->promises &
                                   rms_device_get_info(c->devices[1])->promises &
                                   RMS_PROMISE_SAME_BITS;
    c->report.passed = !(c->report.same_bits_promised && c->broke_promise) &&
                       !(c->refused[0] & ~c->shown[0]) && !(c->refused[1] & ~c->shown[1]);
    rms_check_output *output = c->report.outputs;
    EACH_OUTPUT (r) {
        output->name = name_of(r);
        finish_difference(&output->between);
        for (int side = 0; side < 2; side++) {
            finish_difference(&output->from_reference[side]);
            if (output->out_of_bounds[side] > 0) c->report.passed = false;
        }
        output++;
    }
    output = c->report.outputs;
    EACH_OUTPUT (r) {
        for (int side = 0; side < 2 && output->between.count > 0; side++) find_doubt(c, r, side);
        output++;
    }
}

static rms_args call_of(const rms_check_args *args) {
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = args->x;
    call.tensors[RMS_WEIGHT] = args->weight;
    call.tensors[RMS_RESIDUAL] = args->residual;
    call.tensors[RMS_DY] = args->dy;
    call.dtypes[RMS_Y] = args->y_dtype;
    call.dtypes[RMS_SUM] = args->sum_dtype;
    call.options[RMS_EPS] = args->eps;
    call.options[RMS_WEIGHT_OFFSET] = args->weight_offset;
    call.options[RMS_EARLY_ROUNDING] = args->early_rounding;
    if (args->normalized_rank) call.options[RMS_AXIS] = -args->normalized_rank;
    return call;
}

rms_status rms_check_sized(size_t size, const rms_check_args *given, rms_check_report *report) {
    if (!given || !report)
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_check needs arguments and a report");
    rms_check_args args;
    rms_status status = rms_struct_read("rms_check_args", END_OF(rms_check_args, sum_dtype), given,
                                        given->size, &args, sizeof args);
    if (status) return status;
    if (!args.devices[0] || !args.devices[1])
        return rms_set_error(RMS_ERROR_ARGUMENT, "rms_check needs two devices");
    if (args.normalized_rank < 0)
        return rms_set_error(RMS_ERROR_ARGUMENT, "normalized_rank cannot be negative");
    rms_args call = call_of(&args);
    if (args.call)
        status = rms_struct_read("rms_args", END_OF(rms_args, scratch_size), args.call,
                                 args.call->size, &call, sizeof call);
    call.size = sizeof call;
    cross_check c = {.devices = args.devices, .maps = call.tensors[RMS_X] ? args.maps : NULL};
    if (!status) status = rms_device_open("reference", &c.reference);
    if (!status) {
        status = call.tensors[RMS_X]
                     ? compare_given(&c, call, (tensor_source){args.reader, args.user})
                     : compare_all_built_in(&c, call.dtypes[RMS_Y]);
    }
    if (!status) {
        conclude(&c);
        write_struct(report, size, &c.report, sizeof c.report);
    }
    rms_device_release(c.reference);
    return status;
}
