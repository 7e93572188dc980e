#include "check/cases/spec.h"

case_spec empty_case(rms_direction direction, int64_t rows, int64_t width) {
    case_spec spec = {.direction = direction,
                      .outer = {1, 1, rows},
                      .width = width,
                      .options.eps = RMS_DEFAULT_EPS};
    EACH_ROLE (role) spec.operands[role].broadcast_axes = is_broadcast(role) ? ALL_OUTER_AXES : 0;
    return spec;
}

static rms_dtype dtype_of_sums(rms_dtype of_x) { return of_x == RMS_F64 ? RMS_F64 : RMS_F32; }

case_spec simple_case(rms_direction direction, rms_dtype dtype, int64_t rows, int64_t width) {
    case_spec spec = empty_case(direction, rows, width);
    spec.operands[RMS_X].dtype = spec.operands[RMS_WEIGHT].dtype = dtype;
    if (direction == RMS_FORWARD) return with_dtype(spec, RMS_Y, dtype);
    spec.operands[RMS_DY].dtype = spec.operands[RMS_DX].dtype = dtype;
    return with_dtype(spec, RMS_DWEIGHT, dtype_of_sums(dtype));
}

case_spec with_residual(case_spec spec) {
    if (spec.direction == RMS_BACKWARD) return with_dtype(spec, RMS_DSUM, dtype_of(&spec, RMS_DX));
    spec.operands[RMS_RESIDUAL].dtype = spec.operands[RMS_SUM].dtype = dtype_of(&spec, RMS_Y);
    return spec;
}

case_spec with_gate(case_spec spec, rms_gate_order order, rms_activation activation) {
    spec.operands[RMS_GATE].dtype = dtype_of(&spec, RMS_X);
    spec.operands[RMS_DGATE].dtype = dtype_of(&spec, RMS_DX);
    spec.options.gate_order = order;
    spec.options.gate_activation = activation;
    return spec;
}

case_spec with_bias(case_spec spec) {
    const rms_dtype dtype = dtype_of(&spec, RMS_X);
    if (spec.direction == RMS_BACKWARD) spec.operands[RMS_DBIAS].dtype = dtype_of_sums(dtype);
    return with_dtype(spec, RMS_BIAS, dtype);
}

case_spec with_exact_sum(case_spec spec) {
    spec.options.exact_sum = spec.direction == RMS_FORWARD;
    return with_residual(spec);
}

case_spec with_groups(case_spec spec, int64_t groups) {
    spec.options.groups = groups;
    return spec;
}

case_spec with_eps(case_spec spec, double eps) {
    spec.options.eps = eps;
    return spec;
}

case_spec with_statistic(case_spec spec, rms_statistic statistic, double eps) {
    spec.options.statistic = statistic;
    return with_eps(spec, eps);
}

case_spec with_factor(case_spec spec, double factor) {
    spec.options.factor = factor;
    return spec;
}

case_spec with_silu(case_spec spec) {
    spec.options.activation = RMS_ACTIVATION_SILU;
    return spec;
}

case_spec with_early_rounding(case_spec spec) {
    const rms_dtype dtype = dtype_of(&spec, RMS_X);
    if (spec.direction == RMS_FORWARD && rms_dtype_size(dtype) == 2)
        spec.options.early_rounding = dtype;
    return spec;
}

case_spec without_affine(case_spec spec) {
    return without_operand(without_operand(spec, RMS_WEIGHT), RMS_DWEIGHT);
}

case_spec with_modulation(case_spec spec, rms_role role, axis_set axes) {
    EACH_ROLE (each) {
        if (each == role || rms_roles[each].like == role)
            spec.operands[each].broadcast_axes = ALL_OUTER_AXES & ~axes;
    }
    return spec;
}

case_spec with_layout_of_rows(case_spec spec, case_layout layout) {
    EACH_ROLE (role) {
        if (!is_broadcast(role)) spec.operands[role].layout = layout;
    }
    return spec;
}

case_spec plain_case(case_spec spec) {
    EACH_ROLE (role) {
        spec.operands[role].layout = LAYOUT_PACKED;
        spec.operands[role].overwrites = RMS_NO_ROLE;
    }
    spec.has_own_scratch = false;
    spec.mode = MODE_DEFAULT;
    return spec;
}

case_spec piece_of_case(case_spec whole, int64_t first_row, int64_t most_rows) {
    case_spec piece = whole;
    piece.first_row = first_row;
    memcpy(piece.outer_of_whole, whole.outer, sizeof whole.outer);
    for (int axis = OUTER_AXES - 1; axis >= 0; axis--) {
        const int64_t left = whole.outer[axis] - first_row % whole.outer[axis];
        piece.outer[axis] = left < most_rows ? left : most_rows;
        first_row /= whole.outer[axis];
        most_rows = piece.outer[axis] == whole.outer[axis] ? most_rows / whole.outer[axis] : 1;
    }
    return piece;
}

bool has_modulation(const case_spec *spec) {
    EACH_CASE_OPERAND (role, spec) {
        if (is_modulated(spec, role)) return true;
    }
    return false;
}

/* The number of indices along some of the outer axes. */
static int64_t count_along(const int64_t *outer, axis_set axes) {
    int64_t count = 1;
    for (int axis = 0; axis < OUTER_AXES; axis++) {
        if (has_axis(axes, axis)) count *= outer[axis];
    }
    return count;
}

/* Which of those indices a row has, in row-major order. */
static int64_t index_along(const int64_t *outer, axis_set axes, int64_t row) {
    if (axes == 0 || row == 0) return 0;
    if (axes == ALL_OUTER_AXES) return row;
    int64_t index = 0, step = 1;
    for (int axis = OUTER_AXES - 1; axis >= 0; row /= outer[axis--]) {
        if (!has_axis(axes, axis)) continue;
        index += row % outer[axis] * step;
        step *= outer[axis];
    }
    return index;
}

static axis_set own_axes(const case_spec *spec, rms_role role) {
    return ALL_OUTER_AXES & ~spec->operands[role].broadcast_axes;
}

operand_shape shape_of(const case_spec *spec, rms_role role) {
    const axis_set axes = own_axes(spec, role);
    operand_shape shape = {.is_flat = axes == 0,
                           .rows = count_along(spec->outer, axes),
                           .first_row = index_along(whole_outer(spec), axes, spec->first_row),
                           .rows_of_whole = count_along(whole_outer(spec), axes)};
    for (int axis = 0; axis < OUTER_AXES; axis++)
        shape.outer[axis] = has_axis(axes, axis) ? spec->outer[axis] : 1;
    shape.elements = shape.rows * spec->width;
    return shape;
}

int64_t matching_row(const case_spec *spec, rms_role role, int64_t row_of_x) {
    return index_along(spec->outer, own_axes(spec, role), row_of_x);
}

int64_t rows_in_each_sum(const case_spec *spec, rms_role role) {
    return count_along(whole_outer(spec), spec->operands[role].broadcast_axes);
}

int64_t rows_summed_before(const case_spec *spec, rms_role role, int64_t row_of_x) {
    return index_along(whole_outer(spec), spec->operands[role].broadcast_axes,
                       spec->first_row + row_of_x);
}

/* The core converts a reduced output from f32, so that dtype counts only if it is f64. */
static uint64_t dtype_features(const case_spec *spec) {
    uint64_t features = 0;
    EACH_CASE_OPERAND (role, spec) {
        const rms_dtype dtype = dtype_of(spec, role);
        if (!is_reduced(role) || dtype == RMS_F64) features |= rms_dtype_feature(dtype);
    }
    return features;
}

uint64_t features_needed(const case_spec *spec) {
    uint64_t features = dtype_features(spec);
    if (__builtin_popcountll(features) > 1) features |= RMS_FEATURE_MIXED_DTYPES;
    if (has_modulation(spec)) features |= RMS_FEATURE_MODULATION;
    EACH_CASE_OPERAND (role, spec) {
        features |= rms_roles[role].feature;
        if (is_channels_first(spec->operands[role].layout)) features |= RMS_FEATURE_CHANNELS_FIRST;
    }
    EACH_OPTION (option) {
        if (option_value(&spec->options, option) != 0) features |= rms_options[option].feature;
    }
    return features;
}

uint32_t promises_needed(const case_spec *spec) {
    uint32_t promises = 0;
    if (spec->values == VALUES_EXTREME_X || spec->values == VALUES_EXTREME_DY ||
        spec->values == VALUES_NON_FINITE)
        promises |= RMS_PROMISE_FULL_RANGE;
    if (spec->mode != MODE_DEFAULT) promises |= RMS_PROMISE_SAME_BITS;
    return promises;
}

bool features_suffice(uint64_t declared, const case_spec *spec) {
    const uint64_t served_by_the_core = RMS_FEATURE_GROUPS | RMS_FEATURE_CHANNELS_FIRST |
                                        RMS_FEATURE_MODULATION | RMS_FEATURE_EXACT_SUM;
    /* To serve an exact sum, the core asks the device for the sum as it was added. */
    const bool needs_wider_sum = spec->options.exact_sum && !(declared & RMS_FEATURE_EXACT_SUM);
    const case_spec served =
        needs_wider_sum ? with_dtype(*spec, RMS_SUM, dtype_of_addition(spec)) : *spec;
    const uint64_t needed = features_needed(spec) | features_needed(&served);
    return (needed & ~(declared | served_by_the_core)) == 0;
}

uint64_t features_shown(const case_spec *spec) {
    const uint64_t apart_from_dtypes = features_needed(spec) & ~dtype_features(spec);
    return apart_from_dtypes | rms_dtype_feature(dtype_of(spec, RMS_X));
}

bool has_f64(const case_spec *spec) { return dtype_features(spec) & RMS_FEATURE_F64; }

bool has_only_f64(const case_spec *spec) {
    EACH_CASE_OPERAND (role, spec) {
        if (dtype_of(spec, role) != RMS_F64) return false;
    }
    return true;
}

rms_dtype dtype_of_addition(const case_spec *spec) {
    const bool is_f64 = dtype_of(spec, RMS_X) == RMS_F64 || dtype_of(spec, RMS_SUM) == RMS_F64 ||
                        dtype_of(spec, RMS_RESIDUAL) == RMS_F64;
    return is_f64 ? RMS_F64 : RMS_F32;
}

norm_call call_of_case(const case_spec *spec) {
    norm_call call = {.direction = spec->direction, .options = spec->options};
    call.options.normalized_rank = 1;
    EACH_ROLE (role) call.dtypes[role] = dtype_of(spec, role);
    return call;
}
