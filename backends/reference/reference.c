/* The reference backend, which the checkers use as their oracle. It computes the formula of
 * formula.h one element at a time, in a type that is wider than its inputs, and rounds each result
 * once. Give it f64 outputs to see the results before that rounding.
 *
 * It is meant to be plainly right, so it has no threads, no vectors and no order of summation to
 * keep. It leaves groups, modulation and channels-first operands to the core. */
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

/* The same row of every operand, each under its own name. */
typedef struct row_operands {
#define DECLARE_VIEW(role, field, ...) row_view field;
    RMS_OPERAND_LIST(DECLARE_VIEW)
} row_operands;

static row_operands operands_of_row(const rms_call *call, int64_t row) {
#define FIND_VIEW(role, field, ...) .field = row_of(call, call->field, row),
    return (row_operands){RMS_OPERAND_LIST(FIND_VIEW)};
}

static double factor_of(const rms_call *call) { return call->factor != 0 ? call->factor : 1; }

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

static row_view scratch_row(const rms_call *call) {
    return (row_view){.data = rms_address(call->scratch), .dtype = RMS_F64};
}

/* Stores the sum, and makes it the row's x. It must be the very sum that other backends normalize.
 * They add in f32 unless an operand is wider, and then round to the sum's dtype. */
static void add_residual(const rms_call *call, row_operands *row) {
    const bool adds_in_f64 = is_wider_than_f32(row->x.dtype) ||
                             is_wider_than_f32(row->residual.dtype) ||
                             is_wider_than_f32(row->sum.dtype);
    for (int64_t i = 0; i < call->width; i++) {
        const double sum =
            rms_round(get(row->x, i) + get(row->residual, i), adds_in_f64 ? RMS_F64 : RMS_F32);
        if (call->gate) set(scratch_row(call), i, get(row->gate, i)); /* the sum may lie over it */
        if (call->exact_sum) set(scratch_row(call), i, sum);
        set(row->sum, i, sum);
    }
    if (call->gate) row->gate = scratch_row(call);
    row->x = call->exact_sum ? scratch_row(call) : row->sum;
}

#define REAL double
#define TYPED(name) name##_in_double
#include "formula.h"

#define REAL long double
#define TYPED(name) name##_in_long_double
#include "formula.h"

/* A double holds any product of a few f32 values. Products of f64 values need a wider exponent. */
static bool needs_long_double(const rms_call *call) {
    const rms_operand *const factors[] = {call->x,    call->residual, call->sum, call->weight,
                                          call->bias, call->dy,       call->gate};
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

/* Backward has a row of scratch for each of its sums. Forward keeps the gate or the exact sum in
 * one, and never has both. */
static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    int64_t rows = 0;
    if (call->dweight) rows++;
    if (call->dbias) rows++;
    if (call->sum && (call->gate || call->exact_sum)) rows++;
    return rows * call->width * (int64_t)sizeof(long double);
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state, (void)error;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 | RMS_FEATURE_F64 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_BIAS | RMS_FEATURE_L2 | RMS_FEATURE_FACTOR |
                     RMS_FEATURE_ACTIVATION | RMS_FEATURE_EXACT_SUM;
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
