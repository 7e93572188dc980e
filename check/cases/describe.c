#include "check/cases/describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "check/cases/phrases.h"

static const char *const layout_names[] = {
    [LAYOUT_PACKED] = "",
    [LAYOUT_MISALIGNED] = "misaligned",
    [LAYOUT_ODD_GAPS] = "odd gaps between rows",
    [LAYOUT_ALIGNED_GAPS] = "aligned gaps between rows",
    [LAYOUT_REVERSED_ROWS] = "negative row stride",
    [LAYOUT_SWAPPED_AXES] = "swapped axes",
    [LAYOUT_HEADS_IN_QKV] = "heads inside QKV",
    [LAYOUT_INNER_STRIDE] = "inner stride 2",
    [LAYOUT_CHANNELS_FIRST] = "channels first, gaps between channels",
    [LAYOUT_IMAGE] = "channels first",
    [LAYOUT_END_OF_MEMORY] = "at the end of its memory",
    [LAYOUT_FAR_ROWS] = "rows 2^31 elements apart",
    [LAYOUT_REPEATED_ROW] = "row stride 0",
    [LAYOUT_REPEATED_ELEMENT] = "all strides 0",
};

static const char *const values_names[] = {
    [VALUES_RANDOM] = "",
    [VALUES_ZEROS_AND_OUTLIERS] = "zeros and outliers",
    [VALUES_EXTREME_X] = "extreme x",
    [VALUES_EXTREME_DY] = "extreme dy",
    [VALUES_NON_FINITE] = "NaN and infinity",
    [VALUES_SUBNORMAL] = "subnormals",
    [VALUES_POSITIVE] = "positive values",
};

static const char *const mode_names[] = {
    [MODE_DEFAULT] = "",
    [MODE_UPWARD] = "rounding upward",
    [MODE_DOWNWARD] = "rounding downward",
    [MODE_TOWARD_ZERO] = "rounding toward zero",
    [MODE_FLUSH_TO_ZERO] = "flushing to zero",
};

/* A choice such as the gate's order is named even at its default, wherever it has an effect. */
static bool is_worth_naming(const case_spec *spec, int option) {
    const rms_option_info *info = &rms_options[option];
    if (info->type == RMS_AS_CHOICE && has_operand(spec, info->needs)) return true;
    const double by_default = option == RMS_EPS ? RMS_DEFAULT_EPS : 0;
    return option_value(&spec->options, option) != by_default;
}

static void describe_option(const case_spec *spec, int option, char text[RMS_CASE_TEXT]) {
    const char *name = option_name(option);
    const double value = option_value(&spec->options, option);
    switch (rms_options[option].type) {
    case RMS_AS_BOOL: add_phrase(text, RMS_CASE_TEXT, "%s", name); break;
    case RMS_AS_CHOICE:
        add_phrase(text, RMS_CASE_TEXT, "%s %s", name, rms_options[option].choices[(int)value]);
        break;
    case RMS_AS_DTYPE:
        add_phrase(text, RMS_CASE_TEXT, "%s %s", name, rms_dtype_name((rms_dtype)value));
        break;
    case RMS_AS_NUMBER:
    case RMS_AS_FACTOR:
    case RMS_AS_AXIS:
    case RMS_AS_ONE_AXIS:
    case RMS_AS_COUNT: add_phrase(text, RMS_CASE_TEXT, "%s %g", name, value); break;
    }
}

/* No case mixes two layouts other than the packed one. */
static void describe_layouts(const case_spec *spec, char text[RMS_CASE_TEXT]) {
    rms_role last_unpacked = RMS_NO_ROLE;
    int unpacked_count = 0;
    EACH_CASE_OPERAND (role, spec) {
        const case_operand *operand = &spec->operands[role];
        if (operand->overwrites) {
            add_phrase(text, RMS_CASE_TEXT, "%s over %s", role_name(role),
                       role_name(operand->overwrites));
        }
        if (operand->layout == LAYOUT_PACKED) continue;
        last_unpacked = role;
        unpacked_count++;
    }
    if (unpacked_count == 0) return;
    add_phrase(text, RMS_CASE_TEXT, "%s", layout_names[spec->operands[last_unpacked].layout]);
    if (unpacked_count == 1)
        add_phrase(text, RMS_CASE_TEXT, "only in %s", role_name(last_unpacked));
}

/* Writes a phrase such as "weight rows 2x1x1". */
static void describe_axes(const case_spec *spec, rms_role role, char text[RMS_CASE_TEXT]) {
    int64_t sizes[OUTER_AXES];
    for (int axis = 0; axis < OUTER_AXES; axis++) {
        const bool is_repeated = has_axis(spec->operands[role].broadcast_axes, axis);
        sizes[axis] = is_repeated ? 1 : whole_outer(spec)[axis];
    }
    add_phrase(text, RMS_CASE_TEXT, "%s%srows %" PRId64 "x%" PRId64 "x%" PRId64,
               role == RMS_X ? "" : role_name(role), role == RMS_X ? "" : " ", sizes[0], sizes[1],
               sizes[2]);
}

/* The separate axes of the rows matter only to a modulated operand. */
static void describe_sizes(const case_spec *spec, char text[RMS_CASE_TEXT]) {
    if (has_modulation(spec)) {
        describe_axes(spec, RMS_X, text);
    } else {
        add_phrase(text, RMS_CASE_TEXT, "rows %" PRId64, shape_of(spec, RMS_X).rows_of_whole);
    }
    add_phrase(text, RMS_CASE_TEXT, "width %" PRId64, spec->width);
    EACH_CASE_OPERAND (role, spec) {
        if (is_modulated(spec, role) && !is_reduced(role)) describe_axes(spec, role, text);
    }
}

void describe_case(const case_spec *spec, char text[RMS_CASE_TEXT]) {
    (void)snprintf(text, RMS_CASE_TEXT, "%s", direction_name(spec->direction));
    describe_sizes(spec, text);
    EACH_CASE_OPERAND (role, spec) {
        add_phrase(text, RMS_CASE_TEXT, "%s %s", role_name(role),
                   rms_dtype_name(dtype_of(spec, role)));
    }
    if (!has_operand(spec, RMS_WEIGHT)) add_phrase(text, RMS_CASE_TEXT, "without affine");
    EACH_OPTION (option) {
        if (is_worth_naming(spec, option)) describe_option(spec, option, text);
    }
    describe_layouts(spec, text);
    add_phrase(text, RMS_CASE_TEXT, "%s", values_names[spec->values]);
    add_phrase(text, RMS_CASE_TEXT, "%s", mode_names[spec->mode]);
}
