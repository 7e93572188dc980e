/* rms_visit_cases, which offers the conformance cases as plain inputs to an engine that is not a
 * backend. Such an engine picks its own layouts and outputs, so it gets only the cases that are
 * about values and sizes. A case about images comes as packed tensors with a channel axis. */
#include <rmsnorm/explain.h>

#include "check/cases/describe.h"
#include "check/cases/inputs.h"
#include "check/cases/role_tensors.h"
#include "check/cases/suite.h"
#include "common/scoped.h"
#include "common/status.h"

static bool computes_every_output(const case_spec *spec) {
    EACH_OUTPUT (role) {
        const bool is_possible =
            takes_role(spec->direction, role) && has_operand(spec, rms_roles[role].like);
        if (is_possible && !has_operand(spec, role)) return false;
    }
    return true;
}

static bool is_image(const case_spec *spec) { return spec->operands[RMS_X].layout == LAYOUT_IMAGE; }

static bool is_packed_and_out_of_place(const case_spec *spec) {
    EACH_CASE_OPERAND (role, spec) {
        const case_operand *operand = &spec->operands[role];
        const bool is_packed = operand->layout == LAYOUT_PACKED || operand->layout == LAYOUT_IMAGE;
        if (!is_packed || operand->overwrites) return false;
    }
    return true;
}

/* An engine has no way to declare that it flushes subnormals, so it is not given any. */
static bool suits_an_engine(const case_spec *spec) {
    return computes_every_output(spec) && is_packed_and_out_of_place(spec) &&
           spec->mode == MODE_DEFAULT && spec->values != VALUES_SUBNORMAL &&
           !spec->options.accumulate && row_count(spec) > 0;
}

/* x is [rows, width], unless the case needs its outer axes apart. */
static rms_shape shape_of_input(const case_spec *spec, rms_role role) {
    const operand_shape shape = shape_of(spec, role);
    if (shape.is_flat) return RMS_SHAPE(spec->width);
    if (!has_modulation(spec) && !is_image(spec)) return RMS_SHAPE(shape.rows, spec->width);
    if (spec->outer[0] == 1) return RMS_SHAPE(shape.outer[1], shape.outer[2], spec->width);
    return RMS_SHAPE(shape.outer[0], shape.outer[1], shape.outer[2], spec->width);
}

/* Makes a packed copy in which the last two axes have changed places. */
static rms_status copy_transposed(const rms_tensor *tensor, rms_tensor **copy) {
    const rms_shape shape = rms_tensor_shape(tensor);
    rms_shape swapped = shape;
    int64_t strides[RMS_MAX_RANK];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const int32_t source = axis < shape.rank - 2 ? axis : 2 * shape.rank - 3 - axis;
        swapped.dims[axis] = shape.dims[source];
        strides[axis] = rms_tensor_strides(tensor)[source];
    }
    SCOPED(rms_tensor) *view = NULL;
    TRY(rms_tensor_view(tensor, swapped, strides, 0, &view));
    return rms_tensor_to(view, NULL, RMS_DTYPE_NONE, copy);
}

static rms_status make_input(rms_device *host, const case_spec *spec, rms_role role, void *values,
                             rms_tensor **tensor) {
    const rms_external memory = {.size = sizeof memory,
                                 .location = rms_device_location(host),
                                 .buffer.handle = values,
                                 .dtype = dtype_of(spec, role),
                                 .shape = shape_of_input(spec, role)};
    if (!is_image(spec) || memory.shape.rank == 1) return rms_tensor_wrap(host, &memory, tensor);
    SCOPED(rms_tensor) *channels_last = NULL;
    TRY(rms_tensor_wrap(host, &memory, &channels_last));
    return copy_transposed(channels_last, tensor);
}

static rms_status visit_case(rms_device *host, const case_spec *spec, rms_case_visitor visit,
                             void *user) {
    SCOPED(host_arrays) inputs = {0};
    SCOPED(role_tensors) tensors = {0};
    norm_call call = call_of_case(spec);
    if (is_image(spec)) {
        call.options.normalized_rank = 0;
        call.options.channel_axis = -2;
    }
    TRY(draw_inputs(spec, &inputs));
    EACH_CASE_OPERAND (role, spec) {
        if (inputs.of[role]) TRY(make_input(host, spec, role, inputs.of[role], &tensors.of[role]));
        call.tensors[role] = tensors.of[role];
    }
    rms_args args = rms_args_defaults();
    rms_call_to_args(&call, &args);
    char text[RMS_CASE_TEXT];
    describe_case(spec, text);
    return visit(user, text, &args);
}

rms_status rms_visit_cases(uint64_t features, uint32_t promises, rms_case_visitor visit,
                           void *user) {
    if (!visit) return FAIL(RMS_ERROR_ARGUMENT, "rms_visit_cases needs a visitor");
    SCOPED(rms_device) *host = NULL;
    SCOPED(case_list) suite = {0};
    TRY(rms_device_open("reference", &host));
    TRY(build_suite(&suite));
    for (int32_t i = 0; i < suite.count; i++) {
        const case_spec *spec = &suite.specs[i];
        const bool is_wanted =
            !(features_needed(spec) & ~features) && !(promises_needed(spec) & ~promises);
        if (is_wanted && suits_an_engine(spec)) TRY(visit_case(host, spec, visit, user));
    }
    return RMS_OK;
}
