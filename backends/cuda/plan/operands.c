#include "plan/operands.h"

#include <fenv.h>

#include "plan/integers.h"

/* Initializes an array with every operand of `call`. Those that it lacks are NULL. */
#define OPERAND_OF_CALL(role, field, ...) call->field,
#define ALL_OPERANDS RMS_OPERAND_LIST(OPERAND_OF_CALL)

static bool is_aligned(const rms_call *call, const rms_operand *operand, bool has_address) {
    if (!operand) return true;
    /* Several numbers are all multiples of a power of two if and only if their bitwise OR is. */
    int64_t elements = group_width(call);
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++) {
        if (call->outer[axis] > 1) elements |= operand->strides[axis];
    }
    int64_t bytes = elements * rms_dtype_size(operand->dtype);
    if (has_address) bytes |= (intptr_t)rms_address(operand->buffer);
    return bytes % VECTOR_BYTES == 0;
}

static bool rows_are_aligned(const rms_call *call, bool have_addresses) {
    const rms_operand *const operands[] = {ALL_OPERANDS};
    for (size_t i = 0; i < sizeof operands / sizeof operands[0]; i++) {
        if (operands[i] == call->dweight) continue;
        if (!is_aligned(call, operands[i], have_addresses)) return false;
    }
    return true;
}

call_alignment rms_cuda_alignment(const rms_call *call) {
    return (call_alignment){.rows = rows_are_aligned(call, true),
                            .dweight = is_aligned(call, call->dweight, true)};
}

bool rms_cuda_strides_are_aligned(const rms_call *call) { return rows_are_aligned(call, false); }

bool rms_cuda_dtypes_suit(const rms_call *call, const tiling *wanted) {
    const rms_operand *const operands[] = {ALL_OPERANDS};
    for (size_t i = 0; i < sizeof operands / sizeof operands[0]; i++) {
        const rms_operand *operand = operands[i];
        if (!operand || operand == call->dweight) continue;
        const rms_dtype dtype = operand == call->weight ? wanted->weight_dtype : wanted->dtype;
        if (dtype != ANY_DTYPE && operand->dtype != dtype) return false;
    }
    return true;
}

static tensor_ref ref_of(const rms_call *call, const rms_operand *operand) {
    if (!operand) return (tensor_ref){0};
    tensor_ref ref = {.data = operand->buffer.handle ? rms_address(operand->buffer) : NULL,
                      .dtype = operand->dtype};
    int64_t inner_span = 0;
    for (int axis = RMS_OUTER_RANK - 1; axis >= 0; axis--) {
        const int64_t stride = operand->strides[axis] * rms_dtype_size(operand->dtype);
        ref.stride_deltas[axis] = stride - inner_span;
        inner_span = stride * call->outer[axis];
    }
    return ref;
}

/* Granlund and Montgomery's multiplier, which is exact for numbers under 2^31. */
static fast_divisor fast_divisor_of(int64_t divisor) {
    const int32_t shift = 31 + ceil_log2(divisor);
    return (fast_divisor){.multiplier = (uint32_t)ceil_div(INT64_C(1) << shift, divisor),
                          .shift = (uint32_t)shift};
}

/* 1 / width, rounded to nearest whatever the calling thread's mode is. `volatile` keeps the
 * division between the two changes of mode. */
static double inverse_of(int64_t width) {
    const int mode = fegetround();
    if (mode != FE_TONEAREST) (void)fesetround(FE_TONEAREST);
    volatile double divisor = (double)width, quotient = 1 / divisor;
    if (mode != FE_TONEAREST) (void)fesetround(mode);
    return quotient;
}

/* norm_params explains the two special values. rms_store rounds to nearest in every mode. */
static float weight_offset_of(const rms_call *call) {
    if (!call->weight) return 1;
    if (call->weight_offset == 0) return -0.0F;
    float offset;
    rms_store(&offset, RMS_F32, 0, call->weight_offset);
    return offset;
}

norm_params rms_cuda_params_of(const rms_call *call) {
#define REF_FIELD(role, field, ...) .field = ref_of(call, call->field),
    return (norm_params){.rows = (uint32_t)call->rows,
                         .inner_axis = fast_divisor_of(call->outer[2]),
                         .middle_axis = fast_divisor_of(call->outer[1]),
                         .width = group_width(call),
                         .full_width = call->width,
                         .inverse_width = inverse_of(group_width(call)),
                         .eps = call->eps,
                         .weight_offset = weight_offset_of(call),
                         .early_rounding = call->early_rounding,
                         .accumulate = call->accumulate,
                         .gate_rounding = call->gate_rounding,
                         .gate_order = call->gate_order,
                         .gate_activation = call->gate_activation,
                         RMS_OPERAND_LIST(REF_FIELD)};
#undef REF_FIELD
}
