#include "request.h"

static const rms_operand *add(request *work, const char *name, int kind, const rms_tensor *tensor) {
    if (!tensor) return NULL;
    operand *added = &work->operands[work->count++];
    added->name = name;
    added->kind = kind;
    added->tensor = tensor;
    added->elements = &tensor->layout;
    return &added->passed;
}

static rms_status forward(const rms_forward_args *args, int64_t *scratch_size) {
    NOT_NULL(args);
    if (args->size != sizeof *args) TRY(check_struct_size(args, sizeof *args, "rms_forward_args"));
    NOT_NULL(args->x);
    NOT_NULL(args->y);
    if (!args->residual != !args->sum)
        return FAIL(RMS_ERROR_ARGUMENT, "residual and sum go together, but %s is NULL",
                    args->sum ? "residual" : "sum");
    if (args->early_rounding) TRY(check_dtype(args->early_rounding));

    request work;
    work.call = (rms_call){
        .size = sizeof work.call,
        .direction = RMS_FORWARD,
        .eps = args->eps,
        .stream = args->stream,
        .early_rounding =
            rms_dtype_size(args->early_rounding) == 2 ? args->early_rounding : RMS_DTYPE_NONE,
        .weight_offset = args->weight_offset,
    };
    work.normalized_rank = args->normalized_rank;
    work.scratch = args->scratch;
    work.scratch_size = args->scratch_size;
    work.count = 0;
    work.call.x = add(&work, "x", OPERAND_INPUT, args->x);
    work.call.weight = add(&work, "weight", OPERAND_INPUT | OPERAND_ONE_ROW, args->weight);
    work.call.residual = add(&work, "residual", OPERAND_INPUT, args->residual);
    work.call.y = add(&work, "y", OPERAND_OUTPUT, args->y);
    work.call.sum = add(&work, "sum", OPERAND_OUTPUT, args->sum);
    TRY(request_validate(&work));
    return request_dispatch(&work, scratch_size);
}

static rms_status backward(const rms_backward_args *args, int64_t *scratch_size) {
    NOT_NULL(args);
    if (args->size != sizeof *args) TRY(check_struct_size(args, sizeof *args, "rms_backward_args"));
    NOT_NULL(args->x);
    NOT_NULL(args->dy);
    if (!args->dx && !args->dweight)
        return FAIL(RMS_ERROR_ARGUMENT, "backward has no output: dx and dweight are both NULL");
    if (args->dweight && !args->weight)
        return FAIL(RMS_ERROR_ARGUMENT, "dweight needs a weight, but weight is NULL");
    if (args->dsum && !args->dx)
        return FAIL(RMS_ERROR_ARGUMENT, "dsum is added to dx, but dx is NULL");

    request work;
    work.call = (rms_call){
        .size = sizeof work.call,
        .direction = RMS_BACKWARD,
        .eps = args->eps,
        .stream = args->stream,
        .accumulate = args->accumulate && args->dweight,
        .weight_offset = args->weight_offset,
    };
    work.normalized_rank = args->normalized_rank;
    work.scratch = args->scratch;
    work.scratch_size = args->scratch_size;
    work.count = 0;
    work.call.x = add(&work, "x", OPERAND_INPUT, args->x);
    work.call.weight = add(&work, "weight", OPERAND_INPUT | OPERAND_ONE_ROW, args->weight);
    work.call.dy = add(&work, "dy", OPERAND_INPUT, args->dy);
    work.call.dsum = add(&work, "dsum", OPERAND_INPUT, args->dsum);
    work.call.dx = add(&work, "dx", OPERAND_OUTPUT, args->dx);
    work.call.dweight = add(&work, "dweight", OPERAND_OUTPUT | OPERAND_ONE_ROW, args->dweight);
    TRY(request_validate(&work));
    return request_dispatch(&work, scratch_size);
}

rms_status rms_forward(const rms_forward_args *args) { return forward(args, NULL); }

rms_status rms_backward(const rms_backward_args *args) { return backward(args, NULL); }

rms_status rms_forward_scratch_size(const rms_forward_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    return forward(args, bytes);
}

rms_status rms_backward_scratch_size(const rms_backward_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    return backward(args, bytes);
}
