/* RMSNorm as a module class. It holds a normalized shape, a convention and perhaps a weight, and
 * turns each forward or backward into one norm_call. It keeps nothing from a forward, and caches
 * nothing from its weight. */
#include <inttypes.h>
#include <math.h>

#include "common/private_api.h"
#include "common/status.h"
#include "core/call/convention.h"
#include "core/call/resolve.h"
#include "core/module/load.h"
#include "core/module/module.h"
#include "core/runtime/text.h"

typedef struct norm_state {
    rms_shape shape;
    rms_convention convention;
    rms_tensor *weight; /* borrowed from the module's parameters; NULL without affine */
} norm_state;

static rms_status check_input(const rms_module *module, const rms_tensor *x) {
    const rms_shape *row = &((const norm_state *)module->state)->shape, *full = &x->layout.shape;
    if (x->device != module->device)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "x is on %s, but the module is on %s: use rms_tensor_to or rms_module_to",
                    x->device->name, module->device->name);
    if (full->rank < row->rank ||
        !dims_equal(full->dims + full->rank - row->rank, row->dims, row->rank))
        return FAIL(RMS_ERROR_ARGUMENT,
                    "x has shape %s, which does not end in the normalized shape %s",
                    SHAPE_TEXT(*full), SHAPE_TEXT(*row));
    return RMS_OK;
}

/* Runs a call that has the caller's tensors, with the module's weight and convention. */
static rms_status run(const rms_module *module, norm_call *call) {
    const norm_state *norm = module->state;
    TRY(check_input(module, call->tensors[RMS_X]));
    call->tensors[RMS_WEIGHT] = norm->weight;
    call->options.normalized_rank = norm->shape.rank;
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
    const rms_tensor *weight = ((const norm_state *)module->state)->weight;
    if (weight) TRY(tensor_check_has_values(weight, "weight"));
    const rms_tensor *dweight = weight ? weight->grad : NULL;
    /* If no gradient is wanted, there is nothing to compute, but a wrong x is still an error. */
    if (!dx && !dgate && !dweight) return check_input(module, x);
    norm_call call = {.direction = RMS_BACKWARD,
                      .tensors = {[RMS_X] = x,
                                  [RMS_GATE] = gate,
                                  [RMS_DY] = dy,
                                  [RMS_DX] = dx,
                                  [RMS_DGATE] = dgate,
                                  [RMS_DWEIGHT] = dweight},
                      .options.accumulate = true,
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
    if (convention->weight_offset != 0)
        append(details, sizeof details, ", weight_offset=%.15g", convention->weight_offset);
    if (convention->rounding != RMS_ROUND_ONCE)
        append(details, sizeof details, ", early_rounding=%s",
               convention->rounding == RMS_ROUND_TO_INPUT ? "x" : "weight");
    if (convention->groups > 1)
        append(details, sizeof details, ", groups=%" PRId64, convention->groups);
    if (convention->gate_order == RMS_GATE_BEFORE)
        append(details, sizeof details, ", gate_order=before");
    if (convention->gate_activation == RMS_SIGMOID)
        append(details, sizeof details, ", gate_activation=sigmoid");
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

static rms_status add_weight(rms_module *module, weight_kind kind) {
    norm_state *norm = module->state;
    TRY(kind == WEIGHT_ONES ? rms_tensor_ones(module->device, RMS_F32, norm->shape, &norm->weight)
                            : tensor_placeholder(module->device, norm->shape, &norm->weight));
    rms_status status = rms_tensor_set_requires_grad(norm->weight, true);
    if (status == RMS_OK) status = rms_module_add_parameter(module, "weight", norm->weight);
    rms_tensor_release(norm->weight); /* the module holds it now */
    return status;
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

rms_status rms_norm_set_convention_sized(size_t size, rms_module *norm,
                                         const rms_convention *convention) {
    norm_state *state = state_of(norm);
    if (!state) return FAIL(RMS_ERROR_ARGUMENT, "the module is not an RMSNorm");
    rms_convention checked;
    TRY(read_convention(size, convention, &checked));
    if (checked.weight_offset != 0 && !state->weight)
        return FAIL(RMS_ERROR_ARGUMENT, "weight_offset is %g, but there is no weight",
                    checked.weight_offset);
    const int64_t width = layout_packed((rms_buffer){0}, RMS_F32, state->shape).count;
    TRY(check_groups(checked.groups, width));
    state->convention = checked;
    return RMS_OK;
}
