#include "classes.h"

#include "common/private_api.h"

typedef struct chain {
    rms_module *first, *second;
} chain;

static rms_status new_like(const rms_tensor *model, rms_tensor **tensor) {
    return rms_tensor_empty(rms_tensor_device(model), rms_tensor_dtype(model),
                            rms_tensor_shape(model), tensor);
}

static rms_status chain_forward(const rms_module *module, const rms_tensor *x, rms_tensor *y,
                                void *stream) {
    const chain *links = rms_module_state(module);
    rms_tensor *middle = NULL;
    rms_status status = new_like(x, &middle);
    if (!status) status = rms_module_forward(links->first, x, middle, stream);
    if (!status) status = rms_module_forward(links->second, middle, y, stream);
    rms_tensor_release(middle);
    return status;
}

static rms_status chain_backward(rms_module *module, const rms_tensor *x, const rms_tensor *dy,
                                 rms_tensor *dx, void *stream) {
    const chain *links = rms_module_state(module);
    rms_tensor *middle = NULL;
    rms_status status = new_like(x, &middle);
    if (!status) status = rms_module_forward(links->first, x, middle, stream);
    if (!status) status = rms_module_backward(links->second, middle, dy, middle, stream);
    if (!status) status = rms_module_backward(links->first, x, middle, dx, stream);
    rms_tensor_release(middle);
    return status;
}

rms_module *new_chain(rms_module *first, rms_module *second) {
    static const rms_module_class chain_class = {.size = sizeof chain_class,
                                                 .name = "Chain",
                                                 .forward = chain_forward,
                                                 .backward = chain_backward,
                                                 .destroy = rms_free};
    chain *links = rms_allocate(1, sizeof *links);
    REQUIRE(links);
    *links = (chain){first, second};
    rms_module *module;
    OK(rms_module_new(&chain_class, rms_module_device(first), links, &module));
    OK(rms_module_add_child(keep_module(module), "first", first));
    OK(rms_module_add_child(module, "second", second));
    return module;
}

typedef struct cached {
    rms_tensor *gain, *copy;
} cached;

static rms_status cached_forward(const rms_module *module, const rms_tensor *x, rms_tensor *y,
                                 void *stream) {
    const cached *state = rms_module_state(module);
    rms_forward_args args = rms_forward_defaults(x, state->copy, y);
    args.stream = stream;
    return rms_forward(&args);
}

static rms_status cached_refresh(rms_module *module) {
    cached *state = rms_module_state(module);
    rms_tensor *old = state->copy;
    const rms_status status =
        rms_tensor_to(state->gain, rms_module_device(module), RMS_DTYPE_NONE, &state->copy);
    if (status == RMS_OK) rms_tensor_release(old);
    return status;
}

static void cached_destroy(void *state) {
    rms_tensor_release(((cached *)state)->copy);
    rms_free(state);
}

rms_module *new_cached(rms_tensor *gain) {
    static const rms_module_class cached_class = {.size = sizeof cached_class,
                                                  .name = "Cached",
                                                  .forward = cached_forward,
                                                  .refresh_caches = cached_refresh,
                                                  .destroy = cached_destroy};
    cached *state = rms_allocate(1, sizeof *state);
    REQUIRE(state);
    state->gain = gain;
    rms_module *module;
    OK(rms_module_new(&cached_class, rms_tensor_device(gain), state, &module));
    OK(rms_module_add_parameter(keep_module(module), "gain", gain));
    OK(rms_module_refresh_caches(module));
    return module;
}

rms_module *random_norm(rms_device *device, rms_dtype dtype, int64_t width, uint64_t seed) {
    rms_module *norm = new_norm(device, RMS_SHAPE(width));
    OK(rms_norm_set_weight(norm, randn(device, dtype, RMS_SHAPE(width), seed)));
    return norm;
}
