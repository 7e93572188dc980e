/* Calls with a weight, a residual and their options, in every size, dtype and layout. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"
#include "check/compare/hash.h"

/* --- Sizes --- */

/* Enough rows to fill a kernel's tile of narrow rows, and to leave some over. */
static int64_t rows_for_narrow_width(int64_t width) {
    if (width <= 65) return 35;
    return width <= 257 ? 11 : 3;
}

/* Below, at and above each size that a vector, a warp or a block may have. */
static void add_narrow_widths(case_list *list, case_spec base) {
    static const int64_t edges[] = {2, 5, 8, 16, 32, 64, 128, 192, 256, 512, 768, 1024};
    for (int i = 0; i < LENGTH(edges); i++) {
        for (int64_t width = edges[i] - 1; width <= edges[i] + 1; width++) {
            if (edges[i] <= 64) add_case(list, sized(base, 1, width));
            add_case(list, sized(base, rows_for_narrow_width(width), width));
            add_case(list, without_affine(sized(base, 2, width)));
        }
        add_case(list, sized(base, 5, edges[i] + 8));
        add_case(list, with_many_options(sized(base, 3, edges[i])));
    }
}

static void add_wide_widths(case_list *list, case_spec base) {
    static const int64_t edges[] = {2048, 3072, 4096, 8192, 16384, 32768};
    for (int i = 0; i < LENGTH(edges); i++) {
        const int64_t width = edges[i], rows = width <= 4096 ? 2 : 1;
        add_case(list, sized(base, rows, width - 1));
        add_case(list, sized(base, 2, width));
        add_case(list, in_place(sized(base, rows, width + 1)));
        add_case(list, without_affine(sized(base, 1, width + 8)));
    }
    /* Models have these widths, which are far from a power of two. */
    add_case(list, sized(base, 2, 5120));
    add_case(list, sized(base, 1, 14336));
}

/* dweight is summed in blocks of 8 rows, which are then added in pairs. These counts give whole and
 * partial blocks, and even and odd numbers of them. */
static void add_row_counts(case_list *list, case_spec base) {
    static const int64_t counts[] = {0, 2, 7, 8, 9, 16, 17, 24, 25, 56, 64, 65, 129, 257, 1031};
    for (int i = 0; i < LENGTH(counts); i++) {
        const int64_t rows = counts[i];
        add_case(list, sized(base, rows, rows > 0 ? 8 : 128));
        if (rows <= 65) add_case(list, with_many_options(sized(base, rows, 43)));
    }
}

static void add_large_cases(case_list *list, rms_direction direction) {
    /* Rows at and just past 2^18, which is the most that a GPU holds at once, and counts past 16
     * bits. */
    add_case(list, simple_case(direction, RMS_BF16, 1, 262144));
    add_case(list, in_place(simple_case(direction, RMS_F32, 1, 262147)));
    add_case(list, in_place(with_residual(simple_case(direction, RMS_BF16, 1, 262152))));
    add_case(list, simple_case(direction, RMS_F32, 1, 262148));
    add_case(list, simple_case(direction, RMS_F16, 2, 65544));
    /* Several blocks of wide rows, and enough work for threads. */
    add_case(list, simple_case(direction, RMS_BF16, 9, 33792));
    add_case(list, simple_case(direction, RMS_F64, 17, 4100));
    add_case(list, simple_case(direction, RMS_F32, 33, 4096));
    add_case(list, simple_case(direction, RMS_F16, 521, 128));
    /* dweight has at most 8192 blocks, so from here on they grow past 8 rows. */
    add_case(list, simple_case(direction, RMS_F32, 65536, 3));
    add_case(list, simple_case(direction, RMS_BF16, 65537, 2));
    add_case(list, with_layout(simple_case(direction, RMS_F16, 73729, 1), LAYOUT_ODD_GAPS));

    /* A GPU has a kernel for each class of widths, and each of those must serve the options. */
    for (int log_width = 11; log_width <= 16; log_width++) {
        const int64_t width = INT64_C(1) << log_width;
        const rms_dtype dtype = log_width % 2 == 0 ? RMS_F32 : RMS_BF16;
        const case_spec optioned = with_many_options(simple_case(direction, RMS_BF16, 1, width));
        add_case(list, with_dtype(optioned, RMS_WEIGHT, RMS_F32));
        const case_spec ragged = simple_case(direction, dtype, width <= 8192 ? 3 : 1, width - 8);
        add_case(list, with_values(in_place(with_residual(ragged)), VALUES_EXTREME_X));
        if (width <= 8192)
            add_case(list, with_layout(simple_case(direction, dtype, 2, width), LAYOUT_MISALIGNED));
    }

    /* The caller's floating-point mode must not show in the work of other threads either. */
    const case_spec threaded = simple_case(direction, RMS_F32, 96, 1000);
    add_case(list, with_mode(with_values(threaded, VALUES_EXTREME_X), MODE_FLUSH_TO_ZERO));
    add_case(list, with_mode(threaded, MODE_UPWARD));
}

/* --- Options and dtypes --- */

static void add_weight_offsets(case_list *list, case_spec spec) {
    static const double offsets[] = {0, 1, -0.375};
    add_with_variants(list, without_affine(spec));
    for (int i = 0; i < LENGTH(offsets); i++) {
        spec.options.weight_offset = offsets[i];
        add_with_variants(list, spec);
    }
}

static void add_options(case_list *list, case_spec base) {
    add_weight_offsets(list, sized(base, 3, 40));
    add_weight_offsets(list, sized(base, 3, 259));
    add_weight_offsets(list, with_residual(sized(base, 3, 40)));
    add_weight_offsets(list, with_residual(sized(base, 3, 259)));

    static const double eps_values[] = {0, 1e-12, 1e-5, 0.5, 1000};
    for (int i = 0; i < LENGTH(eps_values); i++)
        add_case(list, with_eps(sized(base, 4, 24), eps_values[i]));

    const rms_dtype dtype = dtype_of(&base, RMS_X);
    if (is_forward(&base) || rms_dtype_size(dtype) > 2) return;
    case_spec dweight_of_16_bits = with_dtype(sized(base, 11, 70), RMS_DWEIGHT, dtype);
    add_case(list, dweight_of_16_bits);
    dweight_of_16_bits.options.accumulate = true;
    add_case(list, dweight_of_16_bits);
}

/* Every assignment of f32, bf16 and f16 to the operands, and then each operand alone in f64. The
 * dtype of a reduced output makes no mix, so it stays as it is. */
static void add_mixed_dtypes(case_list *list, case_spec base) {
    rms_role roles[RMS_ROLES];
    int role_count = 0, mix_count = 1;
    EACH_CASE_OPERAND (role, &base) {
        if (is_reduced(role)) continue;
        roles[role_count++] = role;
        mix_count *= LENGTH(dtypes_below_f64);
    }
    for (int mix = 0; mix < mix_count; mix++) {
        /* About half of the mixes get whole vectors, and the others a tail. */
        case_spec spec = sized(base, 2, mix_bits((uint64_t)mix) % 2 ? 40 : 43);
        /* The digits of `mix`, in base 3, are the operands' dtypes. */
        for (int i = 0, digits = mix; i < role_count; i++, digits /= LENGTH(dtypes_below_f64))
            spec.operands[roles[i]].dtype = dtypes_below_f64[digits % LENGTH(dtypes_below_f64)];
        add_case(list, spec);

        /* Only a forward with no residual has few enough mixes for two more cases of each. */
        if (!is_forward(&base) || has_operand(&base, RMS_RESIDUAL)) continue;
        add_case(list, with_values(sized(spec, ROWS_FOR_EVERY_KIND, 9), VALUES_NON_FINITE));
        spec.options.early_rounding = dtypes_of_16_bits[mix % 2];
        add_case(list, spec);
    }
    for (int i = 0; i < role_count; i++)
        add_case(list, with_dtype(sized(base, 3, 43), roles[i], RMS_F64));
}

/* --- Memory --- */

/* These catch a kernel that tests one pointer's alignment, or reads one operand's strides, and
 * takes the answer for all of them. */
static void add_layouts_of_one_operand(case_list *list, case_spec base) {
    static const case_layout layouts[] = {LAYOUT_MISALIGNED,   LAYOUT_ODD_GAPS,
                                          LAYOUT_SWAPPED_AXES, LAYOUT_INNER_STRIDE,
                                          LAYOUT_REPEATED_ROW, LAYOUT_REPEATED_ELEMENT};
    for (int i = 0; i < LENGTH(layouts); i++) {
        EACH_ROLE (role) {
            case_spec spec = sized(has_operand(&base, role) ? base : with_residual(base), 2, 32);
            if (!has_operand(&spec, role) || !can_have_layout(&spec, role, layouts[i])) continue;
            spec.operands[role].layout = layouts[i];
            add_case(list, spec);
        }
    }
}

static void add_layouts(case_list *list, case_spec base) {
    add_case(list, with_layout(sized(base, 2, 19), LAYOUT_FAR_ROWS));
    base = with_three_outer_axes(base);
    for (int i = 0; i < LENGTH(strided_layouts); i++) {
        const case_spec spec = with_layout(base, strided_layouts[i]);
        add_case(list, sized(spec, 1, 8));
        add_case(list, sized(spec, 3, 67));
        add_case(list, with_residual(sized(spec, 2, 136)));
        if (!repeats_values(strided_layouts[i])) add_case(list, in_place(sized(spec, 3, 32)));
    }
    add_layouts_of_one_operand(list, base);
}

/* Every way in which the outputs can overwrite inputs, in a call that has no gate. */
static void add_in_place_pairings(case_list *list, case_spec base) {
    static const struct {
        rms_direction direction;
        rms_role y_over, sum_over, dx_over;
        bool needs_residual;
    } pairings[] = {
        {RMS_FORWARD, .y_over = RMS_X},
        {RMS_FORWARD, .y_over = RMS_RESIDUAL, .needs_residual = true},
        {RMS_FORWARD, .sum_over = RMS_X, .needs_residual = true},
        {RMS_FORWARD, .sum_over = RMS_RESIDUAL, .needs_residual = true},
        {RMS_FORWARD, .y_over = RMS_X, .sum_over = RMS_RESIDUAL, .needs_residual = true},
        {RMS_FORWARD, .y_over = RMS_RESIDUAL, .sum_over = RMS_X, .needs_residual = true},
        {RMS_BACKWARD, .dx_over = RMS_X},
        {RMS_BACKWARD, .dx_over = RMS_DY},
        {RMS_BACKWARD, .dx_over = RMS_DSUM, .needs_residual = true},
    };
    for (int i = 0; i < LENGTH(pairings); i++) {
        if (pairings[i].direction != base.direction) continue;
        case_spec spec = base;
        spec.operands[RMS_Y].overwrites = pairings[i].y_over;
        spec.operands[RMS_SUM].overwrites = pairings[i].sum_over;
        spec.operands[RMS_DX].overwrites = pairings[i].dx_over;
        if (!pairings[i].needs_residual) {
            add_case(list, sized(spec, 9, 77));
            add_case(list, without_affine(sized(spec, 3, 264)));
        }
        spec = with_residual(spec);
        add_case(list, sized(spec, 3, 13));
        add_case(list, sized(spec, 2, 1040));
        /* A row whose squares leave f32's range is "rescued", as docs/reference/numerics.md says.
         * It is then read a second time, so it must not have been overwritten yet. */
        add_case(list, with_values(sized(spec, 8, 40), VALUES_EXTREME_X));
    }
}

/* The core packs so much here that it hands the rows to the backend in several pieces. */
static void add_case_in_pieces(case_list *list) {
    const case_spec large = with_residual(simple_case(RMS_BACKWARD, RMS_F32, 70, 4096));
    add_case(list, with_layout(large, LAYOUT_INNER_STRIDE));
}

/* --- Values and floating-point modes --- */

static void add_cases_of_values(case_list *list, case_spec base, case_values values) {
    case_spec spec = with_values(base, values);
    add_case(list, sized(spec, ROWS_FOR_EVERY_KIND, 3));
    add_case(list, sized(spec, ROWS_FOR_EVERY_KIND, 72));
    /* With no eps, nothing hides an underflow. But a row of zeros needs one. */
    spec.options.eps = values == VALUES_ZEROS_AND_OUTLIERS ? 1e-5 : 0;
    add_case(list, sized(spec, ROWS_FOR_EVERY_KIND, 8));
    add_case(list, sized(spec, ROWS_FOR_EVERY_KIND, 299));
    add_case(list, sized(spec, 3, 2056));
    add_case(list, without_affine(sized(spec, ROWS_FOR_EVERY_KIND, 17)));
    add_case(list, with_many_options(sized(spec, ROWS_FOR_EVERY_KIND, 48)));
    if (!is_forward(&spec))
        add_case(list, without_operand(sized(spec, ROWS_FOR_EVERY_KIND, 48), RMS_DX));
}

static void add_special_values(case_list *list, case_spec base) {
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (can_have_values(&base, special_values[i]))
            add_cases_of_values(list, base, special_values[i]);
    }
    for (int64_t width = 16; width <= 256; width *= 4)
        add_case(list,
                 with_values(without_affine(sized(base, 8, width)), VALUES_ZEROS_AND_OUTLIERS));
    /* Each extreme row also comes alone, so that no larger row drowns its part of dweight. */
    for (int kind = 0; !is_forward(&base) && kind < EXTREME_ROW_KINDS; kind++) {
        case_spec one_row = with_eps(sized(base, 1, 40), 0);
        one_row.first_special_row = kind;
        add_case(list, with_values(one_row, VALUES_EXTREME_X));
        add_case(list, with_values(one_row, VALUES_EXTREME_DY));
    }
    const case_spec extreme = with_values(sized(base, ROWS_FOR_EVERY_KIND, 24), VALUES_EXTREME_X);
    add_case(list, with_eps(extreme, 1e65)); /* with this eps, every row is rescued */
}

static void add_subnormals(case_list *list, rms_direction direction, rms_dtype dtype) {
    const case_spec spec = with_values(simple_case(direction, dtype, 9, 70), VALUES_SUBNORMAL);
    add_case(list, spec);
    add_case(list, with_many_options(spec));
    add_case(list, with_gate(spec, RMS_GATE_AFTER, RMS_GATE_SILU));
    add_case(list, with_gate(spec, RMS_GATE_BEFORE, RMS_GATE_SILU));
}

/* Subnormals in rows that are not rescued, and an eps on each side of 2^200, past which all are. */
static void add_edges_of_rescue(case_list *list, rms_direction direction) {
    const case_spec extreme =
        with_values(simple_case(direction, RMS_F32, ROWS_FOR_EVERY_KIND, 24), VALUES_EXTREME_X);
    add_subnormals(list, direction, RMS_F32);
    add_case(list, with_eps(extreme, 0x1.3p199));
    add_subnormals(list, direction, RMS_BF16);
    add_case(list, with_eps(extreme, 0x1.3p200));
}

static void add_modes(case_list *list, case_spec base) {
    for (int i = 0; i < LENGTH(other_modes); i++) {
        const case_spec spec = with_mode(base, other_modes[i]);
        const case_spec every_kind = sized(spec, ROWS_FOR_EVERY_KIND, 35);
        add_case(list, sized(spec, 9, 70));
        add_case(list, with_many_options(sized(spec, 9, 24)));
        add_case(list, with_values(every_kind, VALUES_EXTREME_X));
        if (!is_forward(&spec)) add_case(list, with_values(every_kind, VALUES_EXTREME_DY));
    }
}

/* --- The family --- */

void add_plain_cases(case_list *list, rms_direction direction) {
    for (int i = 0; i < LENGTH(all_dtypes); i++) {
        const case_spec base = simple_case(direction, all_dtypes[i], 1, 1);
        add_narrow_widths(list, base);
        add_row_counts(list, base);
        add_options(list, base);
        add_layouts(list, base);
        add_in_place_pairings(list, base);
        add_special_values(list, base);
        if (all_dtypes[i] == RMS_F64) continue;
        add_wide_widths(list, base);
        add_modes(list, base);
    }
    add_mixed_dtypes(list, simple_case(direction, RMS_F32, 1, 1));
    add_mixed_dtypes(list, with_residual(simple_case(direction, RMS_F32, 1, 1)));
    add_large_cases(list, direction);
    add_edges_of_rescue(list, direction);
    if (direction == RMS_BACKWARD) add_case_in_pieces(list);
}
