/* rms_check, which runs the same calls on two devices, and compares their results with each other
 * and with the oracle. This file reads the caller's arguments, and chooses between the built-in
 * cases and the caller's tensors. */
#include <rmsnorm/check.h>

#include "check/cross_check/built_in.h"
#include "check/cross_check/given_tensors.h"
#include "check/cross_check/tally.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"
#include "common/structs.h"

static rms_status read_call(const rms_check_args *args, norm_call *call) {
    if (args->call) return rms_call_from_args(args->call, call);
    *call = (norm_call){
        .tensors = {[RMS_X] = args->x,
                    [RMS_WEIGHT] = args->weight,
                    [RMS_RESIDUAL] = args->residual,
                    [RMS_DY] = args->dy},
        .dtypes = {[RMS_Y] = args->y_dtype, [RMS_SUM] = args->sum_dtype},
        .options = {.eps = args->eps,
                    .normalized_rank = args->normalized_rank,
                    .weight_offset = args->weight_offset,
                    .early_rounding = args->early_rounding},
    };
    return RMS_OK;
}

rms_status rms_check_sized(size_t size, const rms_check_args *args, rms_check_report *report) {
    if (!args || !report) return FAIL(RMS_ERROR_ARGUMENT, "rms_check needs arguments and a report");
    rms_check_args copy;
    READ_STRUCT(rms_check_args, sum_dtype, args, copy);
    if (!args->devices[0] || !args->devices[1])
        return FAIL(RMS_ERROR_ARGUMENT, "rms_check needs two devices");
    norm_call call;
    TRY(read_call(args, &call));

    SCOPED(rms_device) *reference = NULL;
    TRY(rms_device_open("reference", &reference));
    check_tally tally = {.devices = {args->devices[0], args->devices[1]}, .reference = reference};
    /* A caller who brings a gradient asks for backward, and gets the device's refusal. */
    const bool has_gradient = call.tensors[RMS_DY] || call.tensors[RMS_DSUM];
    tally.report.forward_only = !has_gradient && !(shared_features(&tally) & RMS_FEATURE_BACKWARD);
    if (call.tensors[RMS_X]) {
        tally.maps = args->maps;
        TRY(tally_given_tensors(&tally, call, (tensor_source){args->reader, args->user}));
    } else {
        TRY(tally_built_in_cases(&tally, call.dtypes[RMS_Y]));
    }
    conclude_tally(&tally);
    write_struct(report, size, &tally.report, sizeof tally.report);
    return RMS_OK;
}
