#include "plan/operands.h"

#include <fenv.h>
#include <stdlib.h>

#include "kernels/pixels/panel.h"
#include "plan/integers.h"

/* Initializes an array with every operand of `call`. Those that it lacks are NULL. */
#define OPERAND_OF_CALL(role, field, ...) call->field,
#define ALL_OPERANDS RMS_OPERAND_LIST(OPERAND_OF_CALL)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static bool is_reduced(const rms_call *call, const rms_operand *operand) {
    return operand == call->dweight || operand == call->dbias;
}

static bool is_weight_or_bias(const rms_call *call, const rms_operand *operand) {
    return operand == call->weight || operand == call->bias;
}

/* --- Alignment. Several numbers are all multiples of a power of two if their bitwise OR is. --- */

static int64_t strides_or(const rms_call *call, const rms_operand *operand, int axes) {
    int64_t bits = 0;
    for (int axis = 0; axis < axes; axis++) {
        if (call->outer[axis] > 1) bits |= operand->strides[axis];
    }
    return bits;
}

static int64_t address_or_0(const rms_operand *operand, bool has_address) {
    return has_address ? (intptr_t)rms_address(operand->buffer) : 0;
}

static bool has_aligned_rows(const rms_call *call, const rms_operand *operand, bool has_address) {
    if (!operand) return true;
    const int64_t elements = group_width(call) | strides_or(call, operand, RMS_OUTER_RANK);
    const int64_t bytes = elements * rms_dtype_size(operand->dtype);
    return (bytes | address_or_0(operand, has_address)) % VECTOR_BYTES == 0;
}

/* The kernels for pixels read the weight and the bias one element at a time. */
static bool has_aligned_pixels(const rms_call *call, const rms_operand *operand, bool has_address) {
    enum { PIXEL_AXIS = RMS_OUTER_RANK - 1 };
    if (is_reduced(call, operand) || is_weight_or_bias(call, operand)) return true;
    const int64_t elements = call->outer[PIXEL_AXIS] | call->sample_rows | operand->element_stride |
                             strides_or(call, operand, PIXEL_AXIS);
    const int64_t vector_bytes = PIXEL_VECTOR * rms_dtype_size(operand->dtype);
    return operand->strides[PIXEL_AXIS] == 1 && elements % PIXEL_VECTOR == 0 &&
           address_or_0(operand, has_address) % vector_bytes == 0;
}

static bool rows_are_aligned(const rms_call *call, bool have_addresses) {
    const bool is_channels_first = rms_cuda_is_channels_first(call);
    const rms_operand *const operands[] = {ALL_OPERANDS};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        if (!operands[i] || (is_reduced(call, operands[i]) && !is_modulated(call))) continue;
        const bool is_aligned = is_channels_first
                                    ? has_aligned_pixels(call, operands[i], have_addresses)
                                    : has_aligned_rows(call, operands[i], have_addresses);
        if (!is_aligned) return false;
    }
    return true;
}

call_alignment rms_cuda_alignment(const rms_call *call) {
    return (call_alignment){.rows = rows_are_aligned(call, true),
                            .reduced = has_aligned_rows(call, call->dweight, true) &&
                                       has_aligned_rows(call, call->dbias, true)};
}

bool rms_cuda_strides_are_aligned(const rms_call *call) { return rows_are_aligned(call, false); }

/* --- Which kernels suit the call --- */

bool rms_cuda_dtypes_suit(const rms_call *call, const tiling *wanted) {
    const rms_operand *const operands[] = {ALL_OPERANDS};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        const rms_operand *operand = operands[i];
        if (!operand || is_reduced(call, operand)) continue;
        const rms_dtype dtype =
            is_weight_or_bias(call, operand) ? wanted->weight_dtype : wanted->dtype;
        if (dtype != ANY_DTYPE && operand->dtype != dtype) return false;
    }
    return true;
}

bool rms_cuda_is_channels_first(const rms_call *call) {
    const rms_operand *const operands[] = {ALL_OPERANDS};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        if (operands[i] && operands[i]->element_stride != 1) return true;
    }
    return false;
}

bool rms_cuda_element_strides_fit(const rms_call *call) {
    const rms_operand *const operands[] = {ALL_OPERANDS};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        if (operands[i] && llabs(operands[i]->element_stride) > INT32_MAX) return false;
    }
    return true;
}

int32_t rms_cuda_needed_capabilities(const rms_call *call) {
    const bool has_epilogue =
        call->bias || call->factor != 0 || call->activation || call->exact_sum;
    return (call->gate ? GATED : 0) | (call->outer[2] != call->rows ? OUTER_AXES : 0) |
           (is_modulated(call) ? MODULATED : 0) | (has_epilogue ? EPILOGUE : 0);
}

/* --- The kernels' argument --- */

static tensor_ref ref_of(const rms_call *call, const rms_operand *operand) {
    if (!operand) return (tensor_ref){0};
    tensor_ref ref = {.data = operand->buffer.handle ? rms_address(operand->buffer) : NULL,
                      .dtype = operand->dtype,
                      .element_stride = (int32_t)operand->element_stride};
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

sample_params rms_cuda_samples_of(const rms_call *call, int64_t tiles) {
    return (sample_params){.rows = (uint32_t)call->sample_rows,
                           .tiles = (uint32_t)tiles,
                           .by_tiles = fast_divisor_of(tiles)};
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

/* Doubling makes up for any rounding of the square. A row that this sends to the exact path without
 * need gets the same bits there. */
static double min_fast_mean_square(double min_norm) {
    const double above_clamp = 2 * min_norm * min_norm;
    return above_clamp > MIN_MEAN_SQUARE ? above_clamp : MIN_MEAN_SQUARE;
}

norm_params rms_cuda_params_of(const rms_call *call) {
    const bool is_mean = call->statistic == RMS_STATISTIC_RMS;
    const bool is_clamped = call->statistic == RMS_STATISTIC_L2_CLAMPED;
    const double min_norm = is_clamped ? call->eps : 0;
#define REF_FIELD(role, field, ...) .field = ref_of(call, call->field),
    return (norm_params){.rows = (uint32_t)call->rows,
                         .inner_axis = fast_divisor_of(call->outer[2]),
                         .middle_axis = fast_divisor_of(call->outer[1]),
                         .width = group_width(call),
                         .full_width = call->width,
                         .inverse_width = is_mean ? inverse_of(group_width(call)) : 1,
                         .eps = is_clamped ? 0 : call->eps,
                         .min_norm = min_norm,
                         .min_fast_mean_square = min_fast_mean_square(min_norm),
                         .weight_offset = weight_offset_of(call),
                         .early_rounding = call->early_rounding,
                         .accumulate = call->accumulate,
                         .gate_rounding = call->gate_rounding,
                         .gate_order = call->gate_order,
                         .gate_activation = call->gate_activation,
                         .factor =
                             call->factor != 0 ? (float)call->factor : 1, /* the core rounded it */
                         .activation = call->activation,
                         .bias_rounding = call->bias_rounding,
                         .activation_rounding = call->activation_rounding,
                         .exact_sum = call->exact_sum,
                         RMS_OPERAND_LIST(REF_FIELD)};
#undef REF_FIELD
}
