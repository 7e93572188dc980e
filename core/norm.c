/* RMSNorm as a module class, over rms_forward and rms_backward. */
#include <inttypes.h>
#include <math.h>

#include "module.h"
#include "resolve.h"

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

static rms_status forward(const rms_module *module, const rms_tensor *x, rms_tensor *y,
                          void *stream) {
    const norm_state *norm = module->state;
    TRY(check_input(module, x));
    rms_forward_args args = rms_forward_defaults(x, norm->weight, y);
    args.normalized_rank = norm->shape.rank;
    args.eps = norm->convention.eps;
    args.weight_offset = norm->convention.weight_offset;
    args.early_rounding =
        rms_convention_early_rounding(&norm->convention, x->layout.dtype,
                                      norm->weight ? norm->weight->layout.dtype : RMS_DTYPE_NONE);
    args.stream = stream;
    return rms_forward(&args);
}

static rms_status backward(rms_module *module, const rms_tensor *x, const rms_tensor *dy,
                           rms_tensor *dx, void *stream) {
    const norm_state *norm = module->state;
    TRY(check_input(module, x));
    if (norm->weight) TRY(tensor_check_has_values(norm->weight, "weight"));
    rms_tensor *dweight = norm->weight ? norm->weight->grad : NULL;
    if (!dx && !dweight) return RMS_OK;
    rms_backward_args args = rms_backward_defaults(x, norm->weight, dy, dx, dweight);
    args.normalized_rank = norm->shape.rank;
    args.eps = norm->convention.eps;
    args.weight_offset = norm->convention.weight_offset;
    args.accumulate = true;
    args.stream = stream;
    return rms_backward(&args);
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
    rms_tensor_release(norm->weight);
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

static norm_state *state_of(const rms_module *module) {
    return module && module->module_class.forward == forward ? module->state : NULL;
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
    state->convention = checked;
    return RMS_OK;
}

rms_status(rms_norm_set_convention)(rms_module *norm, const rms_convention *convention) {
    return rms_norm_set_convention_sized(RMS_END_OF(rms_convention, output), norm, convention);
}
