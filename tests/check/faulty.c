/* A plain backend that computes in f32 and sums in order, with one deliberate fault.
 *
 * CMakeLists.txt builds a plugin for each enumerator below, which it passes as FAULT. The tests
 * then check that conformance catches each fault, and that its report is recognizable. */
#include <fenv.h>
#include <math.h>
#include <rmsnorm/plugin.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const enum {
    /* These have no fault. */
    NONE,
    FORWARD_ONLY,
    ONLY_F64,

    /* These compute wrong values. */
    DROPPED_TAIL,
    EPS_OUTSIDE_ROOT,
    N_MINUS_1,
    PADDED_WIDTH,
    TRUNCATED_BF16,
    NARROW_ACCUMULATION,
    NAN_OUTPUT,
    WEIGHT_TWICE,
    NO_ACCUMULATION,
    UNREPEATABLE,

    /* These misuse memory, or the thread. */
    UNWRITTEN_OUTPUT,
    WRITE_PAST_ROW,
    READ_PAST_ROW,
    CHANGED_DY,
    IGNORED_STRIDES,
    EARLY_DX,
    DIRTY_SCRATCH,
    SCRATCH_OVERRUN,
    CHANGED_MODE,

    /* These declare what they do not keep. */
    FALSE_ACCURACY,
    FALSE_FULL_RANGE,
    FALSE_SAME_BITS,
    REFUSES_ALL,
    REFUSES_BACKWARD,

    /* These test how the command copes with a plugin. */
    HOSTILE_TEXT,
    CRASH,
    CRASH_ON_OPEN,
    EARLY_EXIT,
    HANG,

    /* These run the large cases too, where the worst case of a sum in order allows the most. */
    RIGHT_AT_ANY_SIZE,
    LONG_DWEIGHT_ZERO,
    LONG_DWEIGHT_SCALED,
    WIDE_DX_SCALED,

    /* These declare the gate and groups, but compute them only in forward. */
    RIGHT_GATE,
    GATE_ALWAYS_AFTER,
    GATE_ALWAYS_SILU,
    NO_GATE_ROUNDING,
    ROUGH_EXPONENTIAL,
    IGNORED_GROUPS,
    FIRST_GROUPS_WEIGHT,
} fault = FAULT;

static bool takes_any_size(void) {
    return fault == FORWARD_ONLY || (fault >= RIGHT_AT_ANY_SIZE && fault <= WIDE_DX_SCALED);
}

static bool has_gate_and_groups(void) { return fault >= RIGHT_GATE; }

enum {
    MOST_ELEMENTS = 20000, /* Small cases show most faults, and keep the tests quick. */
    FATAL_WIDTH = 17,      /* Some cases pass before a crash or a hang at this width. */
    LONG_ROWS = 60000,
    WIDE_ROW = 200000
};

/* An error of this factor is material, and yet within the worst case of a long sum in order. */
#define SLIGHTLY_OFF 1.03F

static const char hostile[] = "a \"quote\", \033[31m a colour, \n a line and a stray \xff byte";

static float load(const rms_call *call, const rms_operand *operand, int64_t row, int64_t column) {
    if (fault == IGNORED_STRIDES && operand == call->x) row = 0;
    return (float)rms_load(rms_row(call, operand, row), operand->dtype, column);
}

static void store(const rms_call *call, const rms_operand *operand, int64_t row, int64_t column,
                  float value) {
    if (fault == TRUNCATED_BF16 && operand->dtype == RMS_BF16)
        value = (float)rms_decode(rms_encode(value, RMS_F32) >> 16, RMS_BF16);
    rms_store(rms_row(call, operand, row), operand->dtype, column, value);
}

static float rstd_from_sum(const rms_call *call, float sum_of_squares, int64_t width) {
    if (fault == N_MINUS_1) width--;
    if (fault == PADDED_WIDTH) width = (width + 31) / 32 * 32;
    const float mean_square = sum_of_squares / (float)width, eps = (float)call->eps;
    if (fault == EPS_OUTSIDE_ROOT) return 1 / (sqrtf(mean_square) + eps);
    return 1 / sqrtf(mean_square + eps);
}

static float rstd_of_row(const rms_call *call, int64_t row) {
    const int64_t tail = fault == DROPPED_TAIL && call->width > 8 ? call->width % 8 : 0;
    float sum = 0;
    for (int64_t i = 0; i < call->width - tail; i++) {
        const float x = load(call, call->x, row, i);
        sum += x * x;
        if (fault == NARROW_ACCUMULATION) sum = (float)rms_round(sum, call->x->dtype);
    }
    if (fault == READ_PAST_ROW) {
        const volatile char *bytes = rms_row(call, call->x, row);
        (void)bytes[call->width * rms_dtype_size(call->x->dtype)];
    }
    return rstd_from_sum(call, sum, call->width);
}

/* Has the faults that strike before any arithmetic, and refuses the calls that it does not take. */
static rms_status begin_call(const rms_call *call, rms_error *error) {
    if (fault == CRASH && call->width == FATAL_WIDTH) (void)raise(SIGSEGV);
    if (fault == EARLY_EXIT) _Exit(0);
    while (fault == HANG && call->width == FATAL_WIDTH) pause();
    if (fault == CHANGED_MODE) (void)fesetround(FE_UPWARD);
    if (fault == HOSTILE_TEXT) {
        (void)puts("chatter");
        return rms_fail(error, RMS_ERROR_DEVICE, "%s", hostile);
    }

    const bool uses_gate_or_groups = call->gate || call->groups != 1;
    /* The core must never pass on a feature that the backend does not declare. */
    if (uses_gate_or_groups && !has_gate_and_groups()) abort();
    const bool is_too_large = call->rows * call->width > MOST_ELEMENTS && !takes_any_size();
    const bool refuses_backward = fault == REFUSES_BACKWARD || uses_gate_or_groups;
    if (fault == REFUSES_ALL || is_too_large ||
        (call->direction == RMS_BACKWARD && refuses_backward))
        return rms_fail(error, RMS_ERROR_UNSUPPORTED, "this backend does not take such a call");
    return RMS_OK;
}

/* --- Forward --- */

static void forward_plain(const rms_call *call) {
    static int calls;
    const bool is_one_ulp_off = fault == UNREPEATABLE && calls++ % 2 == 1;
    const bool skips_last_row = fault == UNWRITTEN_OUTPUT && call->rows > 1;
    const int64_t rows = skips_last_row ? call->rows - 1 : call->rows;
    for (int64_t row = 0; row < rows; row++) {
        float rstd = rstd_of_row(call, row);
        if (is_one_ulp_off) rstd *= 1 + 0x1p-23F;
        for (int64_t i = 0; i < call->width; i++) {
            const float y = load(call, call->x, row, i) * rstd * load(call, call->weight, 0, i);
            store(call, call->y, row, i, fault == NAN_OUTPUT && i == 4 ? NAN : y);
        }
        if (fault == WRITE_PAST_ROW) store(call, call->y, row, call->width, 0);
    }
}

static float activation_at(const rms_call *call, int64_t row, int64_t column) {
    const float gate = load(call, call->gate, row, column);
    float exponential = expf(-gate);
    if (fault == ROUGH_EXPONENTIAL) exponential = (float)rms_round(exponential, RMS_BF16);
    const bool is_silu = call->gate_activation == RMS_GATE_SILU || fault == GATE_ALWAYS_SILU;
    return (is_silu ? gate : 1) / (1 + exponential);
}

static bool gates_before(const rms_call *call) {
    return call->gate && call->gate_order == RMS_GATE_BEFORE && fault != GATE_ALWAYS_AFTER;
}

static float gated_x(const rms_call *call, int64_t row, int64_t column) {
    const float x = load(call, call->x, row, column);
    return gates_before(call) ? x * activation_at(call, row, column) : x;
}

static void forward_group(const rms_call *call, int64_t row, int64_t start, int64_t width) {
    float sum = 0;
    for (int64_t i = start; i < start + width; i++) {
        const float x = gated_x(call, row, i);
        sum += x * x;
    }
    const float rstd = rstd_from_sum(call, sum, width);
    for (int64_t i = start; i < start + width; i++) {
        const float weight =
            load(call, call->weight, 0, fault == FIRST_GROUPS_WEIGHT ? i - start : i);
        float y = (float)rms_round(gated_x(call, row, i) * rstd, call->early_rounding) * weight;
        if (fault != NO_GATE_ROUNDING) y = (float)rms_round(y, call->gate_rounding);
        if (call->gate && !gates_before(call)) y *= activation_at(call, row, i);
        store(call, call->y, row, i, y);
    }
}

static void forward_in_groups(const rms_call *call) {
    const int64_t group_width = fault == IGNORED_GROUPS ? call->width : call->width / call->groups;
    for (int64_t row = 0; row < call->rows; row++) {
        for (int64_t start = 0; start < call->width; start += group_width)
            forward_group(call, row, start, group_width);
    }
}

static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    const rms_status status = begin_call(call, error);
    if (status != RMS_OK) return status;
    if (has_gate_and_groups()) {
        forward_in_groups(call);
    } else {
        forward_plain(call);
    }
    return RMS_OK;
}

/* --- Backward --- */

/* Stores the row's dx, and adds its terms of dweight to `sums`. */
static void backward_row(const rms_call *call, int64_t row, float *sums) {
    const float rstd = rstd_of_row(call, row);
    float mean_g_x_hat = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const float g = load(call, call->dy, row, i) * load(call, call->weight, 0, i);
        mean_g_x_hat += g * (load(call, call->x, row, i) * rstd);
    }
    mean_g_x_hat /= (float)call->width;
    for (int64_t i = 0; i < call->width; i++) {
        const float x_hat = load(call, call->x, row, i) * rstd;
        const float weight = load(call, call->weight, 0, i);
        float dy = load(call, call->dy, row, i);
        float dx = (dy * weight - x_hat * mean_g_x_hat) * rstd;
        if (fault == WIDE_DX_SCALED && call->width > WIDE_ROW) dx *= SLIGHTLY_OFF;
        if (fault == WEIGHT_TWICE) dx *= weight;
        if (call->dx) store(call, call->dx, row, i, dx);
        /* If dx is written over dy, this reads dx. */
        if (fault == EARLY_DX) dy = load(call, call->dy, row, i);
        sums[i] += dy * x_hat;
        if (fault == CHANGED_DY && i == 0) store(call, call->dy, row, i, dy * weight);
    }
}

static void store_dweight(const rms_call *call, const float *sums) {
    float *dweight = rms_row(call, call->dweight, 0);
    const bool accumulates = call->accumulate && fault != NO_ACCUMULATION;
    for (int64_t i = 0; i < call->width; i++) {
        float sum = sums[i];
        if (fault == LONG_DWEIGHT_ZERO && call->rows > LONG_ROWS) sum = 0;
        if (fault == LONG_DWEIGHT_SCALED && call->rows > LONG_ROWS) sum *= SLIGHTLY_OFF;
        dweight[i] = accumulates ? dweight[i] + sum : sum;
    }
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    const rms_status status = begin_call(call, error);
    if (status != RMS_OK) return status;
    float *sums = rms_address(call->scratch);
    if (fault != DIRTY_SCRATCH) memset(sums, 0, (size_t)call->width * sizeof *sums);
    for (int64_t row = 0; row < call->rows; row++) backward_row(call, row, sums);
    if (call->dweight) store_dweight(call, sums);
    /* This goes past the scratch and the core's padding of it, but not past the guard. */
    if (fault == SCRATCH_OVERRUN && call->width == 2) memset(sums, 0, 640);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return call->direction == RMS_BACKWARD ? call->width * (int64_t)sizeof(float) : 0;
}

/* --- The plugin --- */

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index;
    (void)state;
    (void)error;
    if (fault == CRASH_ON_OPEN) abort();
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16;
    if (fault == ONLY_F64) info->features = RMS_FEATURE_F64;
    if (has_gate_and_groups())
        info->features |= RMS_FEATURE_GATE | RMS_FEATURE_GROUPS | RMS_FEATURE_EARLY_ROUNDING;
    if (fault == FALSE_ACCURACY) info->promises = RMS_PROMISE_ACCURATE;
    if (fault == FALSE_FULL_RANGE) info->promises = RMS_PROMISE_FULL_RANGE;
    if (fault == FALSE_SAME_BITS) info->promises = RMS_PROMISE_SAME_BITS;
    if (fault == HOSTILE_TEXT) memcpy(info->description, hostile, sizeof hostile);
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
        .backward = FAULT == FORWARD_ONLY ? NULL : backward,
        .scratch_size = scratch_size,
    };
    return &backend;
}
