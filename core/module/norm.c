/* RMSNorm as a module class. It holds a normalized shape, a convention, and perhaps a weight and a
 * bias. It turns each forward or backward into one norm_call. It keeps nothing from a forward, and
 * caches nothing from its parameters. */
#include <inttypes.h>
#include <math.h>

#include "common/private_api.h"
#include "common/status.h"
#include "core/call/convention.h"
#include "core/call/options.h"
#include "core/module/load.h"
#include "core/module/module.h"
#include "core/runtime/text.h"

typedef struct norm_state {
    rms_shape shape;
    rms_convention convention;
    int32_t channel_axis;      /* 0 if there is none */
    rms_tensor *weight, *bias; /* borrowed from the module's parameters; each may be NULL */
} norm_state;

static rms_status check_channels(const norm_state *norm, const rms_shape *x) {
    const int32_t axis = norm->channel_axis < 0 ? x->rank + norm->channel_axis : norm->channel_axis;
    if (axis >= 0 && axis < x->rank && x->dims[axis] == norm->shape.dims[0]) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "x has shape %s, which does not have %" PRId64 " channels on axis %d",
                SHAPE_TEXT(*x), norm->shape.dims[0], norm->channel_axis);
}

static inline rms_status check_input(const rms_module *module, const rms_tensor *x) {
    const norm_state *norm = module->state;
    const rms_shape *row = &norm->shape, *full = &x->layout.shape;
    if (x->device != module->device)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "x is on %s, but the module is on %s: use rms_tensor_to or rms_module_to",
                    x->device->name, module->device->name);
    if (norm->channel_axis) return check_channels(norm, full);
    if (full->rank >= row->rank &&
        dims_equal(full->dims + full->rank - row->rank, row->dims, row->rank))
        return RMS_OK;
    const bool could_be_image = row->rank == 1 && full->rank > 2 && full->dims[1] == row->dims[0];
    return FAIL(
        RMS_ERROR_ARGUMENT, "x has shape %s, which does not end in the normalized shape %s%s",
        SHAPE_TEXT(*full), SHAPE_TEXT(*row),
        could_be_image ? "; to normalize over dimension 1, use rms_norm_set_channel_axis" : "");
}

/* Gives a call one of the module's parameters, which may be NULL, and in backward its gradient. */
static inline rms_status use_parameter(const rms_tensor *parameter, rms_role role,
                                       rms_role gradient, norm_call *call) {
    if (!parameter) return RMS_OK;
    if (call->tensors[role] || call->tensors[gradient])
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the module has a %s of its own, so a call cannot bring %s or %s",
                    role_name(role), role_name(role), role_name(gradient));
    call->tensors[role] = parameter;
    if (call->direction == RMS_FORWARD) return RMS_OK;
    call->tensors[gradient] = parameter->grad;
    return tensor_check_has_values(parameter, role_name(role));
}

static bool wants_a_gradient(const norm_call *call) {
    const rms_tensor *const *has = call->tensors;
    return has[RMS_DX] || has[RMS_DWEIGHT] || has[RMS_DBIAS] || has[RMS_DGATE];
}

/* Runs a call that has the caller's tensors, with the module's parameters and convention. */
static inline rms_status run(const rms_module *module, norm_call *call) {
    const norm_state *norm = module->state;
    TRY(use_parameter(norm->weight, RMS_WEIGHT, RMS_DWEIGHT, call));
    TRY(use_parameter(norm->bias, RMS_BIAS, RMS_DBIAS, call));
    TRY(check_input(module, call->tensors[RMS_X]));
    if (call->direction == RMS_BACKWARD && !wants_a_gradient(call)) return RMS_OK;
    call->options.channel_axis = norm->channel_axis;
    call->options.normalized_rank = norm->channel_axis ? 0 : norm->shape.rank;
    call->options.accumulate = true;
    TRY(follow_convention(call, &norm->convention));
    return rms_call_run(call);
}

static rms_status forward_gated(const rms_module *module, const rms_tensor *x,
                                const rms_tensor *gate, rms_tensor *y, void *stream) {
    norm_call call = {.direction = RMS_FORWARD,
                      .tensors = {[RMS_X] = x, [RMS_GATE] = gate, [RMS_Y] = y},
                      .stream = stream};
    return run(module, &call);
}

static rms_status backward_gated(rms_module *module, const rms_tensor *x, const rms_tensor *gate,
                                 const rms_tensor *dy, rms_tensor *dx, rms_tensor *dgate,
                                 void *stream) {
    norm_call call = {
        .direction = RMS_BACKWARD,
        .tensors =
            {[RMS_X] = x, [RMS_GATE] = gate, [RMS_DY] = dy, [RMS_DX] = dx, [RMS_DGATE] = dgate},
        .stream = stream};
    return run(module, &call);
}

static rms_status forward(const rms_module *module, const rms_tensor *x, rms_tensor *y,
                          void *stream) {
    return forward_gated(module, x, NULL, y, stream);
}

static rms_status backward(rms_module *module, const rms_tensor *x, const rms_tensor *dy,
                           rms_tensor *dx, void *stream) {
    return backward_gated(module, x, NULL, dy, dx, NULL, stream);
}

static int describe(const rms_module *module, char *text, size_t capacity) {
    const norm_state *norm = module->state;
    const rms_convention *convention = &norm->convention;
    char details[512] = "";
    if (norm->shape.rank == 1) {
        append(details, sizeof details, "%" PRId64, norm->shape.dims[0]);
    } else {
        append(details, sizeof details, "%s", SHAPE_TEXT(norm->shape));
    }
    append(details, sizeof details, ", eps=%.15g", convention->eps);
    if (!norm->weight) append(details, sizeof details, ", affine=false");
    if (norm->bias) append(details, sizeof details, ", bias=true");
    if (norm->channel_axis)
        append(details, sizeof details, ", channel_axis=%d", norm->channel_axis);
    if (convention->statistic)
        append(details, sizeof details, ", statistic=%s",
               rms_options[RMS_STATISTIC].choices[convention->statistic]);
    if (convention->factor != 0)
        append(details, sizeof details, ", factor=%.15g", convention->factor);
    if (convention->weight_offset != 0)
        append(details, sizeof details, ", weight_offset=%.15g", convention->weight_offset);
    if (convention->rounding != RMS_ROUND_ONCE)
        append(details, sizeof details, ", early_rounding=%s",
               convention->rounding == RMS_ROUND_TO_INPUT ? "x" : "weight");
    if (convention->groups > 1)
        append(details, sizeof details, ", groups=%" PRId64, convention->groups);
    if (convention->gate_order == RMS_GATE_BEFORE)
        append(details, sizeof details, ", gate_order=before");
    if (convention->gate_activation == RMS_GATE_SIGMOID)
        append(details, sizeof details, ", gate_activation=sigmoid");
    if (convention->activation)
        append(details, sizeof details, ", activation=%s",
               rms_options[RMS_ACTIVATION].choices[convention->activation]);
    if (convention->exact_sum) append(details, sizeof details, ", exact_sum=true");
    return snprintf(text, capacity, "RMSNorm(%s)", details);
}

static const rms_module_class norm_class = {
    .size = sizeof norm_class,
    .name = "RMSNorm",
    .forward = forward,
    .backward = backward,
    .describe = describe,
    .destroy = rms_free,
};

typedef enum weight_kind { WEIGHT_NONE, WEIGHT_ONES, WEIGHT_PLACEHOLDER } weight_kind;

/* Takes the caller's reference to a new tensor, and makes that a parameter which requires grad. */
static rms_status adopt_parameter(rms_module *module, const char *name, rms_tensor *made,
                                  rms_tensor **borrowed) {
    rms_status status = rms_tensor_set_requires_grad(made, true);
    if (status == RMS_OK) status = rms_module_add_parameter(module, name, made);
    if (status == RMS_OK) *borrowed = made;
    rms_tensor_release(made);
    return status;
}

static rms_status add_weight(rms_module *module, weight_kind kind) {
    norm_state *norm = module->state;
    rms_tensor *weight;
    TRY(kind == WEIGHT_ONES ? rms_tensor_ones(module->device, RMS_F32, norm->shape, &weight)
                            : tensor_placeholder(module->device, norm->shape, &weight));
    return adopt_parameter(module, "weight", weight, &norm->weight);
}

static rms_status new_norm(rms_device *device, rms_shape shape, double eps, weight_kind kind,
                           rms_module **norm) {
    NOT_NULL(device);
    NOT_NULL(norm);
    layout row;
    TRY(check_eps_and_offset(eps, 0));
    TRY(layout_init(&row, RMS_F32, shape, NULL));
    if (shape.rank == 0 || row.count == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "the normalized shape %s has no dimension, or zero width",
                    SHAPE_TEXT(shape));

    norm_state *state = rms_allocate(1, sizeof *state);
    if (!state) return RMS_ERROR_MEMORY;
    *state = (norm_state){.shape = row.shape, .convention = {.eps = eps}};
    rms_module *module;
    rms_status status = rms_module_new(&norm_class, device, state, &module);
    if (status != RMS_OK) {
        rms_free(state);
        return status;
    }
    if (kind != WEIGHT_NONE) status = add_weight(module, kind);
    if (status == RMS_OK) {
        *norm = module;
    } else {
        rms_module_release(module);
    }
    return status;
}

rms_status rms_norm_new(rms_device *device, rms_shape normalized_shape, rms_module **norm) {
    return new_norm(device, normalized_shape, RMS_DEFAULT_EPS, WEIGHT_ONES, norm);
}

rms_status rms_norm_with_eps(rms_device *device, rms_shape normalized_shape, double eps,
                             rms_module **norm) {
    return new_norm(device, normalized_shape, eps, WEIGHT_ONES, norm);
}

rms_status rms_norm_without_affine(rms_device *device, rms_shape normalized_shape, double eps,
                                   rms_module **norm) {
    return new_norm(device, normalized_shape, eps, WEIGHT_NONE, norm);
}

rms_status rms_norm_placeholder(rms_device *device, rms_shape normalized_shape, double eps,
                                rms_module **norm) {
    return new_norm(device, normalized_shape, eps, WEIGHT_PLACEHOLDER, norm);
}

/* Returns NULL for a module of another class. A module has a copy of its class, so this compares a
 * slot and not the address of the class. */
static norm_state *state_of(const rms_module *module) {
    return module && module->module_class.forward == forward ? module->state : NULL;
}

rms_status rms_norm_forward_gated(const rms_module *norm, const rms_tensor *x,
                                  const rms_tensor *gate, rms_tensor *y, void *stream) {
    if (!state_of(norm)) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    NOT_NULL(x);
    NOT_NULL(y);
    TRY(module_check_input_survives(norm, x, "x", y));
    if (gate) TRY(module_check_input_survives(norm, gate, "the gate", y));
    return forward_gated(norm, x, gate, y, stream);
}

rms_status rms_norm_backward_gated(rms_module *norm, const rms_tensor *x, const rms_tensor *gate,
                                   const rms_tensor *dy, rms_tensor *dx, rms_tensor *dgate,
                                   void *stream) {
    if (!state_of(norm)) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    NOT_NULL(x);
    NOT_NULL(dy);
    return backward_gated(norm, x, gate, dy, dx, dgate, stream);
}

rms_status rms_norm_run(rms_module *norm, const rms_args *args) {
    if (!state_of(norm)) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    norm_call call;
    TRY(rms_call_from_args(args, &call));
    if (!call.tensors[RMS_X]) return FAIL(RMS_ERROR_ARGUMENT, "x is NULL");
    const rms_tensor *y = call.direction == RMS_FORWARD ? call.tensors[RMS_Y] : NULL;
    /* With a residual, backward takes the sum in place of x. */
    if (y && !call.tensors[RMS_SUM])
        TRY(module_check_input_survives(norm, call.tensors[RMS_X], "x", y));
    if (y && call.tensors[RMS_GATE])
        TRY(module_check_input_survives(norm, call.tensors[RMS_GATE], "the gate", y));
    return run(norm, &call);
}

rms_shape rms_norm_normalized_shape(const rms_module *norm) {
    return state_of(norm) ? state_of(norm)->shape : (rms_shape){0};
}

double rms_norm_eps(const rms_module *norm) {
    return state_of(norm) ? state_of(norm)->convention.eps : NAN;
}

rms_tensor *rms_norm_weight(const rms_module *norm) {
    return state_of(norm) ? state_of(norm)->weight : NULL;
}

const rms_convention *rms_norm_convention(const rms_module *norm) {
    return state_of(norm) ? &state_of(norm)->convention : NULL;
}

rms_status rms_norm_set_weight(rms_module *norm, const rms_tensor *weight) {
    if (!rms_norm_weight(norm))
        return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm with a weight");
    return module_set_parameter(norm, "weight", weight);
}

rms_status rms_norm_add_bias(rms_module *norm) {
    norm_state *state = state_of(norm);
    if (!state) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    rms_tensor *bias;
    TRY(rms_tensor_zeros(norm->device, RMS_F32, state->shape, &bias));
    return adopt_parameter(norm, "bias", bias, &state->bias);
}

rms_tensor *rms_norm_bias(const rms_module *norm) {
    return state_of(norm) ? state_of(norm)->bias : NULL;
}

rms_status rms_norm_set_bias(rms_module *norm, const rms_tensor *bias) {
    if (!rms_norm_bias(norm))
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the module is not an RMSNorm with a bias: call rms_norm_add_bias first");
    return module_set_parameter(norm, "bias", bias);
}

rms_status rms_norm_set_channel_axis(rms_module *norm, int32_t axis) {
    norm_state *state = state_of(norm);
    if (!state) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    if (axis != 0 && state->shape.rank != 1)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "a channel axis is one dimension, but the normalized shape is %s",
                    SHAPE_TEXT(state->shape));
    if (axis < -RMS_MAX_RANK || axis >= RMS_MAX_RANK)
        return FAIL(RMS_ERROR_ARGUMENT, "no tensor has an axis %d", axis);
    state->channel_axis = axis;
    return RMS_OK;
}

int32_t rms_norm_channel_axis(const rms_module *norm) {
    return state_of(norm) ? state_of(norm)->channel_axis : 0;
}

rms_status rms_norm_set_convention_sized(size_t size, rms_module *norm,
                                         const rms_convention *convention) {
    norm_state *state = state_of(norm);
    if (!state) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    rms_convention checked;
    TRY(read_convention(size, convention, &checked));
    const int64_t width = layout_packed((rms_buffer){0}, RMS_F32, state->shape).count;
    TRY(check_groups(checked.groups, width));
    state->convention = checked;
    return RMS_OK;
}
