#include "check/cases/spec.h"

case_spec empty_case(rms_direction direction, int64_t rows, int64_t width) {
    case_spec spec = {.direction = direction,
                      .outer = {1, 1, rows},
                      .width = width,
                      .options.eps = RMS_DEFAULT_EPS};
    EACH_ROLE (role) spec.operands[role].broadcast_axes = is_broadcast(role) ? ALL_OUTER_AXES : 0;
    return spec;
}

case_spec simple_case(rms_direction direction, rms_dtype dtype, int64_t rows, int64_t width) {
    case_spec spec = empty_case(direction, rows, width);
    spec.operands[RMS_X].dtype = spec.operands[RMS_WEIGHT].dtype = dtype;
    if (direction == RMS_FORWARD) return with_dtype(spec, RMS_Y, dtype);
    spec.operands[RMS_DY].dtype = spec.operands[RMS_DX].dtype = dtype;
    return with_dtype(spec, RMS_DWEIGHT, dtype == RMS_F64 ? RMS_F64 : RMS_F32);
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

case_spec with_groups(case_spec spec, int64_t groups) {
    spec.options.groups = groups;
    return spec;
}

case_spec with_eps(case_spec spec, double eps) {
    spec.options.eps = eps;
    return spec;
}

case_spec without_affine(case_spec spec) {
    return without_operand(without_operand(spec, RMS_WEIGHT), RMS_DWEIGHT);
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

case_spec piece_of_case(case_spec whole, int64_t first_row, int64_t rows) {
    case_spec piece = whole;
    piece.outer[0] = piece.outer[1] = 1;
    piece.outer[2] = rows;
    piece.first_row = first_row;
    piece.rows_of_whole = row_count(&whole);
    return piece;
}

operand_shape shape_of(const case_spec *spec, rms_role role) {
    const axis_set broadcast_axes = spec->operands[role].broadcast_axes;
    operand_shape shape = {.is_flat = broadcast_axes == ALL_OUTER_AXES, .rows = 1};
    for (int axis = 0; axis < OUTER_AXES; axis++) {
        shape.outer[axis] = has_axis(broadcast_axes, axis) ? 1 : spec->outer[axis];
        shape.rows *= shape.outer[axis];
    }
    shape.elements = shape.rows * spec->width;
    /* A piece's rows lie along the last outer axis. */
    shape.first_row = has_axis(broadcast_axes, OUTER_AXES - 1) ? 0 : spec->first_row;
    return shape;
}

int64_t matching_row(const case_spec *spec, rms_role role, int64_t row_of_x) {
    int64_t row = 0, rows_per_step = 1;
    for (int axis = OUTER_AXES - 1; axis >= 0; axis--) {
        const int64_t index = row_of_x % spec->outer[axis];
        row_of_x /= spec->outer[axis];
        if (has_axis(spec->operands[role].broadcast_axes, axis)) continue;
        row += index * rows_per_step;
        rows_per_step *= spec->outer[axis];
    }
    return row;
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
    EACH_CASE_OPERAND (role, spec) features |= rms_roles[role].feature;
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
    const uint64_t served_by_the_core = RMS_FEATURE_GROUPS;
    return (features_needed(spec) & ~(declared | served_by_the_core)) == 0;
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

norm_call call_of_case(const case_spec *spec) {
    norm_call call = {.direction = spec->direction, .options = spec->options};
    call.options.normalized_rank = 1;
    EACH_ROLE (role) call.dtypes[role] = dtype_of(spec, role);
    return call;
}
