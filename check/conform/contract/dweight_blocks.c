#include "check/conform/contract/dweight_blocks.h"

#include "check/cases/inputs.h"
#include "check/cases/role_tensors.h"
#include "check/conform/fingerprints.h"
#include "check/conform/same_bits.h"
#include "common/scoped.h"
#include "common/status.h"

/* Each row starts this many elements after the one before. */
enum { ROW_STRIDE = 8 };

/* x and dy are each one long row of values, which the call sees as many rows that overlap. */
typedef struct overlapping_rows {
    case_spec call;      /* Its only output is dweight. */
    case_spec long_rows; /* This describes `values`. */
    host_arrays values;
} overlapping_rows;

static void release_overlapping_rows(overlapping_rows *rows) { release_host_arrays(&rows->values); }

/* Gives a view of the values of `role`, which owns their copy on the device. */
static rms_status upload_rows(rms_device *device, const overlapping_rows *rows, rms_role role,
                              rms_tensor **view) {
    const rms_dtype dtype = dtype_of(&rows->long_rows, role);
    const int64_t length = rows->long_rows.width;
    SCOPED(rms_tensor) *long_row = NULL;
    TRY(rms_tensor_empty(device, dtype, RMS_SHAPE(length), &long_row));
    TRY(rms_tensor_write(long_row, rows->values.of[role], dtype, length, NULL));
    return rms_tensor_view(long_row, RMS_SHAPE(row_count(&rows->call), rows->call.width),
                           (int64_t[]){ROW_STRIDE, 1}, 0, view);
}

static rms_status compute_dweight(rms_device *device, const overlapping_rows *rows,
                                  host_arrays *outputs) {
    const int64_t width = rows->call.width;
    SCOPED(role_tensors) tensors = {0};
    TRY(upload_rows(device, rows, RMS_X, &tensors.of[RMS_X]));
    TRY(upload_rows(device, rows, RMS_DY, &tensors.of[RMS_DY]));
    /* dweight does not depend on the weight, so the first row of x serves as that. */
    TRY(rms_tensor_view(tensors.of[RMS_X], RMS_SHAPE(width), NULL, 0, &tensors.of[RMS_WEIGHT]));
    TRY(rms_tensor_empty(device, RMS_F32, RMS_SHAPE(width), &tensors.of[RMS_DWEIGHT]));

    norm_call call = call_of_case(&rows->call);
    EACH_ROLE (role) call.tensors[role] = tensors.of[role];
    TRY(rms_call_run(&call));
    TRY(allocate_array(&rows->call, RMS_DWEIGHT, outputs));
    return rms_tensor_read(tensors.of[RMS_DWEIGHT], outputs->of[RMS_DWEIGHT], RMS_F32, width, NULL);
}

rms_status check_dweight_blocks(test_subject *subject, const contract_settings *settings) {
    const rms_dtype dtype = subject->dtype;
    if (!subject->cpu || dtype == RMS_F64) return RMS_ERROR_UNSUPPORTED; /* No bits are promised. */
    const case_spec backward = simple_case(RMS_BACKWARD, dtype, settings->rows, settings->width);
    const int64_t length = settings->rows * ROW_STRIDE + settings->width;
    SCOPED(overlapping_rows)
    rows = {.call = with_groups(without_operand(backward, RMS_DX), settings->groups),
            .long_rows = without_affine(simple_case(RMS_BACKWARD, dtype, 1, length))};
    TRY(draw_inputs(&rows.long_rows, &rows.values));

    SCOPED(host_arrays) from_subject = {0};
    SCOPED(host_arrays) from_cpu = {0};
    TRY(compute_dweight(subject->device, &rows, &from_subject));
    TRY(compute_dweight(subject->cpu, &rows, &from_cpu));
    require_same_bits(&rows.call, &from_subject, &from_cpu, "cpu", FAULT_OTHER_BITS,
                      &subject->fault);
    subject->output_hash = hash_outputs(&rows.call, &from_subject);
    return RMS_OK;
}
