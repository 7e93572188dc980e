/* Calls with a gate, with groups, or with both. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"

/* --- Gates --- */

/* Each output over each input of the same shape. */
static void add_gated_pairings(case_list *list, case_spec gated) {
    const case_spec full = with_residual(sized(gated, 3, 77));
    EACH_CASE_OUTPUT (output, &full) {
        EACH_CASE_OPERAND (input, &full) {
            if (rms_roles[input].is_output || is_broadcast(input) || is_reduced(output)) continue;
            case_spec spec = full;
            spec.operands[output].overwrites = input;
            add_case(list, spec);
        }
    }
    add_case(list, in_place(sized(gated, 9, 264)));
}

/* Each operand alone in another dtype, and each optional output left out. */
static void add_gated_operands(case_list *list, case_spec gated) {
    case_spec spec = sized(gated, 3, 40);
    if (is_forward(&spec)) spec.options.early_rounding = RMS_BF16;
    EACH_CASE_OPERAND (role, &spec) {
        for (int i = 0; !is_reduced(role) && i < LENGTH(all_dtypes); i++)
            add_case(list, with_dtype(spec, role, all_dtypes[i]));
        if (rms_roles[role].is_output && !rms_roles[role].is_required)
            add_case(list, without_operand(spec, role));
    }
    /* In backward, this leaves dgate as the only output. */
    add_case(list, without_operand(without_affine(sized(gated, 3, 70)), RMS_DX));
}

static void add_gated_layouts(case_list *list, case_spec gated) {
    gated.outer[1] = 2;
    for (int i = 0; i < LENGTH(strided_layouts); i++) {
        case_spec only_the_gate = sized(gated, 3, 32);
        only_the_gate.operands[RMS_GATE].layout = strided_layouts[i];
        add_case(list, only_the_gate);
        add_case(list, with_layout(sized(gated, 2, 67), strided_layouts[i]));
    }
}

static void add_gated(case_list *list, case_spec gated) {
    static const struct {
        int64_t rows, width;
    } sizes[] = {{1, 1},   {35, 3},  {9, 16},   {11, 67}, {37, 128},
                 {3, 256}, {3, 261}, {2, 1032}, {1, 4096}};
    for (int i = 0; i < LENGTH(sizes); i++)
        add_case(list, sized(gated, sizes[i].rows, sizes[i].width));
    add_with_variants(list, sized(gated, 9, 136));
    add_case(list, with_many_options(sized(gated, 3, 43)));
    add_case(list, with_groups(with_many_options(sized(gated, 10, 216)), 3));
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (!can_have_values(&gated, special_values[i])) continue;
        const case_spec special = with_values(gated, special_values[i]);
        add_case(list, sized(special, ROWS_FOR_EVERY_KIND, 72));
        add_case(list, without_affine(sized(special, ROWS_FOR_EVERY_KIND, 19)));
    }

    /* The rest does not depend on the activation, so one of them is enough. */
    if (gated.options.gate_activation != RMS_GATE_SILU) return;
    add_gated_pairings(list, gated);
    add_gated_operands(list, gated);
    add_gated_layouts(list, gated);
    const case_spec non_finite = with_values(sized(gated, 8, 35), VALUES_NON_FINITE);
    for (int i = 0; i < LENGTH(other_modes); i++)
        add_case(list, with_mode(non_finite, other_modes[i]));
}

/* Enough work for threads, a row for a cluster of GPU blocks, and a row that is wider than that. */
static void add_large_gated(case_list *list, rms_direction direction, rms_gate_order order) {
    const case_spec widest = with_residual(simple_case(direction, RMS_F16, 1, 135171));
    add_case(list, with_gate(simple_case(direction, RMS_BF16, 300, 128), order, RMS_GATE_SILU));
    add_case(list, with_gate(simple_case(direction, RMS_F32, 2, 20480), order, RMS_GATE_SILU));
    add_case(list, in_place(with_gate(widest, order, RMS_GATE_SILU)));
}

/* --- Groups --- */

static void add_grouped(case_list *list, case_spec base) {
    static const struct {
        int64_t rows, groups, group_width;
    } sizes[] = {{1, 2, 1},    {19, 5, 3},  {9, 40, 8},  {17, 3, 17}, {3, 32, 64},
                 {26, 2, 128}, {2, 7, 100}, {9, 3, 264}, {2, 2, 2048}};
    for (int i = 0; i < LENGTH(sizes); i++) {
        const case_spec spec = grouped(base, sizes[i].rows, sizes[i].groups, sizes[i].group_width);
        add_case(list, spec);
        add_case(list, i % 2 == 0 ? in_place(with_many_options(spec)) : without_affine(spec));
    }
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (can_have_values(&base, special_values[i]))
            add_case(list,
                     with_values(grouped(base, ROWS_FOR_EVERY_KIND, 3, 24), special_values[i]));
    }
    const case_spec strided = grouped(with_three_outer_axes(base), 3, 3, 16);
    for (int i = 0; i < LENGTH(strided_layouts); i++)
        add_case(list, with_layout(strided, strided_layouts[i]));
}

/* --- The family --- */

void add_gates_and_groups(case_list *list, rms_direction direction) {
    for (int i = 0; i < LENGTH(all_dtypes); i++) {
        const case_spec base = simple_case(direction, all_dtypes[i], 1, 1);
        add_grouped(list, base);
        add_gated(list, with_gate(base, RMS_GATE_AFTER, RMS_GATE_SILU));
        add_gated(list, with_gate(base, RMS_GATE_AFTER, RMS_GATE_SIGMOID));
        add_gated(list, with_gate(base, RMS_GATE_BEFORE, RMS_GATE_SILU));
        add_gated(list, with_gate(base, RMS_GATE_BEFORE, RMS_GATE_SIGMOID));
    }
    add_large_gated(list, direction, RMS_GATE_AFTER);
    add_large_gated(list, direction, RMS_GATE_BEFORE);
    add_case(list, grouped(simple_case(direction, RMS_F32, 1, 1), 33, 4, 512));
    add_case(list, grouped(simple_case(direction, RMS_BF16, 1, 1), 2, 2, 33792));
}
