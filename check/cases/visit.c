/* The conformance cases as plain inputs, for an engine that is no backend. */
#include <rmsnorm/explain.h>

#include "check/internal.h"

/* Layouts, modes and the choice of outputs are a backend's business. */
static bool is_about_values(const spec *s) {
    EACH_ROLE (r) {
        const bool is_left_out = rms_roles[r].field.in_args[direction_of(s)] &&
                                 s->dtypes[rms_roles[r].like] && !s->dtypes[r];
        if (is_left_out || (s->dtypes[r] && (s->over[r] || s->arranged[r] != PACKED))) return false;
    }
    return s->mode == DEFAULT_MODE && s->options[RMS_ACCUMULATE] == 0 && row_count(s) > 0;
}

static rms_status visit_case(rms_device *host, const spec *s, rms_case_visitor visit, void *user) {
    arrays inputs = {0};
    rms_tensor *tensors[RMS_ROLES] = {0};
    rms_args call = args_of(s);
    rms_status status = draw_inputs(s, &inputs);
    EACH_ROLE (r) {
        const rms_external memory = {.size = sizeof memory,
                                     .location = rms_device_location(host),
                                     .buffer = {inputs.of[r], 0},
                                     .dtype = s->dtypes[r],
                                     .shape = is_one_row(r) ? RMS_SHAPE(s->width)
                                                            : RMS_SHAPE(row_count(s), s->width)};
        if (!status && inputs.of[r]) status = rms_tensor_wrap(host, &memory, &tensors[r]);
        call.tensors[r] = tensors[r];
        call.dtypes[r] = s->dtypes[r];
    }
    char text[RMS_CASE_TEXT];
    describe(s, text);
    if (!status) status = visit(user, text, &call);
    EACH_ROLE (r) rms_tensor_release(tensors[r]);
    free_arrays(&inputs);
    return status;
}

rms_status rms_visit_cases(uint64_t features, uint32_t promises, rms_case_visitor visit,
                           void *user) {
    if (!visit) return rms_set_error(RMS_ERROR_ARGUMENT, "rms_visit_cases needs a visitor");
    rms_device *host = NULL;
    suite all = {0};
    rms_status status = rms_device_open("reference", &host);
    if (!status) status = build_suite(&all);
    for (int32_t i = 0; i < all.count && !status; i++) {
        const spec *s = &all.specs[i];
        if (is_about_values(s) && !(features_of(s) & ~features) &&
            !(promises_needed(s) & ~promises) && s->fill != TINY)
            status = visit_case(host, s, visit, user);
    }
    rms_free(all.specs);
    rms_device_release(host);
    return status;
}
