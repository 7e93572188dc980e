/* Weights and biases that have more than one row. A backend may take all samples in one call, and
 * otherwise the core makes a call for each. Then a GPU launches a kernel for each, so there are few
 * samples here. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"
#include "check/cases/models.h"

static const axis_set modulations[] = {BY_SAMPLE, BY_POSITION, BY_TOKEN};

static case_spec batch(case_spec spec, int64_t samples, int64_t tokens, int64_t width) {
    spec.outer[1] = samples;
    return sized(spec, tokens, width);
}

static case_spec with_shapes(case_spec spec, axis_set of_weight, axis_set of_bias) {
    return with_modulation(with_modulation(with_bias(spec), RMS_WEIGHT, of_weight), RMS_BIAS,
                           of_bias);
}

static void add_weight_alone(case_list *list, case_spec base) {
    /* Each sample starts its own blocks of dweight, whether or not the one before filled its last.
     */
    const case_spec by_sample = with_modulation(base, RMS_WEIGHT, BY_SAMPLE);
    add_case(list, batch(by_sample, 3, 0, 8));
    add_case(list, batch(by_sample, 5, 2, 3));
    add_case(list, batch(by_sample, 3, 8, 16));
    add_case(list, batch(by_sample, 3, 19, 8));
    add_case(list, batch(by_sample, 2, 70, 17));
    add_case(list, batch(by_sample, 2, 2, 1035));
    add_case(list, batch(with_modulation(base, RMS_WEIGHT, BY_POSITION), 11, 3, 16));
    add_case(list, batch(with_modulation(base, RMS_WEIGHT, BY_TOKEN), 2, 9, 67));
    /* The axes that count the samples need not be neighbours. */
    add_case(list, with_modulation(with_three_outer_axes(sized(base, 3, 8)), RMS_WEIGHT,
                                   ALL_OUTER_AXES & ~BY_SAMPLE));
    add_case(list,
             with_modulation(with_three_outer_axes(sized(base, 3, 8)), RMS_WEIGHT, BY_SAMPLE));
}

static void add_adaln(case_list *list, case_spec base) {
    add_case(list, as_adaln(batch(base, 2, 11, 128), BY_SAMPLE));
    add_case(list, as_adaln(batch(base, 2, 5, 72), BY_TOKEN));
    case_spec accumulating = with_residual(as_adaln(batch(base, 3, 9, 19), BY_SAMPLE));
    accumulating.options.accumulate = !is_forward(&base);
    add_case(list, in_place(accumulating));
    for (int i = 0; i < LENGTH(special_values) && !has_f64(&base); i++) {
        if (!can_have_values(&base, special_values[i])) continue;
        /* With samples of five rows, each kind of special row spoils few others' sums. */
        const case_spec spec = as_adaln(batch(base, ROWS_FOR_EVERY_KIND / 5, 5, 9), BY_SAMPLE);
        add_case(list, with_values(spec, special_values[i]));
    }
}

/* Through an activation, a gradient depends on the other operand too. If that changes within one of
 * its sums, only a backend that takes pieces can compute it, so such a gradient is left out. */
static void add_different_shapes(case_list *list, case_spec base, axis_set of_weight,
                                 axis_set of_bias) {
    case_spec spec = with_shapes(batch(base, 2, 3, 16), of_weight, of_bias);
    add_case(list, spec);
    if (of_bias & ~of_weight) spec = without_operand(spec, RMS_DWEIGHT);
    if (of_weight & ~of_bias) spec = without_operand(spec, RMS_DBIAS);
    add_case(list, in_place(with_silu(spec)));
}

static void add_shapes(case_list *list, case_spec base) {
    for (int i = 0; i < LENGTH(modulations); i++) {
        add_different_shapes(list, base, modulations[i], SHARED);
        add_different_shapes(list, base, SHARED, modulations[i]);
        add_different_shapes(list, base, modulations[i],
                             modulations[(i + 1) % LENGTH(modulations)]);
        add_case(list, without_affine(with_shapes(batch(base, 2, 3, 16), SHARED, modulations[i])));
    }
}

static void add_options(case_list *list, case_spec base) {
    const case_spec weighted = with_modulation(batch(base, 2, 9, 24), RMS_WEIGHT, BY_SAMPLE);
    const case_spec adaln = as_adaln(weighted, BY_SAMPLE);
    add_case(list, with_epilogue(with_statistic(adaln, RMS_STATISTIC_L2, 1e-6)));
    add_case(list, with_groups(adaln, 3));
    add_case(list, with_gate(weighted, RMS_GATE_AFTER, RMS_GATE_SILU));
    add_case(list, with_gate(weighted, RMS_GATE_BEFORE, RMS_GATE_SILU));
    add_case(list, with_dtype(with_dtype(adaln, RMS_WEIGHT, RMS_F32), RMS_BIAS, RMS_F32));
    if (is_forward(&base)) {
        add_case(list, with_exact_sum(adaln));
        return;
    }
    add_case(list, without_operand(adaln, RMS_DX));
    add_case(list, without_operand(without_operand(adaln, RMS_DWEIGHT), RMS_DBIAS));
    add_case(list, with_dtype(with_dtype(adaln, RMS_DWEIGHT, RMS_BF16), RMS_DBIAS, RMS_BF16));
}

/* A model cuts s and t out of one larger tensor, so there are gaps between their rows. */
static void add_layouts(case_list *list, case_spec base) {
    for (int i = 0; i < LENGTH(strided_layouts); i++) {
        case_spec spec = as_adaln(batch(base, 2, 3, 32), i % 3 == 2 ? BY_TOKEN : BY_SAMPLE);
        add_case(list, with_layout(spec, strided_layouts[i]));
    }
    case_spec only_the_bias = as_adaln(batch(base, 3, 2, 32), BY_SAMPLE);
    only_the_bias.operands[RMS_BIAS].layout = LAYOUT_ODD_GAPS;
    only_the_bias.operands[RMS_DBIAS].layout = LAYOUT_ODD_GAPS;
    add_case(list, only_the_bias);
}

void add_modulated_cases(case_list *list, rms_direction direction) {
    for (int i = 0; i < LENGTH(all_dtypes); i++)
        add_adaln(list, simple_case(direction, all_dtypes[i], 1, 1));
    const case_spec in_f32 = simple_case(direction, RMS_F32, 1, 1);
    const case_spec in_bf16 = simple_case(direction, RMS_BF16, 1, 1);
    add_weight_alone(list, in_f32);
    add_shapes(list, in_f32);
    add_options(list, in_bf16);
    add_layouts(list, in_bf16);
    /* These are enough work for threads, and a row for a cluster of GPU blocks. */
    add_case(list, as_adaln(batch(in_bf16, 3, 67, 256), BY_SAMPLE));
    add_case(list, as_adaln(batch(in_f32, 2, 1, 20480), BY_SAMPLE));
    /* The cap on dweight's blocks holds for each sample. All rows together would be past it. */
    if (direction == RMS_BACKWARD)
        add_case(list, with_shapes(batch(in_f32, 2, 32776, 1), BY_SAMPLE, BY_SAMPLE));
}
