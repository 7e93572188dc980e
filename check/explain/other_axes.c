#include "check/explain/other_axes.h"

#include "check/cases/role_tensors.h"
#include "check/explain/report/codes.h"
#include "check/explain/text.h"
#include "common/status.h"

/* Some neighbouring dimensions of x, which form a row. */
typedef struct row_axes {
    int32_t first, count;
    /* The weight and the bias still lie along the stated rows, as in `mean(dim=1)` with a weight
     * for the last dimension. No call of ours does that. */
    bool keeps_weight_axes;
} row_axes;

typedef struct axis_search {
    const norm_call *stated;
    rms_shape x;
    const explain_problem *original;
    call_summary *summary;
} axis_search;

/* Dimensions of size 1 make no difference to the rows, so they are left out. */
static axis_set effective_axes(rms_shape x, row_axes axes) {
    axis_set set = 0;
    for (int32_t axis = axes.first; axis < axes.first + axes.count; axis++)
        if (x.dims[axis] > 1) set |= 1U << axis;
    return set;
}

static bool is_channel_axis(rms_shape x, row_axes axes) { return axes.first + axes.count < x.rank; }

/* The first result that has rows and depends on rstd, or RMS_NO_ROLE. */
static rms_role result_with_rows(const norm_call *call) {
    EACH_OUTPUT (role) {
        if (call->tensors[role] && role != RMS_SUM && !is_reduced(role)) return role;
    }
    return RMS_NO_ROLE;
}

/* Groups could cut the other rows into the stated ones again, which would explain nothing. */
static bool explains_results(const explain_problem *problem, const call_summary *other) {
    if (other->explanation.passed) return true;
    if (other->causes.count == 0) return false;
    return other->causes.theories[0].options.groups == problem->stated.options.groups;
}

static void adopt_summary(const axis_search *search, row_axes axes, const call_summary *other) {
    call_summary *summary = search->summary;
    rms_explanation *explanation = &summary->explanation;
    const rms_explanation *rest = &other->explanation;
    const text_buffer cause = TEXT_BUFFER(explanation->cause);
    *explanation->cause = '\0';
    explanation->code_count = 0;
    if (is_channel_axis(search->x, axes)) {
        append_text(cause, "channel_axis is %d: x is normalized over that dimension", axes.first);
        add_outcome(explanation, OUTCOME_CHANNEL_AXIS);
    } else {
        append_text(cause, "axis is %d: x is normalized over the dimensions from that one on",
                    -axes.count);
        add_outcome(explanation, OUTCOME_AXIS);
    }
    if (axes.keeps_weight_axes) append_text(cause, ", but the weight lies along the stated rows");
    if (!rest->passed) append_text(cause, "; with that, %s", rest->cause);
    for (int i = 0; i < rest->code_count; i++) add_code(explanation, rest->codes[i]);
    memcpy(explanation->advice, rest->advice, sizeof explanation->advice);

    explanation->reproduced = (rest->passed || rest->reproduced) && !axes.keeps_weight_axes;
    if (explanation->reproduced) summary->call = other->call;
    summary->names_cause = true;
}

/* Repeats a weight or a bias of one row until it has x's shape, which suits any axes. */
static rms_status expand_to_x(const axis_search *search, const rms_tensor *row, rms_tensor **view) {
    const call_shape *shape = &search->original->shape;
    int64_t strides[RMS_MAX_RANK] = {0}, stride = 1;
    for (int32_t i = shape->normalized_rank - 1; i >= 0; i--) {
        strides[shape->first_row_axis + i] = stride;
        stride *= search->x.dims[shape->first_row_axis + i];
    }
    SCOPED(rms_tensor) *packed = NULL;
    TRY(rms_tensor_to(row, NULL, RMS_DTYPE_NONE, &packed));
    return rms_tensor_view(packed, search->x, strides, 0, view);
}

static rms_status expand_weight_and_bias(const axis_search *search, norm_call *call,
                                         role_tensors *expanded) {
    EACH_ROLE (role) {
        if (is_reduced(role)) call->tensors[role] = NULL;
        const bool is_one_row =
            is_broadcast(role) && search->original->reader->layouts[role].rows == 1;
        if (!call->tensors[role] || !is_one_row) continue;
        TRY(expand_to_x(search, call->tensors[role], &expanded->of[role]));
        call->tensors[role] = expanded->of[role];
    }
    return RMS_OK;
}

static rms_status judge_with_axes(const axis_search *search, row_axes axes,
                                  explain_problem *problem) {
    norm_call call = *search->stated;
    SCOPED(role_tensors) expanded = {0};
    if (axes.keeps_weight_axes) TRY(expand_weight_and_bias(search, &call, &expanded));
    const bool has_channel_axis = is_channel_axis(search->x, axes);
    call.options.channel_axis = has_channel_axis ? axes.first - search->x.rank : 0;
    call.options.normalized_rank = has_channel_axis ? 0 : axes.count;
    const rms_status status = open_problem_like(problem, &call, search->original);
    if (status == RMS_ERROR_ARGUMENT) return RMS_OK; /* The weight does not suit such rows, say. */
    TRY(status);

    bool is_promising;
    problem->result = result_with_rows(&call);
    TRY(some_theory_fits_a_row(problem, &is_promising));
    if (!is_promising) return RMS_OK;
    call_summary other;
    TRY(judge_results(problem, NULL, &other));
    if (explains_results(problem, &other)) adopt_summary(search, axes, &other);
    return RMS_OK;
}

static rms_status try_axes(const axis_search *search, row_axes axes) {
    const call_shape *stated = &search->original->shape;
    const row_axes stated_axes = {.first = stated->first_row_axis,
                                  .count = stated->normalized_rank};
    if (search->summary->names_cause || search->x.dims[axes.first] == 1 ||
        effective_axes(search->x, axes) == effective_axes(search->x, stated_axes))
        return RMS_OK;
    explain_problem problem = {0};
    const rms_status status = judge_with_axes(search, axes, &problem);
    close_problem(&problem);
    return status;
}

rms_status try_other_axes(const norm_call *stated, const explain_problem *problem,
                          call_summary *summary) {
    const rms_role result = result_with_rows(stated);
    if (result == RMS_NO_ROLE || summary->explanation.wrong[result] == 0) return RMS_OK;
    const axis_search search = {stated, rms_tensor_shape(stated->tensors[RMS_X]), problem, summary};
    const int32_t rank = search.x.rank;
    for (int32_t axis = 0; axis < rank; axis++)
        TRY(try_axes(&search, (row_axes){.first = axis, .count = 1}));
    for (int32_t count = 2; count <= rank; count++)
        TRY(try_axes(&search, (row_axes){.first = rank - count, .count = count}));
    for (int32_t axis = 0; axis < rank && stated->tensors[RMS_WEIGHT]; axis++)
        TRY(try_axes(&search, (row_axes){.first = axis, .count = 1, .keeps_weight_axes = true}));
    return RMS_OK;
}
