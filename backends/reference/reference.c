/* The reference backend, which the checkers use as their oracle. It computes the formula of
 * formula.h one element at a time, in a type that is wider than its inputs, and rounds each result
 * once. Give it f64 outputs to see the results before that rounding.
 *
 * It is meant to be plainly right, so it has no threads, no vectors and no order of summation to
 * keep. It leaves groups to the core, which makes one call for each. */
#include <rmsnorm/plugin.h>
#include <tgmath.h>

/* One row of an operand, [width]. For an operand that the call lacks, `data` is NULL. */
typedef struct row_view {
    void *data;
    rms_dtype dtype;
} row_view;

static rms_dtype dtype_of(const rms_operand *operand) {
    return operand ? operand->dtype : RMS_DTYPE_NONE;
}

static row_view row_of(const rms_call *call, const rms_operand *operand, int64_t row) {
    return (row_view){.data = rms_row(call, operand, row), .dtype = dtype_of(operand)};
}

static double get(row_view row, int64_t i) { return rms_load(row.data, row.dtype, i); }

static void set(row_view row, int64_t i, double value) { rms_store(row.data, row.dtype, i, value); }

/* The switch has no default, so that the compiler points it out when a dtype is added. */
static bool is_wider_than_f32(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F64: return true;
    case RMS_F32:
    case RMS_F16:
    case RMS_BF16:
    case RMS_DTYPE_NONE: break;
    }
    return false;
}

/* The stored sum is what gets normalized, so it must be the very sum that other backends store.
 * They add in f32 unless an operand is wider, and then round to the sum's dtype. */
static void add_residual(const rms_call *call, row_view x, row_view residual, row_view sum) {
    const bool adds_in_f64 = is_wider_than_f32(x.dtype) || is_wider_than_f32(residual.dtype) ||
                             is_wider_than_f32(sum.dtype);
    for (int64_t i = 0; i < call->width; i++)
        set(sum, i, rms_round(get(x, i) + get(residual, i), adds_in_f64 ? RMS_F64 : RMS_F32));
}

static row_view copy_to_scratch(const rms_call *call, row_view row) {
    const size_t bytes = (size_t)(call->width * rms_dtype_size(row.dtype));
    void *copy = memcpy(rms_address(call->scratch), row.data, bytes);
    return (row_view){.data = copy, .dtype = row.dtype};
}

#define REAL double
#define TYPED(name) name##_in_double
#include "formula.h"

#define REAL long double
#define TYPED(name) name##_in_long_double
#include "formula.h"

/* A double holds any product of a few f32 values. Products of f64 values need a wider exponent. */
static bool needs_long_double(const rms_call *call) {
    const rms_operand *const factors[] = {call->x, call->sum, call->weight, call->dy, call->gate};
    for (size_t i = 0; i < sizeof factors / sizeof(void *); i++)
        if (is_wider_than_f32(dtype_of(factors[i]))) return true;
    return false;
}

static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    if (needs_long_double(call)) {
        forward_in_long_double(call);
    } else {
        forward_in_double(call);
    }
    return RMS_OK;
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    if (needs_long_double(call)) {
        backward_in_long_double(call);
    } else {
        backward_in_double(call);
    }
    return RMS_OK;
}

/* The scratch is one row. Backward sums dweight there, and forward may keep the gate there. */
static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    const bool needs_row = call->dweight || (call->gate && call->sum);
    return needs_row ? call->width * (int64_t)sizeof(long double) : 0;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state, (void)error;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 | RMS_FEATURE_F64 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE;
    info->promises = RMS_PROMISE_ACCURATE | RMS_PROMISE_FULL_RANGE;
    (void)snprintf(info->description, sizeof info->description, "float64, 1 thread");
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "reference",
        .description = "the formula in plain float64, to check others against",
        .memory = RMS_MEMORY_HOST,
        .open = open_device,
        .forward = forward,
        .backward = backward,
        .forward_without_affine = forward,
        .backward_without_affine = backward,
        .scratch_size = scratch_size,
        .takes_pieces = true,
    };
    /* An older host's rms_call lacks fields that this backend reads. */
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
