/* A whole backend, to copy and change. It computes in double, one element at a time, and it is both
 * C and C++.
 *
 *   cc -O2 -shared -fPIC $(pkg-config --cflags rmsnorm-plugin) example.c -lm -o rmsnorm-example.so
 *   rmsnorm conform ./rmsnorm-example.so
 */
#include <math.h>
#include <rmsnorm/plugin.h>

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index, (void)state, (void)error; /* there is one device, and it has no state */
    /* The core refuses any call that needs a feature which is not declared here. */
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_WEIGHT_OFFSET |
                     RMS_FEATURE_EARLY_ROUNDING;
    info->promises = RMS_PROMISE_FULL_RANGE; /* a double holds the square of any f32 */
    (void)snprintf(info->description, sizeof info->description, "plain C, one thread");
    return RMS_OK;
}

/* rstd = 1 / sqrt(mean(x²) + eps) */
static double compute_rstd(const rms_call *call, const void *x) {
    double sum_of_squares = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const double value = rms_load(x, call->x->dtype, i);
        sum_of_squares += value * value;
    }
    return 1 / sqrt(sum_of_squares / (double)call->width + call->eps);
}

/* There is always a weight: with the without_affine slots NULL, the core passes one of ones. */
static double scale(const rms_call *call, int64_t i) {
    const void *weight = rms_address(call->weight->buffer);
    return rms_load(weight, call->weight->dtype, i) + call->weight_offset;
}

/* y = x_hat * scale, where x_hat = x * rstd */
static rms_status forward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    for (int64_t row = 0; row < call->rows; row++) {
        const void *x = rms_row(call, call->x, row);
        void *y = rms_row(call, call->y, row);
        const double rstd = compute_rstd(call, x);
        for (int64_t i = 0; i < call->width; i++) {
            const double x_hat = rms_load(x, call->x->dtype, i) * rstd;
            const double result = rms_round(x_hat, call->early_rounding) * scale(call, i);
            rms_store(y, call->y->dtype, i, result);
        }
    }
    return RMS_OK;
}

/* With g = dy * scale: dx = (g - x_hat * mean(g * x_hat)) * rstd, and dweight += dy * x_hat */
static void backward_row(const rms_call *call, int64_t row, float *dweight) {
    const void *x = rms_row(call, call->x, row), *dy = rms_row(call, call->dy, row);
    void *dx = rms_row(call, call->dx, row); /* NULL if only dweight is wanted */
    const double rstd = compute_rstd(call, x);

    double mean_g_xhat = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const double x_hat = rms_load(x, call->x->dtype, i) * rstd;
        mean_g_xhat += rms_load(dy, call->dy->dtype, i) * scale(call, i) * x_hat;
    }
    mean_g_xhat /= (double)call->width;

    for (int64_t i = 0; i < call->width; i++) {
        /* dx may be x or dy, so both are read before it is written. */
        const double x_hat = rms_load(x, call->x->dtype, i) * rstd;
        const double dy_i = rms_load(dy, call->dy->dtype, i), g = dy_i * scale(call, i);
        if (dweight) dweight[i] = (float)(dweight[i] + dy_i * x_hat);
        if (dx) rms_store(dx, call->dx->dtype, i, (g - x_hat * mean_g_xhat) * rstd);
    }
}

static rms_status backward(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    float *dweight =
        (float *)rms_row(call, call->dweight, 0); /* f64 is not declared; may be NULL */
    if (dweight && !call->accumulate) memset(dweight, 0, (size_t)call->width * sizeof *dweight);
    for (int64_t row = 0; row < call->rows; row++) backward_row(call, row, dweight);
    return RMS_OK;
}

static rms_backend backend;

/* This runs as the plugin loads. C++17 has no initializer that names its fields. */
__attribute__((constructor)) static void fill_in_backend(void) {
    backend.size = sizeof backend;
    backend.abi_version = RMS_ABI_VERSION;
    backend.name = "example";
    backend.description = "a template for your own backend";
    backend.priority = 0; /* used only when asked for by name */
    backend.memory = RMS_MEMORY_HOST;
    backend.open = open_device;
    backend.forward = forward;
    backend.backward = backward; /* NULL makes a forward-only backend */
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    (void)host_abi_version; /* the core itself refuses another major version */
    return &backend;
}
