/* The oracle: the formula in float64, one element at a time. Give it f64 outputs to see results
 * before their last rounding. */
#include <math.h>
#include <rmsnorm/plugin.h>

/* One row of an operand, [width]. */
typedef struct row {
    void *data;
    rms_dtype dtype;
} row;

static row row_of(const rms_call *call, const rms_operand *operand, int64_t index) {
    return (row){rms_address(rms_row_buffer(call, operand, index)), operand->dtype};
}

static double get(row values, int64_t i) { return rms_load(values.data, values.dtype, i); }

static void set(row values, int64_t i, double value) {
    rms_store(values.data, values.dtype, i, value);
}

static double scale(const rms_call *call, int64_t i) {
    if (!call->weight) return 1;
    const double weight = get(row_of(call, call->weight, 0), i);
    return call->weight_offset == 0 ? weight : weight + call->weight_offset;
}

/* sqrt(mean(x²) + eps), as a multiple of a power of two near the row's largest value. That keeps
 * even an f64's squares in range, and a subnormal result precise. */
typedef struct magnitude {
    double unit, multiple;
} magnitude;

static magnitude root_mean_square(const rms_call *call, row x) {
    double largest = sqrt(call->eps);
    for (int64_t i = 0; i < call->width; i++) largest = fmax(largest, fabs(get(x, i)));
    const double unit = largest > 0 && isfinite(largest) ? ldexp(1, ilogb(largest)) : 1;

    double squares = 0;
    for (int64_t i = 0; i < call->width; i++) squares += (get(x, i) / unit) * (get(x, i) / unit);
    return (magnitude){unit, sqrt(squares / (double)call->width + call->eps / unit / unit)};
}

static double over(double value, magnitude rms) { return value / rms.unit / rms.multiple; }

/* The stored sum is what gets normalized, so it is rounded as an f32 backend rounds it: to f32,
 * then to its own dtype. */
static void add_residual(const rms_call *call, row x, row residual, row sum) {
    const bool in_f64 = x.dtype == RMS_F64 || residual.dtype == RMS_F64 || sum.dtype == RMS_F64;
    for (int64_t i = 0; i < call->width; i++)
        set(sum, i, rms_round(get(x, i) + get(residual, i), in_f64 ? RMS_F64 : RMS_F32));
}

/* x, residual, sum, y: [rows, width]; weight: [width] */
static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    for (int64_t r = 0; r < call->rows; r++) {
        row x = row_of(call, call->x, r);
        if (call->residual) {
            add_residual(call, x, row_of(call, call->residual, r), row_of(call, call->sum, r));
            x = row_of(call, call->sum, r);
        }
        const row y = row_of(call, call->y, r);
        const magnitude rms = root_mean_square(call, x);
        for (int64_t i = 0; i < call->width; i++)
            set(y, i, rms_round(over(get(x, i), rms), call->early_rounding) * scale(call, i));
    }
    return RMS_OK;
}

/* x, dy, dsum, dx: [rows, width]; weight, dweight: [width] */
static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    double *total = call->dweight ? rms_address(call->scratch) : NULL; /* [width] */
    for (int64_t i = 0; total && i < call->width; i++)
        total[i] = call->accumulate ? get(row_of(call, call->dweight, 0), i) : 0;

    for (int64_t r = 0; r < call->rows; r++) {
        const row x = row_of(call, call->x, r), dy = row_of(call, call->dy, r);
        const magnitude rms = root_mean_square(call, x);

        double along = 0; /* mean(g · normalized): the part of g that only rescales the row */
        for (int64_t i = 0; i < call->width; i++)
            along += get(dy, i) * scale(call, i) * over(get(x, i), rms) / (double)call->width;

        for (int64_t i = 0; i < call->width; i++) {
            const double normalized = over(get(x, i), rms), g = get(dy, i) * scale(call, i);
            if (total) total[i] += get(dy, i) * normalized;
            const double dsum = call->dsum ? get(row_of(call, call->dsum, r), i) : 0;
            if (call->dx)
                set(row_of(call, call->dx, r), i, over(g - normalized * along, rms) + dsum);
        }
    }
    for (int64_t i = 0; total && i < call->width; i++)
        set(row_of(call, call->dweight, 0), i, total[i]);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return call->dweight ? call->width * (int64_t)sizeof(double) : 0;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state, (void)error;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 | RMS_FEATURE_F64 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL;
    info->promises = RMS_PROMISE_ACCURATE | RMS_PROMISE_FULL_RANGE;
    (void)snprintf(info->description, sizeof info->description, "float64, 1 thread");
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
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
    };
    return &backend;
}
