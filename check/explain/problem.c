#include "check/explain/problem.h"

#include "common/private_api.h"
#include "common/shapes.h"
#include "common/status.h"

/* A result needs the inputs that it is computed from, and may have any shape with the same rows. */
static rms_status check_result(const norm_call *call, rms_role result) {
    const rms_role like = rms_roles[result].like;
    const bool lacks_dy = takes_role(RMS_BACKWARD, result) && !call->tensors[RMS_DY];
    if (!call->tensors[like] || lacks_dy)
        return FAIL(RMS_ERROR_ARGUMENT, "%s cannot be judged without %s", role_name(result),
                    role_name(call->tensors[like] ? RMS_DY : like));

    const rms_shape given = rms_tensor_shape(call->tensors[result]);
    const rms_shape wanted = rms_tensor_shape(call->tensors[like]);
    if (same_rows(given, wanted)) return RMS_OK;
    const bool may_be_transposed =
        rms_tensor_count(call->tensors[result]) == rms_tensor_count(call->tensors[like]);
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but %s has %s%s", role_name(result),
                SHAPE_TEXT(given), role_name(like), SHAPE_TEXT(wanted),
                may_be_transposed ? "; if one of them has its channels first and the other has "
                                    "them last, transpose it so that their axes agree"
                                  : "");
}

/* The call is resolved without its results. They may have shapes that the core would refuse, and
 * they may be stored wider than the dtypes that the call states. */
static rms_status resolve_call(explain_problem *problem, const norm_call *given) {
    norm_call *call = &problem->call;
    *call = *given;
    EACH_OUTPUT (role) call->tensors[role] = NULL;
    TRY(rms_call_resolve(call, &problem->shape));

    bool has_result = false;
    EACH_OUTPUT (role) {
        call->tensors[role] = given->tensors[role];
        if (!call->tensors[role]) continue;
        TRY(check_result(call, role));
        has_result = true;
    }
    if (!has_result)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "there is no result to judge: give the engine's y or one of its gradients");

    /* If the engine stored a narrow sum, that is what it should have normalized. */
    const rms_tensor *sum = call->tensors[RMS_SUM];
    if (sum && rms_dtype_size(rms_tensor_dtype(sum)) < rms_dtype_size(call->dtypes[RMS_SUM]))
        call->dtypes[RMS_SUM] = rms_tensor_dtype(sum);
    return RMS_OK;
}

static norm_theory stated_theory(const norm_call *call) {
    norm_theory stated = {.options = call->options};
    EACH_OPTION (option) {
        /* This replaces -0, which a theory must not hold. */
        if (option_value(&stated.options, option) == 0)
            set_option_value(&stated.options, option, 0);
    }
    return stated;
}

static rms_status prepare_problem(explain_problem *problem, const norm_call *call) {
    TRY(resolve_call(problem, call));
    if (call->options.accumulate)
        return FAIL(RMS_ERROR_ARGUMENT, "an accumulated gradient cannot be judged, since what it "
                                        "held before is unknown: run without accumulate");
    if (problem->shape.rows == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "x has shape %s, so there is nothing to judge",
                    SHAPE_TEXT(rms_tensor_shape(call->tensors[RMS_X])));
    TRY(check_row_width(problem->shape.width));
    problem->stated = stated_theory(&problem->call);

    problem->squares = rms_allocate((size_t)problem->shape.width, sizeof *problem->squares);
    problem->reader = rms_allocate(1, sizeof *problem->reader);
    return problem->squares && problem->reader ? RMS_OK : RMS_ERROR_MEMORY;
}

rms_status open_problem(explain_problem *problem, const norm_call *call, tensor_source source) {
    TRY(prepare_problem(problem, call));
    /* The caller's reader does not supply a weight, a bias or a gradient of theirs of one row. */
    role_sources sources = {0};
    EACH_ROLE (role) {
        if (!is_broadcast(role) || layout_of(&problem->call, &problem->shape, role).rows > 1)
            sources.of[role] = source;
    }
    return open_row_reader(problem->reader, &problem->call, &problem->shape, &sources);
}

rms_status open_problem_like(explain_problem *problem, const norm_call *call,
                             const explain_problem *original) {
    TRY(prepare_problem(problem, call));
    return open_row_reader(problem->reader, &problem->call, &problem->shape,
                           &original->reader->sources);
}

void close_problem(explain_problem *problem) {
    if (problem->reader) close_row_reader(problem->reader);
    rms_free(problem->reader);
    rms_free(problem->squares);
}
