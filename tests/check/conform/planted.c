#include "tests/check/conform/planted.h"

#include <float.h>
#include <math.h>
#include <rmsnorm/plugin.h>

#include "tests/check/fixtures.h"

enum { MOST_ELEMENTS = 20000 };

static planted_fault fault;

/* Every value that is loaded or computed passes through this. */
static float kept(float value) {
    return fault == DECLARED_FLUSHING && fabsf(value) < FLT_MIN ? 0 : value;
}

static float rounded(float value, rms_dtype dtype) { return (float)rms_round(value, dtype); }

static float load(const rms_call *call, const rms_operand *operand, int64_t row, int64_t column) {
    if (!operand) return 0;
    if (fault == FIRST_SAMPLES_WEIGHT && operand == call->weight) row = 0;
    const int64_t stride = fault == IGNORED_ELEMENT_STRIDE ? 1 : operand->element_stride;
    return kept((float)rms_load(rms_row(call, operand, row), operand->dtype, column * stride));
}

static void store(const rms_call *call, const rms_operand *operand, int64_t row, int64_t column,
                  float value) {
    if (!operand) return;
    rms_store(rms_row(call, operand, row), operand->dtype, column * operand->element_stride,
              kept(value));
}

static float scale_at(const rms_call *call, int64_t row, int64_t column) {
    return load(call, call->weight, row, column) + (float)call->weight_offset;
}

static float factor_of(const rms_call *call) { return call->factor != 0 ? (float)call->factor : 1; }

static float sigmoid(float z) { return 1 / (1 + expf(-z)); }

static float x_at(const rms_call *call, int64_t row, int64_t column) {
    const float x = load(call, call->x, row, column);
    if (!call->residual) return x;
    const float sum = kept(x + load(call, call->residual, row, column));
    const bool is_exact = call->exact_sum && fault != ROUNDED_SUM_NORMALIZED;
    return is_exact ? sum : rounded(sum, call->sum->dtype);
}

typedef struct statistic {
    float rstd;
    float projection; /* This multiplies the sum of g * x_hat. */
} statistic;

static statistic statistic_of(const rms_call *call, int64_t row) {
    const float eps = (float)call->eps, width = (float)call->width;
    float squares = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const float x = x_at(call, row, i);
        squares += kept(x * x);
    }
    if (call->statistic == RMS_STATISTIC_RMS)
        return (statistic){1 / sqrtf(squares / width + eps), 1 / width};
    if (call->statistic == RMS_STATISTIC_L2)
        return (statistic){1 / sqrtf(squares + eps), fault == MEAN_IN_L2_BACKWARD ? 1 / width : 1};
    const float norm = sqrtf(squares);
    if (fault == HALFWAY_AT_THE_CLAMP && norm == eps) return (statistic){1 / eps, 0.5F};
    if (norm < eps) return (statistic){1 / eps, fault == CLAMPED_ROWS_PROJECTED ? 1 : 0};
    return (statistic){1 / norm, 1};
}

static float epilogue(const rms_call *call, float x_hat, float scale, float bias) {
    float value = kept(rounded(x_hat, call->early_rounding) * factor_of(call));
    if (fault != NO_FACTOR_ROUNDING) value = rounded(value, call->early_rounding);
    if (fault == BIAS_BEFORE_WEIGHT) bias *= scale;
    value = kept(value * scale);
    if (fault != NO_BIAS_ROUNDING) value = rounded(value, call->bias_rounding);
    value = kept(value + bias);
    if (fault != NO_ACTIVATION_ROUNDING) value = rounded(value, call->activation_rounding);
    return call->activation ? value * sigmoid(value) : value;
}

static void forward_row(const rms_call *call, int64_t row) {
    const float rstd = statistic_of(call, row).rstd;
    for (int64_t i = 0; i < call->width; i++) {
        const float x = x_at(call, row, i), bias = load(call, call->bias, row, i);
        store(call, call->sum, row, i, x);
        store(call, call->y, row, i, epilogue(call, kept(x * rstd), scale_at(call, row, i), bias));
    }
}

static float dz_at(const rms_call *call, int64_t row, int64_t column, float x_hat) {
    const float dy = load(call, call->dy, row, column);
    if (!call->activation) return dy;
    const float bias = fault == SLOPE_WITHOUT_BIAS ? 0 : load(call, call->bias, row, column);
    const float z = fmaf(x_hat * factor_of(call), scale_at(call, row, column), bias);
    if (fault == SIGMOID_FOR_SLOPE) return dy * sigmoid(z);
    return kept(dy * (sigmoid(z) * (1 + z * sigmoid(-z))));
}

/* Stores the row's dx, and adds its terms to the two sums. */
static void backward_row(const rms_call *call, int64_t row, float *dweight, float *dbias) {
    const statistic of_row = statistic_of(call, row);
    const float factor = fault == NO_FACTOR_IN_BACKWARD ? 1 : factor_of(call);
    float g_x_hat = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const float x_hat = kept(x_at(call, row, i) * of_row.rstd);
        g_x_hat += kept(dz_at(call, row, i, x_hat) * factor * scale_at(call, row, i)) * x_hat;
    }
    for (int64_t i = 0; i < call->width; i++) {
        const float x_hat = kept(x_at(call, row, i) * of_row.rstd), dz = dz_at(call, row, i, x_hat);
        const float g = kept(dz * factor * scale_at(call, row, i));
        const float dx = (g - x_hat * (g_x_hat * of_row.projection)) * of_row.rstd;
        store(call, call->dx, row, i, dx + load(call, call->dsum, row, i));
        dweight[i] += kept(dz * factor * x_hat);
        dbias[i] += fault == FACTOR_IN_DBIAS ? dz * factor : dz;
    }
}

static void store_sums(const rms_call *call, const rms_operand *output, int64_t row,
                       const float *sums) {
    for (int64_t i = 0; i < call->width; i++)
        store(call, output, row, i, sums[i] + (call->accumulate ? load(call, output, row, i) : 0));
}

static int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return 2 * call->width * (int64_t)sizeof(float);
}

static void backward_sample(const rms_call *call, int64_t first_row) {
    float *dweight = rms_address(call->scratch), *dbias = dweight + call->width;
    if (first_row == 0 || fault != SUMS_RUN_ON)
        memset(dweight, 0, (size_t)scratch_size(NULL, call));
    for (int64_t row = first_row; row < first_row + call->sample_rows; row++)
        backward_row(call, row, dweight, dbias);
    store_sums(call, call->dweight, first_row, dweight);
    store_sums(call, call->dbias, first_row, dbias);
}

static rms_status compute(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    const bool is_of_interest = call->bias || call->statistic || call->factor != 0 ||
                                call->activation || call->exact_sum ||
                                call->sample_rows < call->rows || call->x->element_stride != 1;
    if (!is_of_interest || call->rows * call->width > MOST_ELEMENTS)
        return rms_fail(error, RMS_ERROR_UNSUPPORTED, "this backend does not take such a call");
    if (call->direction == RMS_FORWARD) {
        for (int64_t row = 0; row < call->rows; row++) forward_row(call, row);
    } else {
        for (int64_t row = 0; row < call->rows; row += call->sample_rows)
            backward_sample(call, row);
    }
    return RMS_OK;
}

static rms_status open_state(int32_t index, rms_device_info *info, void **state, rms_error *error) {
    (void)index, (void)state, (void)error;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_BF16 | RMS_FEATURE_MIXED_DTYPES |
                     RMS_FEATURE_EARLY_ROUNDING | RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL |
                     RMS_FEATURE_BIAS | RMS_FEATURE_L2 | RMS_FEATURE_FACTOR |
                     RMS_FEATURE_ACTIVATION | RMS_FEATURE_CHANNELS_FIRST | RMS_FEATURE_MODULATION |
                     RMS_FEATURE_EXACT_SUM;
    if (fault == DECLARED_FLUSHING) info->promises = RMS_FLUSHES_SUBNORMALS;
    return RMS_OK;
}

static const rms_backend *planted_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    static const rms_backend backend = {.size = sizeof backend,
                                        .abi_version = RMS_ABI_VERSION,
                                        .name = "planted",
                                        .memory = RMS_MEMORY_HOST,
                                        .open = open_state,
                                        .forward = compute,
                                        .backward = compute,
                                        .scratch_size = scratch_size};
    return &backend;
}

__attribute__((constructor)) static void register_backend(void) {
    (void)rms_backend_register(planted_entry);
}

rms_device *open_planted(planted_fault planted) {
    fault = planted;
    return open_device("planted");
}
