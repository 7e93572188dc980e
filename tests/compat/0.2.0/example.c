/* A whole backend, to copy. It computes in double, one element at a time.
 *
 *   cc -O2 -shared -fPIC $(pkg-config --cflags rmsnorm-plugin) example.c -lm -o rmsnorm-example.so
 *   rmsnorm conform ./rmsnorm-example.so
 */
#include <math.h>
#include <rmsnorm/plugin.h>

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state, (void)error; /* one device, with no state, that always works */
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_WEIGHT_OFFSET |
                     RMS_FEATURE_EARLY_ROUNDING;
    info->promises = RMS_PROMISE_FULL_RANGE; /* a double holds the square of any f32 */
    (void)snprintf(info->description, sizeof info->description, "plain C, one thread");
    return RMS_OK;
}

/* 1 / sqrt(mean(x²) + eps) */
static double inverse_rms(const rms_call *call, const void *x) {
    double squares = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const double value = rms_load(x, call->x->dtype, i);
        squares += value * value;
    }
    return 1 / sqrt(squares / (double)call->width + call->eps);
}

/* There is always a weight: with the without_affine slots NULL, the core passes one of ones. */
static double scale(const rms_call *call, int64_t i) {
    const void *weight = rms_address(call->weight->buffer);
    return rms_load(weight, call->weight->dtype, i) + call->weight_offset;
}

static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    for (int64_t row = 0; row < call->rows; row++) {
        const void *x = rms_row(call, call->x, row);
        void *y = rms_row(call, call->y, row);
        const double r = inverse_rms(call, x);
        for (int64_t i = 0; i < call->width; i++) {
            const double xhat = rms_load(x, call->x->dtype, i) * r;
            rms_store(y, call->y->dtype, i, rms_round(xhat, call->early_rounding) * scale(call, i));
        }
    }
    return RMS_OK;
}

static void backward_row(const rms_call *call, int64_t row, float *dweight) {
    const void *x = rms_row(call, call->x, row), *dy = rms_row(call, call->dy, row);
    void *dx = rms_row(call, call->dx, row); /* NULL if only dweight is wanted */
    const double r = inverse_rms(call, x);

    double mean = 0; /* of dy * scale * xhat */
    for (int64_t i = 0; i < call->width; i++) {
        const double xhat = rms_load(x, call->x->dtype, i) * r;
        mean += rms_load(dy, call->dy->dtype, i) * scale(call, i) * xhat;
    }
    mean /= (double)call->width;

    for (int64_t i = 0; i < call->width; i++) {
        /* dx may be x or dy, so both are read before it is written. */
        const double xhat = rms_load(x, call->x->dtype, i) * r;
        const double gradient = rms_load(dy, call->dy->dtype, i);
        if (dweight) dweight[i] = (float)(dweight[i] + gradient * xhat);
        if (dx) rms_store(dx, call->dx->dtype, i, (gradient * scale(call, i) - xhat * mean) * r);
    }
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    float *dweight = rms_row(call, call->dweight, 0); /* always f32, as f64 is not declared */
    if (dweight && !call->accumulate) memset(dweight, 0, (size_t)call->width * sizeof *dweight);
    for (int64_t row = 0; row < call->rows; row++) backward_row(call, row, dweight);
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version; /* the core itself refuses another major version */
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "example",
        .description = "a template for your own backend",
        .priority = 0, /* used only when asked for by name */
        .memory = RMS_MEMORY_HOST,
        .open = open_device,
        .forward = forward,
        .backward = backward,
    };
    return &backend;
}
