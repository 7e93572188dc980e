/* A plain f32 backend with one deliberate fault, chosen by -DFAULT=. Conformance catches each. */
#include <fenv.h>
#include <math.h>
#include <rmsnorm/plugin.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const enum {
    none,
    dropped_tail,
    eps_outside_root,
    truncated_bf16,
    narrow_accumulation,
    nan_output,
    unwritten_output,
    write_past_row,
    read_past_row,
    changed_dy,
    weight_twice,
    no_accumulation,
    ignored_strides,
    early_dx,
    dirty_scratch,
    scratch_overrun,
    unrepeatable,
    changed_mode,
    false_accuracy,
    false_full_range,
    false_same_bits,
    no_support,
    refuses_all,
    refuses_backward,
    hostile_text,
    crash,
    crash_on_open,
    early_exit,
    hang,
    /* These run the large cases too, where the worst case of a sum in order allows the most. */
    right_at_any_size,
    long_dweight_zero,
    long_dweight_scaled,
    wide_dx_scaled,
    /* These declare the gate and groups, in forward. */
    right_gate,
    gate_always_after,
    gate_always_silu,
    no_gate_rounding,
    rough_exponential,
    ignored_groups,
    first_groups_weight,
} fault = FAULT;

static const char hostile[] = "a \"quote\", \033[31m a colour, \n a line and a stray \xff byte";

static float get(const rms_call *call, const rms_operand *operand, int64_t row, int64_t i) {
    if (fault == ignored_strides && operand == call->x)
        return (float)rms_load(rms_row(call, operand, 0), operand->dtype, i);
    return (float)rms_load(rms_row(call, operand, row), operand->dtype, i);
}

static void put(const rms_call *call, const rms_operand *operand, int64_t row, int64_t i,
                float value) {
    if (fault == truncated_bf16 && operand->dtype == RMS_BF16)
        value = (float)rms_decode(rms_encode(value, RMS_F32) >> 16, RMS_BF16);
    rms_store(rms_row(call, operand, row), operand->dtype, i, value);
}

static float inverse_rms(const rms_call *call, int64_t row) {
    const int64_t tail = fault == dropped_tail && call->width > 8 ? call->width % 8 : 0;
    float sum = 0;
    for (int64_t i = 0; i < call->width - tail; i++) {
        sum += get(call, call->x, row, i) * get(call, call->x, row, i);
        if (fault == narrow_accumulation) sum = (float)rms_round(sum, call->x->dtype);
    }
    if (fault == read_past_row) {
        const volatile char *bytes = rms_row(call, call->x, row);
        (void)bytes[call->width * rms_dtype_size(call->x->dtype)];
    }
    const float mean = sum / (float)call->width, eps = (float)call->eps;
    return 1 / (fault == eps_outside_root ? sqrtf(mean) + eps : sqrtf(mean + eps));
}

static rms_status begin(const rms_call *call, rms_error *error) {
    if (fault == crash && call->width == 17) (void)raise(SIGSEGV);
    if (fault == early_exit) _Exit(0);
    while (fault == hang && call->width == 17) pause();
    if (fault == changed_mode) (void)fesetround(FE_UPWARD);
    if (fault == hostile_text) {
        (void)puts("chatter");
        return rms_fail(error, RMS_ERROR_DEVICE, "%s", hostile);
    }
    const bool refuses = fault == refuses_all || (fault == refuses_backward && call->dy) ||
                         (call->dy && (call->gate || call->groups > 1));
    if (fault < right_gate && (call->gate || call->groups != 1))
        abort(); /* the core must see to it */
    /* Small cases show most faults, and keep the tests quick. */
    const bool takes_any_size = fault >= right_at_any_size && fault < right_gate;
    if ((call->rows * call->width <= 20000 || takes_any_size) && !refuses) return RMS_OK;
    return rms_fail(error, RMS_ERROR_UNSUPPORTED, "not this one");
}

static float activation(const rms_call *call, int64_t row, int64_t i) {
    const float z = get(call, call->gate, row, i);
    const float e = fault == rough_exponential ? (float)rms_round(expf(-z), RMS_BF16) : expf(-z);
    return (call->gate_activation == RMS_SILU || fault == gate_always_silu ? z : 1) / (1 + e);
}

static void forward_group(const rms_call *call, int64_t row, int64_t start, int64_t width) {
    const bool before =
        call->gate && call->gate_order == RMS_GATE_BEFORE && fault != gate_always_after;
    float *x = calloc((size_t)width, sizeof *x), sum = 0;
    for (int64_t i = 0; i < width; i++) {
        x[i] = get(call, call->x, row, start + i) * (before ? activation(call, row, start + i) : 1);
        sum += x[i] * x[i];
    }
    const float r = 1 / sqrtf(sum / (float)width + (float)call->eps);
    for (int64_t i = 0; i < width; i++) {
        const float weight =
            get(call, call->weight, 0, fault == first_groups_weight ? i : start + i);
        float y = (float)rms_round(x[i] * r, call->early_rounding) * weight;
        if (fault != no_gate_rounding) y = (float)rms_round(y, call->gate_rounding);
        put(call, call->y, row, start + i,
            call->gate && !before ? y * activation(call, row, start + i) : y);
    }
    free(x);
}

static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    static int calls;
    (void)state;
    const rms_status status = begin(call, error);
    const float wobble = fault == unrepeatable && calls++ % 2 ? 1 + 0x1p-23F : 1;
    for (int64_t row = 0; row < call->rows && status == RMS_OK; row++) {
        if (fault >= right_gate) {
            const int64_t width = call->width / (fault == ignored_groups ? 1 : call->groups);
            for (int64_t start = 0; start < call->width; start += width)
                forward_group(call, row, start, width);
            continue;
        }
        if (fault == unwritten_output && row > 0 && row == call->rows - 1) break;
        const float r = inverse_rms(call, row) * wobble;
        for (int64_t i = 0; i < call->width; i++) {
            const float y = get(call, call->x, row, i) * r * get(call, call->weight, 0, i);
            put(call, call->y, row, i, fault == nan_output && i == 4 ? NAN : y);
        }
        if (fault == write_past_row) put(call, call->y, row, call->width, 0);
    }
    return status;
}

static void backward_row(const rms_call *call, int64_t row, float *partial) {
    const float r = inverse_rms(call, row);
    float mean = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const float g = get(call, call->dy, row, i) * get(call, call->weight, 0, i);
        mean += g * (get(call, call->x, row, i) * r);
    }
    mean /= (float)call->width;
    for (int64_t i = 0; i < call->width; i++) {
        const float xhat = get(call, call->x, row, i) * r, weight = get(call, call->weight, 0, i);
        const float dy = get(call, call->dy, row, i);
        const float excess = fault == wide_dx_scaled && call->width > 200000 ? 1.03F : 1;
        const float dx = (dy * weight - xhat * mean) * r * excess;
        if (call->dx) put(call, call->dx, row, i, fault == weight_twice ? dx * weight : dx);
        partial[i] += (fault == early_dx ? get(call, call->dy, row, i) : dy) * xhat;
        if (fault == changed_dy && i == 0) put(call, call->dy, row, i, dy * weight);
    }
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    const rms_status status = begin(call, error);
    if (status != RMS_OK) return status;
    float *partial = rms_address(call->scratch), *dweight = rms_row(call, call->dweight, 0);
    if (fault != dirty_scratch) memset(partial, 0, (size_t)call->width * sizeof *partial);
    for (int64_t row = 0; row < call->rows; row++) backward_row(call, row, partial);
    for (int64_t i = 0; call->rows > 60000 && i < call->width; i++)
        partial[i] *= fault == long_dweight_zero ? 0 : fault == long_dweight_scaled ? 1.03F : 1;
    const bool adds = call->accumulate && fault != no_accumulation;
    for (int64_t i = 0; dweight && i < call->width; i++)
        dweight[i] = adds ? dweight[i] + partial[i] : partial[i];
    if (fault == scratch_overrun && call->width == 2) memset(partial, 0, 640);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return call->direction == RMS_BACKWARD ? call->width * 4 : 0;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state, (void)error;
    if (fault == crash_on_open) abort();
    if (fault != no_support) info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16;
    if (fault >= right_gate)
        info->features |= RMS_FEATURE_GATE | RMS_FEATURE_GROUPS | RMS_FEATURE_EARLY_ROUNDING;
    if (fault == false_accuracy) info->promises = RMS_PROMISE_ACCURATE;
    if (fault == false_full_range) info->promises = RMS_PROMISE_FULL_RANGE;
    if (fault == false_same_bits) info->promises = RMS_PROMISE_SAME_BITS;
    if (fault == hostile_text) memcpy(info->description, hostile, sizeof hostile);
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = NAME,
        .memory = RMS_MEMORY_HOST,
        .open = open_device,
        .forward = forward,
        .backward = backward,
        .scratch_size = scratch_size,
    };
    return &backend;
}
