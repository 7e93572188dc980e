#include "samples.h"

void describe_first_sample(const rms_call *whole, sample_call *made) {
    rms_call *call = &made->call;
    *call = *whole;
    call->rows = whole->sample_rows;
    int64_t rows_left = call->rows;
    for (int axis = RMS_OUTER_RANK - 1; axis >= 0; axis--) {
        if (rows_left == 1) call->outer[axis] = 1;
        rows_left /= call->outer[axis];
    }
#define COPY_OPERAND(role, field, ...)                                                             \
    if (whole->field) {                                                                            \
        made->operands[role] = *whole->field;                                                      \
        call->field = &made->operands[role];                                                       \
    }
    RMS_OPERAND_LIST(COPY_OPERAND)
#undef COPY_OPERAND
}

void go_to_sample(const rms_call *whole, int64_t index, sample_call *sample) {
    const int64_t row = index * whole->sample_rows;
#define MOVE_OPERAND(role, field, ...)                                                             \
    if (whole->field) sample->operands[role].buffer = rms_row_buffer(whole, whole->field, row);
    RMS_OPERAND_LIST(MOVE_OPERAND)
#undef MOVE_OPERAND
}
