#include "check/conform/contract/far_offsets.h"

#include "check/cases/inputs.h"
#include "check/cases/role_tensors.h"
#include "check/conform/same_bits.h"
#include "common/scoped.h"
#include "common/status.h"

/* All operands share one buffer. Each has a place of its own at the start, and another one that is
 * `gap` bytes further on. These numbers are in bytes. */
enum { ROOM_FOR_A_ROW = 1024, ROOM_FOR_ALL = ROOM_FOR_A_ROW * RMS_MAX_ROLES };
#define FAR_GAP (INT64_C(1) << 32)

enum { ROWS = 2, WIDTH = 64 };

/* Every other role starts at the far place and runs backwards. A single row lies at the far one. */
static rms_status view_operand(const rms_tensor *memory, const case_spec *spec, rms_role role,
                               int64_t gap, rms_tensor **view) {
    const rms_dtype dtype = dtype_of(spec, role);
    const bool is_flat = shape_of(spec, role).is_flat, runs_backwards = role % 2 == 1;
    const int64_t strides[] = {(runs_backwards ? -gap : gap) / rms_dtype_size(dtype), 1};
    rms_external external = {.size = sizeof external,
                             .location = rms_device_location(rms_tensor_device(memory)),
                             .buffer = rms_tensor_buffer(memory),
                             .dtype = dtype,
                             .shape = is_flat ? RMS_SHAPE(WIDTH) : RMS_SHAPE(ROWS, WIDTH),
                             .strides = is_flat ? NULL : strides};
    external.buffer.offset += (int64_t)role * ROOM_FOR_A_ROW;
    if (is_flat || runs_backwards) external.buffer.offset += gap;
    return rms_tensor_wrap(rms_tensor_device(memory), &external, view);
}

static rms_status run_with_gap(const rms_tensor *memory, const case_spec *spec, int64_t gap,
                               const host_arrays *inputs, host_arrays *outputs) {
    SCOPED(role_tensors) views = {0};
    norm_call call = call_of_case(spec);
    EACH_CASE_OPERAND (role, spec) {
        TRY(view_operand(memory, spec, role, gap, &views.of[role]));
        call.tensors[role] = views.of[role];
        if (!inputs->of[role]) continue;
        TRY(rms_tensor_write(views.of[role], inputs->of[role], dtype_of(spec, role),
                             shape_of(spec, role).elements, NULL));
    }
    TRY(rms_call_run(&call));
    EACH_CASE_OUTPUT (role, spec) {
        TRY(allocate_array(spec, role, outputs));
        TRY(rms_tensor_read(views.of[role], outputs->of[role], dtype_of(spec, role),
                            shape_of(spec, role).elements, NULL));
    }
    return RMS_OK;
}

static rms_status compare_far_with_near(test_subject *subject, const case_spec *spec,
                                        const rms_tensor *memory) {
    SCOPED(host_arrays) inputs = {0};
    SCOPED(host_arrays) far = {0};
    SCOPED(host_arrays) near = {0};
    TRY(draw_inputs(spec, &inputs));
    TRY(run_with_gap(memory, spec, FAR_GAP, &inputs, &far));
    TRY(run_with_gap(memory, spec, ROOM_FOR_ALL, &inputs, &near));
    require_same_bits(spec, &far, &near, "the same call at small offsets", FAULT_WRONG_VALUE,
                      &subject->fault);
    return RMS_OK;
}

rms_status check_far_offsets(test_subject *subject, const contract_settings *settings) {
    const case_spec spec = simple_case(settings->direction, narrowest_dtype(subject), ROWS, WIDTH);
    const int64_t words = (FAR_GAP + ROOM_FOR_ALL) / rms_dtype_size(RMS_F32);
    SCOPED(rms_tensor) *memory = NULL;
    if (rms_tensor_empty(subject->device, RMS_F32, RMS_SHAPE(words), &memory) != RMS_OK)
        return RMS_ERROR_UNSUPPORTED;
    const rms_status status = compare_far_with_near(subject, &spec, memory);
    /* Some drivers grant any allocation, and find that it is too large only when it is used. */
    return status == RMS_ERROR_MEMORY ? RMS_ERROR_UNSUPPORTED : status;
}
