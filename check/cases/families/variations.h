/* What the families of cases share: tables to loop over, and ways to vary a case. */
#ifndef CHECK_CASES_FAMILIES_VARIATIONS_H
#define CHECK_CASES_FAMILIES_VARIATIONS_H

#include "check/cases/case_list.h"
#include "check/cases/inputs.h"
#include "check/length.h"

static const rms_dtype all_dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
static const rms_dtype dtypes_below_f64[] = {RMS_F32, RMS_BF16, RMS_F16};
static const rms_dtype dtypes_of_16_bits[] = {RMS_BF16, RMS_F16};

static const case_values special_values[] = {VALUES_ZEROS_AND_OUTLIERS, VALUES_EXTREME_X,
                                             VALUES_EXTREME_DY, VALUES_NON_FINITE};

static const fp_mode other_modes[] = {MODE_UPWARD, MODE_DOWNWARD, MODE_TOWARD_ZERO,
                                      MODE_FLUSH_TO_ZERO};

/* LAYOUT_FAR_ROWS maps gigabytes of addresses, so it gets only a few cases of its own. */
static const case_layout strided_layouts[] = {
    LAYOUT_MISALIGNED,   LAYOUT_ODD_GAPS,        LAYOUT_ALIGNED_GAPS, LAYOUT_REVERSED_ROWS,
    LAYOUT_SWAPPED_AXES, LAYOUT_HEADS_IN_QKV,    LAYOUT_INNER_STRIDE, LAYOUT_END_OF_MEMORY,
    LAYOUT_REPEATED_ROW, LAYOUT_REPEATED_ELEMENT};

/* Special rows alternate with ordinary ones, so this many hold every kind. */
enum { ROWS_FOR_EVERY_KIND = 2 * EXTREME_ROW_KINDS };

static inline bool is_forward(const case_spec *spec) { return spec->direction == RMS_FORWARD; }

/* `rows` is the size of the last outer axis. The other two keep theirs, which is usually 1. */
static inline case_spec sized(case_spec spec, int64_t rows, int64_t width) {
    spec.outer[2] = rows;
    spec.width = width;
    return spec;
}

static inline case_spec with_three_outer_axes(case_spec spec) {
    spec.outer[0] = spec.outer[1] = 2;
    return spec;
}

static inline case_spec with_values(case_spec spec, case_values values) {
    spec.values = values;
    return spec;
}

static inline bool can_have_values(const case_spec *spec, case_values values) {
    return values != VALUES_EXTREME_DY || has_operand(spec, RMS_DY);
}

static inline case_spec with_mode(case_spec spec, fp_mode mode) {
    spec.mode = mode;
    return spec;
}

static inline bool can_have_layout(const case_spec *spec, rms_role role, case_layout layout) {
    if (repeats_values(layout) && rms_roles[role].is_output) return false;
    const bool shows_in_one_row = layout == LAYOUT_MISALIGNED || layout == LAYOUT_INNER_STRIDE ||
                                  layout == LAYOUT_END_OF_MEMORY;
    return shows_in_one_row || !shape_of(spec, role).is_flat;
}

/* Gives the layout to every operand that can have it. */
static inline case_spec with_layout(case_spec spec, case_layout layout) {
    EACH_ROLE (role) {
        if (can_have_layout(&spec, role, layout)) spec.operands[role].layout = layout;
    }
    return spec;
}

static inline case_spec in_place(case_spec spec) {
    spec.operands[RMS_Y].overwrites = RMS_X;
    spec.operands[RMS_SUM].overwrites = RMS_RESIDUAL;
    spec.operands[RMS_DX].overwrites = RMS_DY;
    spec.operands[RMS_DGATE].overwrites = RMS_GATE;
    return spec;
}

/* Adds a residual and a weight offset, and then early rounding or accumulation. */
static inline case_spec with_many_options(case_spec spec) {
    spec = with_residual(spec);
    spec.options.weight_offset = 1;
    spec.options.accumulate = has_operand(&spec, RMS_DWEIGHT);
    if (is_forward(&spec))
        spec.options.early_rounding = dtype_of(&spec, RMS_X) == RMS_F16 ? RMS_F16 : RMS_BF16;
    return spec;
}

static inline case_spec grouped(case_spec spec, int64_t rows, int64_t groups, int64_t group_width) {
    return with_groups(sized(spec, rows, groups * group_width), groups);
}

/* No dtype holds this exactly. */
#define INEXACT_FACTOR 1.7

/* Adds every step of the epilogue. */
static inline case_spec with_epilogue(case_spec spec) {
    return with_silu(with_factor(with_bias(spec), INEXACT_FACTOR));
}

/* Adds the case itself, and then each early rounding of a forward, or each choice of gradients. */
static inline void add_with_variants(case_list *list, case_spec spec) {
    add_case(list, spec);
    for (int i = 0; is_forward(&spec) && i < LENGTH(dtypes_of_16_bits); i++) {
        spec.options.early_rounding = dtypes_of_16_bits[i];
        add_case(list, spec);
    }
    if (!has_operand(&spec, RMS_DWEIGHT)) return;
    const bool needs_dx = has_operand(&spec, RMS_DSUM);
    add_case(list, without_operand(spec, RMS_DWEIGHT));
    if (!needs_dx) add_case(list, without_operand(spec, RMS_DX));
    spec.options.accumulate = true;
    add_case(list, spec);
    if (!needs_dx) add_case(list, without_operand(spec, RMS_DX));
}

#endif
