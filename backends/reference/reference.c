/* The oracle: the formula in float64, one element at a time. Give it f64 outputs to see results
 * before their last rounding. */
#include <rmsnorm/plugin.h>
#include <tgmath.h>

/* One row of an operand, [width]. */
typedef struct row {
    void *data;
    rms_dtype dtype;
} row;

static row row_of(const rms_call *call, const rms_operand *operand, int64_t index) {
    return (row){rms_row(call, operand, index), operand ? operand->dtype : RMS_DTYPE_NONE};
}

static double get(row values, int64_t i) { return rms_load(values.data, values.dtype, i); }

static void set(row values, int64_t i, double value) {
    rms_store(values.data, values.dtype, i, value);
}

/* The stored sum is what gets normalized, so it is rounded as an f32 backend rounds it: to f32,
 * then to its own dtype. */
static void add_residual(const rms_call *call, row x, row residual, row sum) {
    const bool in_f64 = x.dtype == RMS_F64 || residual.dtype == RMS_F64 || sum.dtype == RMS_F64;
    for (int64_t i = 0; i < call->width; i++)
        set(sum, i, rms_round(get(x, i) + get(residual, i), in_f64 ? RMS_F64 : RMS_F32));
}

static row saved(const rms_call *call, row values) {
    const size_t bytes = (size_t)(call->width * rms_dtype_size(values.dtype));
    return (row){memcpy(rms_address(call->scratch), values.data, bytes), values.dtype};
}

#define REAL double
#define TYPED(name) name##_in_f64
#include "formula.h"

#define REAL long double
#define TYPED(name) name##_extended
#include "formula.h"

static bool is_f64(const rms_operand *operand) { return operand && operand->dtype == RMS_F64; }

/* Products of f64 values need a wider exponent than their own. */
static rms_status run(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    const bool extended = is_f64(call->x) || is_f64(call->sum) || is_f64(call->weight) ||
                          is_f64(call->dy) || is_f64(call->gate);
    if (call->direction == RMS_FORWARD) {
        (extended ? forward_extended : forward_in_f64)(call);
    } else {
        (extended ? backward_extended : backward_in_f64)(call);
    }
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return call->dweight || (call->gate && call->sum) ? call->width * (int64_t)sizeof(long double)
                                                      : 0;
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
        .forward = run,
        .backward = run,
        .forward_without_affine = run,
        .backward_without_affine = run,
        .scratch_size = scratch_size,
        .takes_pieces = true,
    };
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
