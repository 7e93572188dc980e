/* Operands whose rows are adjacent, as the pixels of an image are. A backend may take them as they
 * lie, and otherwise the core packs them. The last outer axis counts the pixels, and the one before
 * it the images. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"
#include "check/cases/models.h"

/* With gaps between them, the channels of an image start at any alignment. */
static void add_with_gaps(case_list *list, case_spec base) {
    base.outer[1] = 2;
    const case_spec image = with_layout(with_residual(base), LAYOUT_CHANNELS_FIRST);
    const case_spec plain = with_layout(base, LAYOUT_CHANNELS_FIRST);
    add_case(list, sized(plain, 8, 3));
    add_case(list, sized(plain, 16, 261));
    add_case(list, without_affine(sized(plain, 9, 17)));
    add_case(list, in_place(with_many_options(sized(image, 35, 24))));
    add_case(list, grouped(plain, 11, 3, 8));
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (can_have_values(&base, special_values[i]))
            add_case(list, with_values(sized(plain, EXTREME_ROW_KINDS, 19), special_values[i]));
    }
    add_case(list, with_layout(with_gate(sized(base, 9, 24), RMS_GATE_AFTER, RMS_GATE_SILU),
                               LAYOUT_CHANNELS_FIRST));
    add_case(list, with_layout(with_gate(sized(base, 9, 24), RMS_GATE_BEFORE, RMS_GATE_SILU),
                               LAYOUT_CHANNELS_FIRST));
    /* Each operand also has the layout alone. */
    EACH_CASE_OPERAND (role, &image) {
        if (is_broadcast(role)) continue;
        case_spec spec = sized(with_residual(base), 17, 18);
        spec.operands[role].layout = LAYOUT_CHANNELS_FIRST;
        add_case(list, spec);
    }
}

static case_spec image(case_spec spec, int64_t images, int64_t pixels, int64_t channels) {
    spec.outer[1] = images;
    return with_layout_of_rows(sized(spec, pixels, channels), LAYOUT_IMAGE);
}

static void add_models(case_list *list, case_spec base) {
    add_case(list, as_in_wan(image(base, 2, 16, 96)));
    /* A block of dweight's rows spans two images here. */
    add_case(list, in_place(as_in_dc_ae(image(base, 3, 13, 32))));
    if (has_f64(&base)) return;
    add_case(list, with_bias(as_in_wan(image(base, 1, 67, 19))));
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (!can_have_values(&base, special_values[i])) continue;
        const case_spec wan = as_in_wan(image(base, 1, ROWS_FOR_EVERY_KIND, 12));
        add_case(list, with_values(in_place(wan), special_values[i]));
    }
}

static void add_sizes(case_list *list, case_spec base) {
    add_case(list, image(base, 2, 2, 2));
    add_case(list, image(base, 2, 64, 16));
    add_case(list, image(base, 1, 531, 3));
    add_case(list, image(base, 1, 4, 1031));
    add_case(list, as_in_wan(image(base, 1, 8, 384)));
}

static void add_options(case_list *list, case_spec base) {
    const case_spec small = image(base, 2, 12, 24);
    add_case(list, without_affine(small));
    add_case(list, with_many_options(with_epilogue(small)));
    add_case(list, with_groups(with_statistic(with_bias(small), RMS_STATISTIC_L2, 1e-6), 3));
    add_case(list, with_dtype(with_dtype(as_in_wan(small), RMS_WEIGHT, RMS_F16), RMS_X, RMS_F32));
    /* An eps of this size clamps about half of the rows. */
    add_case(list, with_statistic(small, RMS_STATISTIC_L2_CLAMPED, 1));
    if (is_forward(&base)) {
        add_case(list, in_place(with_exact_sum(small)));
    } else {
        add_case(list, without_operand(as_in_dc_ae(small), RMS_DX));
        add_case(list, without_operand(as_in_wan(small), RMS_DWEIGHT));
    }
    /* Each image has its own weight and bias, and then each pixel has. */
    const case_spec by_image = with_modulation(with_bias(small), RMS_WEIGHT, BY_SAMPLE);
    add_case(list, with_modulation(by_image, RMS_BIAS, BY_SAMPLE));
    add_case(list, with_modulation(image(base, 1, 9, 8), RMS_WEIGHT, ALL_OUTER_AXES));
}

void add_channels_first_cases(case_list *list, rms_direction direction) {
    for (int i = 0; i < LENGTH(all_dtypes); i++) {
        const case_spec base = simple_case(direction, all_dtypes[i], 1, 1);
        add_with_gaps(list, base);
        add_models(list, base);
        if (all_dtypes[i] != RMS_F32 && all_dtypes[i] != RMS_BF16) continue;
        add_sizes(list, base);
        add_options(list, base);
    }
    /* This is enough work for threads. */
    add_case(list, as_in_wan(image(simple_case(direction, RMS_BF16, 1, 1), 1, 520, 96)));
}
