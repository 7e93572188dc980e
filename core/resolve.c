/* The defaults of a call, and the conventions of models. Every front end gets them from here. */
#include "resolve.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

rms_status check_eps_and_offset(double eps, double weight_offset) {
    if (!(eps >= 0 && eps <= DBL_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "eps is %g, but must be finite and not negative", eps);
    if (!(fabs(weight_offset) <= FLT_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "weight_offset is %g, but must be finite in f32",
                    weight_offset);
    return RMS_OK;
}

rms_status check_args_known(const rms_args *args) {
    rms_args current;
    READ_STRUCT(rms_args, scratch_size, args, current);
    bool unknown = (unsigned)args->direction > RMS_BACKWARD;
    for (int r = RMS_ROLES; r < RMS_MAX_ROLES; r++) unknown |= args->tensors[r] != NULL;
    for (int o = RMS_OPTIONS; o < RMS_MAX_OPTIONS; o++) unknown |= args->options[o] != 0;
    return unknown ? refuse_newer("rms_args") : RMS_OK;
}

rms_status check_groups(double groups, int64_t width) {
    if (groups == 0) return RMS_OK;
    if (!(groups >= 1) || groups != floor(groups))
        return FAIL(RMS_ERROR_ARGUMENT, "groups is %g, but must be a positive integer", groups);
    if (groups <= (double)width && width % (int64_t)groups == 0) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "a width of %" PRId64 " cannot be cut into %.0f equal groups",
                width, groups);
}

int rms_choice_named(int option, const char *name) {
    if (option < 0 || option >= RMS_OPTIONS || !name) return -1;
    for (int i = 0; rms_options[option].choices[i]; i++)
        if (strcasecmp(name, rms_options[option].choices[i]) == 0) return i;
    return -1;
}

static rms_status check_choice(const rms_option_info *option, double value) {
    for (int i = 0; option->choices[i]; i++)
        if (value == i) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "%s %g is unknown", option->field.name, value);
}

static rms_status check_options(const rms_args *args) {
    TRY(check_eps_and_offset(args->options[RMS_EPS], args->options[RMS_WEIGHT_OFFSET]));
    UNROLLED for (int o = 0; o < RMS_OPTIONS; o++) {
        const rms_option_info *option = &rms_options[o];
        const double value = args->options[o];
        if (value == 0) continue;
        if (option->type == RMS_AS_DTYPE)
            TRY(check_dtype(value > 0 && value < INT32_MAX ? (rms_dtype)value : RMS_DTYPE_NONE));
        if (option->type == RMS_AS_CHOICE) TRY(check_choice(option, value));
        if (option->needs && !args->tensors[option->needs])
            return FAIL(RMS_ERROR_ARGUMENT, "%s is set, but there is no %s", option->field.name,
                        rms_roles[option->needs].field.name);
    }
    return RMS_OK;
}

static rms_status split_rows(const rms_args *args, row_split *split) {
    const rms_shape *x = &args->tensors[RMS_X]->layout.shape;
    const rms_tensor *weight = args->tensors[RMS_WEIGHT];
    double axis = args->options[RMS_AXIS];
    if (isnan(axis)) {
        axis = weight && weight->layout.shape.rank > 1 ? -weight->layout.shape.rank : -1;
        if (weight && -axis > x->rank && x->rank > 0)
            return FAIL(RMS_ERROR_ARGUMENT, "weight has shape %s, with more dimensions than x %s",
                        SHAPE_TEXT(weight->layout.shape), SHAPE_TEXT(*x));
    }
    if (axis < -x->rank || axis >= x->rank)
        return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has no axis %.0f to normalize from",
                    SHAPE_TEXT(*x), axis);
    const int32_t first = (int32_t)axis + (axis <= -1 ? x->rank : 0);
    *split = (row_split){x->rank - first, 1, 1};
    for (int32_t i = 0; i < first; i++) split->rows *= x->dims[i];
    for (int32_t i = first; i < x->rank; i++) split->width *= x->dims[i];
    if (split->width > 0) return check_groups(args->options[RMS_GROUPS], split->width);
    return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has rows of zero width", SHAPE_TEXT(*x));
}

static inline bool fits(rms_extent extent, const rms_shape *shape, const rms_shape *x,
                        const row_split *split) {
    const int32_t rank = split->normalized_rank;
    switch (extent) {
    case RMS_PER_ELEMENT: return shape_equal(shape, x);
    case RMS_PER_COLUMN:
        return (shape->rank == 1 && shape->dims[0] == split->width) ||
               (shape->rank == rank && dims_equal(shape->dims, x->dims + x->rank - rank, rank));
    }
    return false;
}

static rms_status refuse_shape(const rms_role_info *role, const rms_shape *shape,
                               const rms_shape *x, const row_split *split) {
    if (role->extent == RMS_PER_ELEMENT)
        return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", role->field.name,
                    SHAPE_TEXT(*shape), SHAPE_TEXT(*x));
    rms_shape row = {.rank = split->normalized_rank};
    memcpy(row.dims, x->dims + x->rank - row.rank, (size_t)row.rank * sizeof *row.dims);
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the rows of x %s have %s",
                role->field.name, SHAPE_TEXT(*shape), SHAPE_TEXT(*x), SHAPE_TEXT(row));
}

rms_status resolve_shapes(const rms_args *args, row_split *split) {
    const rms_tensor *x = args->tensors[RMS_X];
    if (!x) return FAIL(RMS_ERROR_ARGUMENT, "x is NULL");
    TRY(check_options(args));
    TRY(split_rows(args, split));
    UNROLLED for (rms_role r = RMS_X + 1; r < RMS_ROLES; r++) {
        const rms_tensor *each = args->tensors[r];
        if (each && !fits(rms_roles[r].extent, &each->layout.shape, &x->layout.shape, split))
            return refuse_shape(&rms_roles[r], &each->layout.shape, &x->layout.shape, split);
    }
    return RMS_OK;
}

/* f16 and bf16 each hold values that the other lacks, so they meet in f32. */
static rms_dtype wider(rms_dtype a, rms_dtype b) {
    return a == b ? a : a == RMS_F64 || b == RMS_F64 ? RMS_F64 : RMS_F32;
}

static rms_dtype default_dtype(rms_role output, const rms_dtype *dtypes) {
    const rms_dtype x = dtypes[RMS_X], like = dtypes[rms_roles[output].like];
    if (like && output == RMS_SUM) return wider(x, like);
    if (like && output == RMS_DWEIGHT) return gradient_dtype(wider(wider(x, like), dtypes[RMS_DX]));
    return like;
}

rms_status rms_resolve(rms_args *args) {
    TRY(check_args_known(args));
    row_split split;
    TRY(resolve_shapes(args, &split));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (args->dtypes[r]) TRY(check_dtype(args->dtypes[r]));

    args->options[RMS_AXIS] = -split.normalized_rank;
    for (int o = 0; o < RMS_OPTIONS; o++) args->options[o] = effective_option(args, o);
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_dtype usual =
            rms_roles[r].is_output ? default_dtype(r, args->dtypes) : RMS_DTYPE_NONE;
        if (!usual || !args->dtypes[r]) args->dtypes[r] = usual;
        if (args->tensors[r]) args->dtypes[r] = args->tensors[r]->layout.dtype;
    }
    return RMS_OK;
}

const rms_convention *rms_convention_named(const char *name) {
    static const struct {
        const char *name;
        rms_convention convention;
    } known[] = {
        {"plain", {.eps = RMS_DEFAULT_EPS}},
        {"llama",
         {.eps = RMS_DEFAULT_EPS, .rounding = RMS_ROUND_TO_INPUT, .output = RMS_OUTPUT_WIDER}},
        {"gemma", {.eps = RMS_DEFAULT_EPS, .weight_offset = 1}},
        {"t5",
         {.eps = RMS_DEFAULT_EPS, .rounding = RMS_ROUND_TO_WEIGHT, .output = RMS_OUTPUT_WEIGHT}},
        {"mamba2",
         {.eps = RMS_DEFAULT_EPS,
          .rounding = RMS_ROUND_TO_INPUT,
          .output = RMS_OUTPUT_WIDER,
          .gate_order = RMS_GATE_BEFORE}},
        {"qwen3-next", {.eps = RMS_DEFAULT_EPS, .rounding = RMS_ROUND_TO_INPUT}},
    };
    for (size_t i = 0; name && i < sizeof known / sizeof *known; i++)
        if (strcmp(name, known[i].name) == 0) return &known[i].convention;
    return NULL;
}

rms_dtype rms_convention_early_rounding(const rms_convention *convention, rms_dtype x,
                                        rms_dtype weight) {
    const rms_dtype target = convention->rounding == RMS_ROUND_TO_WEIGHT && weight ? weight : x;
    const bool rounds = convention->rounding != RMS_ROUND_ONCE && rms_dtype_size(target) == 2;
    return rounds ? target : RMS_DTYPE_NONE;
}

rms_dtype rms_convention_output_dtype(const rms_convention *convention, rms_dtype x,
                                      rms_dtype weight) {
    if (!weight || convention->output == RMS_OUTPUT_INPUT) return x;
    const bool narrows = convention->output == RMS_OUTPUT_WEIGHT && rms_dtype_size(weight) == 2;
    return narrows ? weight : wider(x, weight);
}

rms_status read_convention(size_t size, const rms_convention *given, rms_convention *convention) {
    if (!given) return FAIL(RMS_ERROR_ARGUMENT, "convention is NULL");
    TRY(rms_struct_read("rms_convention", RMS_END_OF(rms_convention, output), given, size,
                        convention, sizeof *convention));
    if ((unsigned)convention->rounding > RMS_ROUND_TO_WEIGHT ||
        (unsigned)convention->output > RMS_OUTPUT_WEIGHT)
        return FAIL(RMS_ERROR_ARGUMENT, "rounding %d or output rule %d is unknown",
                    (int)convention->rounding, (int)convention->output);
    if ((unsigned)convention->gating > RMS_GATE_REQUIRED || convention->reserved)
        return refuse_newer("rms_convention");
    TRY(check_choice(&rms_options[RMS_GATE_ORDER], convention->gate_order));
    TRY(check_choice(&rms_options[RMS_GATE_ACTIVATION], convention->gate_activation));
    return check_eps_and_offset(convention->eps, convention->weight_offset);
}

rms_status follow_convention(rms_args *args, const rms_convention *rules) {
    if (rules->gating == RMS_GATE_REQUIRED && !args->tensors[RMS_GATE])
        return FAIL(RMS_ERROR_ARGUMENT, "this norm needs a gate, and the call has none");
    const rms_tensor *weight = args->tensors[RMS_WEIGHT];
    const rms_dtype x = args->tensors[RMS_X]->layout.dtype;
    const rms_dtype of_weight = weight ? weight->layout.dtype : RMS_DTYPE_NONE;
    args->options[RMS_EPS] = rules->eps;
    args->options[RMS_WEIGHT_OFFSET] = rules->weight_offset;
    args->options[RMS_EARLY_ROUNDING] = rms_convention_early_rounding(rules, x, of_weight);
    args->options[RMS_GATE_ORDER] = args->tensors[RMS_GATE] ? rules->gate_order : 0;
    args->options[RMS_GATE_ACTIVATION] = args->tensors[RMS_GATE] ? rules->gate_activation : 0;
    args->options[RMS_GROUPS] = (double)rules->groups;
    args->dtypes[RMS_Y] = rms_convention_output_dtype(rules, x, of_weight);
    return RMS_OK;
}

rms_status rms_args_follow_sized(size_t size, rms_args *args, const rms_convention *convention) {
    TRY(check_args_known(args));
    const rms_tensor *x = args->tensors[RMS_X];
    NOT_NULL(x);
    rms_convention rules;
    TRY(read_convention(size, convention, &rules));
    return follow_convention(args, &rules);
}
