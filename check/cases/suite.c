/* The list of conformance cases, which is the same for every device. A case's inputs come from its
 * content, not from its place. Emulators run the list too, so keep the cases small. */
#include <stdlib.h>

#include "check/internal.h"

static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};

static spec sized(spec s, int64_t rows, int64_t width) {
    s.outer[2] = rows;
    s.width = width;
    return s;
}

static spec filled(spec s, fill values) {
    s.fill = values;
    return s;
}

static spec laid_out(spec s, arrangement kind) {
    EACH_ROLE (r) {
        const bool applies =
            !is_one_row(r) || kind == MISALIGNED || kind == SPREAD || kind == FENCED;
        if (applies && (kind < ONE_ROW || !rms_roles[r].is_output)) s.arranged[r] = kind;
    }
    return s;
}

static spec in_place(spec s) {
    s.over[RMS_Y] = RMS_X;
    s.over[RMS_SUM] = RMS_RESIDUAL;
    s.over[RMS_DX] = RMS_DY;
    s.over[RMS_DGATE] = RMS_GATE;
    return s;
}

static spec with_every_option(spec s) {
    s = with_residual(s);
    s.options[RMS_WEIGHT_OFFSET] = 1;
    s.options[RMS_ACCUMULATE] = s.dtypes[RMS_DWEIGHT] != RMS_DTYPE_NONE;
    if (s.dtypes[RMS_Y])
        s.options[RMS_EARLY_ROUNDING] = s.dtypes[RMS_X] == RMS_F16 ? RMS_F16 : RMS_BF16;
    return s;
}

/* Below, at and above each size that a vector, a warp or a block may have. */
static void add_narrow_widths(suite *all, spec s) {
    static const int64_t edges[] = {2, 5, 8, 16, 32, 64, 128, 192, 256, 512, 768, 1024};
    for (int i = 0; i < LENGTH(edges); i++) {
        for (int64_t width = edges[i] - 1; width <= edges[i] + 1; width++) {
            if (width <= 65) add_case(all, sized(s, 1, width));
            add_case(all, sized(s, width <= 65 ? 35 : width <= 257 ? 11 : 3, width));
            add_case(all, without_affine(sized(s, 2, width)));
        }
        add_case(all, sized(s, 5, edges[i] + 8));
        add_case(all, with_every_option(sized(s, 3, edges[i])));
    }
}

static void add_wide_widths(suite *all, spec s) {
    static const int64_t edges[] = {2048, 3072, 4096, 8192, 16384, 32768};
    for (int i = 0; i < LENGTH(edges); i++) {
        const int64_t width = edges[i], rows = width <= 4096 ? 2 : 1;
        add_case(all, sized(s, rows, width - 1));
        add_case(all, sized(s, 2, width));
        add_case(all, in_place(sized(s, rows, width + 1)));
        add_case(all, without_affine(sized(s, 1, width + 8)));
    }
    add_case(all, sized(s, 2, 5120));
    add_case(all, sized(s, 1, 14336));
}

/* Around dweight's blocks of 8 rows, and the pairs that add them. */
static void add_row_counts(suite *all, spec s) {
    static const int64_t counts[] = {0, 2, 7, 8, 9, 16, 17, 24, 25, 56, 64, 65, 129, 257, 1031};
    for (int i = 0; i < LENGTH(counts); i++) {
        add_case(all, sized(s, counts[i], counts[i] ? 8 : 128));
        if (counts[i] <= 65) add_case(all, with_every_option(sized(s, counts[i], 43)));
    }
}

/* The options of one direction: each early rounding, or each choice of gradients. */
static void add_variants(suite *all, spec s) {
    add_case(all, s);
    for (int i = 1; s.dtypes[RMS_Y] && i <= 2; i++) {
        s.options[RMS_EARLY_ROUNDING] = dtypes[i];
        add_case(all, s);
    }
    if (!s.dtypes[RMS_DWEIGHT]) return;
    spec only_dx = s, only_dweight = s;
    only_dx.dtypes[RMS_DWEIGHT] = RMS_DTYPE_NONE;
    only_dweight.dtypes[RMS_DX] = only_dweight.dtypes[RMS_DSUM] = RMS_DTYPE_NONE;
    add_case(all, only_dx);
    if (!s.dtypes[RMS_DSUM]) add_case(all, only_dweight);
    s.options[RMS_ACCUMULATE] = only_dweight.options[RMS_ACCUMULATE] = true;
    add_case(all, s);
    if (!s.dtypes[RMS_DSUM]) add_case(all, only_dweight);
}

static void add_options(suite *all, spec base) {
    static const double offsets[] = {0, 1, -0.375}, epsilons[] = {0, 1e-12, 1e-5, 0.5, 1000};
    const spec starts[] = {sized(base, 3, 40), sized(base, 3, 259),
                           with_residual(sized(base, 3, 40)), with_residual(sized(base, 3, 259))};
    for (int i = 0; i < LENGTH(starts); i++) {
        spec s = starts[i];
        add_variants(all, without_affine(s));
        for (int k = 0; k < LENGTH(offsets); k++) {
            s.options[RMS_WEIGHT_OFFSET] = offsets[k];
            add_variants(all, s);
        }
    }
    for (int i = 0; i < LENGTH(epsilons); i++) {
        spec s = sized(base, 4, 24);
        s.options[RMS_EPS] = epsilons[i];
        add_case(all, s);
    }
    if (base.dtypes[RMS_Y] || rms_dtype_size(base.dtypes[RMS_X]) > 2) return;
    spec narrow = sized(base, 11, 70);
    narrow.dtypes[RMS_DWEIGHT] = base.dtypes[RMS_X];
    add_case(all, narrow);
    narrow.options[RMS_ACCUMULATE] = true;
    add_case(all, narrow);
}

static void add_layouts(suite *all, spec s) {
    const spec far = laid_out(sized(s, 2, 19), FAR);
    add_case(all, far);
    s.outer[0] = s.outer[1] = 2;
    for (arrangement kind = MISALIGNED; kind <= ONE_ELEMENT; kind++) {
        if (kind == FAR) continue;
        add_case(all, laid_out(sized(s, 1, 8), kind));
        add_case(all, laid_out(sized(s, 3, 67), kind));
        add_case(all, laid_out(with_residual(sized(s, 2, 136)), kind));
        if (kind < ONE_ROW) add_case(all, in_place(laid_out(sized(s, 3, 32), kind)));
    }
    /* A kernel that tests one pointer's alignment, or reads one operand's strides, for all. */
    static const arrangement alone[] = {MISALIGNED, ODD_GAPS, SWAPPED,
                                        SPREAD,     ONE_ROW,  ONE_ELEMENT};
    for (int i = 0; i < LENGTH(alone); i++) {
        EACH_ROLE (r) {
            spec one = sized(s.dtypes[r] ? s : with_residual(s), 2, 32);
            one.arranged[r] = laid_out(one, alone[i]).arranged[r];
            if (one.dtypes[r] && one.arranged[r] != PACKED) add_case(all, one);
        }
    }
}

static void add_pairings(suite *all, spec base) {
    static const rms_role forward[][2] = {{RMS_X, RMS_NO_ROLE},  {RMS_RESIDUAL, RMS_NO_ROLE},
                                          {RMS_NO_ROLE, RMS_X},  {RMS_NO_ROLE, RMS_RESIDUAL},
                                          {RMS_X, RMS_RESIDUAL}, {RMS_RESIDUAL, RMS_X}};
    static const rms_role backward[] = {RMS_X, RMS_DY, RMS_DSUM};
    const int count = base.dtypes[RMS_Y] ? LENGTH(forward) : LENGTH(backward);
    for (int i = 0; i < count; i++) {
        spec s = base;
        if (base.dtypes[RMS_Y]) {
            s.over[RMS_Y] = forward[i][0];
            s.over[RMS_SUM] = forward[i][1];
        } else {
            s.over[RMS_DX] = backward[i];
        }
        if (s.over[RMS_Y] == RMS_X ? !s.over[RMS_SUM]
                                   : s.over[RMS_DX] == RMS_X || s.over[RMS_DX] == RMS_DY) {
            add_case(all, sized(s, 9, 77));
            add_case(all, without_affine(sized(s, 3, 264)));
        }
        s = with_residual(s);
        add_case(all, sized(s, 3, 13));
        add_case(all, sized(s, 2, 1040));
        add_case(all, filled(sized(s, 8, 40), EXTREME_X));
    }
}

static void add_special_values(suite *all, spec base) {
    for (fill values = SPARSE; values <= NON_FINITE; values++) {
        spec s = filled(base, values);
        if (values == EXTREME_DY && base.dtypes[RMS_Y]) continue;
        add_case(all, sized(s, 20, 3));
        add_case(all, sized(s, 20, 72));
        s.options[RMS_EPS] = values == SPARSE ? 1e-5 : 0;
        add_case(all, sized(s, 20, 8));
        add_case(all, sized(s, 20, 299));
        add_case(all, sized(s, 3, 2056));
        add_case(all, without_affine(sized(s, 20, 17)));
        add_case(all, with_every_option(sized(s, 20, 48)));
        s.dtypes[RMS_DX] = RMS_DTYPE_NONE;
        if (s.dtypes[RMS_DWEIGHT]) add_case(all, sized(s, 20, 48));
    }
    for (int64_t width = 16; width <= 256; width *= 4)
        add_case(all, filled(without_affine(sized(base, 8, width)), SPARSE));
    /* Alone, so that no larger row drowns its share of dweight. */
    for (spec s = sized(base, 1, 40); base.dtypes[RMS_DY] && s.first_kind < MOST_KINDS;
         s.first_kind++) {
        s.options[RMS_EPS] = 0;
        add_case(all, filled(s, EXTREME_X));
        add_case(all, filled(s, EXTREME_DY));
    }
    spec s = filled(sized(base, 20, 24), EXTREME_X);
    s.options[RMS_EPS] = 1e65;
    add_case(all, s);
}

static void add_modes(suite *all, spec s) {
    for (s.mode = UPWARD; s.mode <= FLUSH_TO_ZERO; s.mode++) {
        add_case(all, sized(s, 9, 70));
        add_case(all, with_every_option(sized(s, 9, 24)));
        add_case(all, filled(sized(s, 20, 35), EXTREME_X));
        if (s.dtypes[RMS_DY]) add_case(all, filled(sized(s, 20, 35), EXTREME_DY));
    }
}

/* Every assignment of the three narrow dtypes to the operands, then each alone in f64. */
static void add_mixed_dtypes(suite *all, spec base) {
    rms_role roles[SLOTS];
    int count = 0, choices = 1;
    EACH_ROLE (r) {
        if (!base.dtypes[r] || r == RMS_DWEIGHT) continue;
        roles[count++] = r;
        choices *= 3;
    }
    for (int choice = 0; choice < choices; choice++) {
        spec s = sized(base, 2, mix_bits((uint64_t)choice) % 2 ? 40 : 43);
        for (int i = 0, rest = choice; i < count; i++, rest /= 3)
            s.dtypes[roles[i]] = dtypes[rest % 3];
        add_case(all, s);
        if (choices > 27) continue;
        add_case(all, filled(sized(s, 20, 9), NON_FINITE));
        s.options[RMS_EARLY_ROUNDING] = dtypes[1 + choice % 2];
        if (s.dtypes[RMS_Y]) add_case(all, s);
    }
    for (int i = 0; i < count; i++) {
        spec s = sized(base, 3, 43);
        s.dtypes[roles[i]] = RMS_F64;
        add_case(all, s);
    }
}

/* Enough work for threads, several blocks of wide rows, and counts past 16 bits. */
static void add_large(suite *all, spec (*make)(rms_dtype, int64_t, int64_t)) {
    add_case(all, make(RMS_BF16, 1, 262144));
    add_case(all, in_place(make(RMS_F32, 1, 262147)));
    add_case(all, in_place(with_residual(make(RMS_BF16, 1, 262152))));
    add_case(all, make(RMS_F32, 1, 262148));
    add_case(all, make(RMS_F16, 2, 65544));
    add_case(all, make(RMS_BF16, 9, 33792));
    add_case(all, make(RMS_F64, 17, 4100));
    add_case(all, make(RMS_F32, 33, 4096));
    add_case(all, make(RMS_F16, 521, 128));
    /* dweight's blocks are capped at 8192, and then grow past 8 rows. */
    add_case(all, make(RMS_F32, 65536, 3));
    add_case(all, make(RMS_BF16, 65537, 2));
    add_case(all, laid_out(make(RMS_F16, 73729, 1), ODD_GAPS));
    for (int64_t width = 2048; width <= 65536; width *= 2) {
        const rms_dtype dtype = dtypes[__builtin_ctzll((uint64_t)width) % 2];
        spec s = with_every_option(make(RMS_BF16, 1, width));
        s.dtypes[RMS_WEIGHT] = RMS_F32;
        add_case(all, s);
        s = in_place(with_residual(make(dtype, width <= 8192 ? 3 : 1, width - 8)));
        add_case(all, filled(s, EXTREME_X));
        if (width <= 8192) add_case(all, laid_out(make(dtype, 2, width), MISALIGNED));
    }
    spec threaded = filled(make(RMS_F32, 96, 1000), EXTREME_X);
    threaded.mode = FLUSH_TO_ZERO;
    add_case(all, threaded);
    threaded = make(RMS_F32, 96, 1000);
    threaded.mode = UPWARD;
    add_case(all, threaded);
}

static void add_direction(suite *all, spec (*make)(rms_dtype, int64_t, int64_t)) {
    for (int i = 0; i < LENGTH(dtypes); i++) {
        const spec base = make(dtypes[i], 1, 1);
        add_narrow_widths(all, base);
        add_row_counts(all, base);
        add_options(all, base);
        add_layouts(all, base);
        add_pairings(all, base);
        add_special_values(all, base);
        if (dtypes[i] == RMS_F64) continue;
        add_wide_widths(all, base);
        add_modes(all, base);
    }
    add_mixed_dtypes(all, make(RMS_F32, 1, 1));
    add_mixed_dtypes(all, with_residual(make(RMS_F32, 1, 1)));
    add_large(all, make);
}

/* Each output over each input. */
static void add_gated_pairings(suite *all, spec base) {
    EACH_OUTPUT (output) {
        EACH_ROLE (input) {
            spec s = with_residual(sized(base, 3, 77));
            s.over[output] = input;
            const bool fits =
                !rms_roles[input].is_output && !is_one_row(input) && !is_one_row(output);
            if (fits && s.dtypes[output] && s.dtypes[input]) add_case(all, s);
        }
    }
    add_case(all, in_place(sized(base, 9, 264)));
}

/* Each operand alone in another dtype, or left out. */
static void add_gated_operands(suite *all, spec base) {
    EACH_ROLE (r) {
        spec s = sized(base, 3, 40);
        s.options[RMS_EARLY_ROUNDING] = s.dtypes[RMS_Y] ? RMS_BF16 : RMS_DTYPE_NONE;
        for (int i = 0; i < LENGTH(dtypes) && base.dtypes[r] && r != RMS_DWEIGHT; i++) {
            s.dtypes[r] = dtypes[i];
            add_case(all, s);
        }
        s.dtypes[r] = RMS_DTYPE_NONE;
        if (base.dtypes[r] && rms_roles[r].is_output && !rms_roles[r].is_required) add_case(all, s);
    }
    spec only_dgate = without_affine(sized(base, 3, 70));
    only_dgate.dtypes[RMS_DX] = RMS_DTYPE_NONE;
    add_case(all, only_dgate);
}

static void add_gated(suite *all, spec s) {
    static const int64_t shapes[][2] = {{1, 1},   {35, 3},  {9, 16},   {11, 67}, {37, 128},
                                        {3, 256}, {3, 261}, {2, 1032}, {1, 4096}};
    for (int i = 0; i < LENGTH(shapes); i++) add_case(all, sized(s, shapes[i][0], shapes[i][1]));
    add_variants(all, sized(s, 9, 136));
    add_case(all, with_every_option(sized(s, 3, 43)));
    add_case(all, with_groups(with_every_option(sized(s, 10, 3L * 72)), 3));
    for (fill values = SPARSE; values <= NON_FINITE; values++) {
        if (values == EXTREME_DY && s.dtypes[RMS_Y]) continue;
        add_case(all, filled(sized(s, 20, 72), values));
        add_case(all, filled(without_affine(sized(s, 20, 19)), values));
    }
    if (s.options[RMS_GATE_ACTIVATION] == RMS_SIGMOID) return;
    add_gated_pairings(all, s);
    add_gated_operands(all, s);
    for (arrangement kind = MISALIGNED; kind <= ONE_ELEMENT; kind++) {
        spec one = sized(s, 3, 32);
        one.outer[1] = 2;
        one.arranged[RMS_GATE] = kind;
        if (kind == FAR) continue;
        add_case(all, one);
        add_case(all, laid_out(sized(one, 2, 67), kind));
    }
    for (s.mode = UPWARD; s.mode <= FLUSH_TO_ZERO; s.mode++)
        add_case(all, filled(sized(s, 8, 35), NON_FINITE));
}

static void add_grouped(suite *all, spec s) {
    /* Rows, groups, and the width of one. */
    static const int64_t shapes[][3] = {{1, 2, 1},   {19, 5, 3},  {9, 40, 8},
                                        {17, 3, 17}, {3, 32, 64}, {26, 2, 128},
                                        {2, 7, 100}, {9, 3, 264}, {2, 2, 2048}};
    for (int i = 0; i < LENGTH(shapes); i++) {
        const spec one =
            with_groups(sized(s, shapes[i][0], shapes[i][1] * shapes[i][2]), shapes[i][1]);
        add_case(all, one);
        add_case(all, i % 2 ? without_affine(one) : in_place(with_every_option(one)));
    }
    s = with_groups(s, 3);
    for (fill values = SPARSE; values <= NON_FINITE; values++)
        if (values != EXTREME_DY || s.dtypes[RMS_DY])
            add_case(all, filled(sized(s, 20, 3L * 24), values));
    s.outer[0] = s.outer[1] = 2;
    for (arrangement kind = MISALIGNED; kind <= ONE_ELEMENT; kind++)
        if (kind != FAR) add_case(all, laid_out(sized(s, 3, 3L * 16), kind));
}

static void add_gates_and_groups(suite *all, spec (*make)(rms_dtype, int64_t, int64_t)) {
    for (int i = 0; i < LENGTH(dtypes); i++) {
        add_grouped(all, make(dtypes[i], 1, 1));
        for (int kind = 0; kind < 4; kind++)
            add_gated(all, with_gate(make(dtypes[i], 1, 1), kind / 2, kind % 2));
    }
    /* Enough for threads, for a cluster, and for more than one holds. */
    for (rms_gate_order order = RMS_GATE_AFTER; order <= RMS_GATE_BEFORE; order++) {
        add_case(all, with_gate(make(RMS_BF16, 300, 128), order, RMS_SILU));
        add_case(all, with_gate(make(RMS_F32, 2, 20480), order, RMS_SILU));
        add_case(all,
                 in_place(with_gate(with_residual(make(RMS_F16, 1, 135171)), order, RMS_SILU)));
    }
    add_case(all, with_groups(make(RMS_F32, 33, 2048), 4));
    add_case(all, with_groups(make(RMS_BF16, 2, 2L * 33792), 2));
}

/* Subnormals in rows that are not rescued, and an eps on either side of the test for a huge one. */
static void add_edges_of_range(suite *all, spec (*make)(rms_dtype, int64_t, int64_t)) {
    for (int i = 0; i < 2; i++) {
        const spec tiny = filled(make(dtypes[i], 9, 70), TINY);
        add_case(all, tiny);
        add_case(all, with_every_option(tiny));
        for (rms_gate_order order = RMS_GATE_AFTER; order <= RMS_GATE_BEFORE; order++)
            add_case(all, with_gate(tiny, order, RMS_SILU));
        spec huge = filled(make(RMS_F32, 20, 24), EXTREME_X);
        huge.options[RMS_EPS] = i ? 0x1.3p200 : 0x1.3p199;
        add_case(all, huge);
    }
}

static void add_all(suite *all) {
    *all = (suite){.specs = all->specs};
    add_examples(all);
    add_direction(all, forward_spec);
    add_direction(all, backward_spec);
    add_gates_and_groups(all, forward_spec);
    add_gates_and_groups(all, backward_spec);

    /* The fingerprints of the features above are published, so more of their cases go below. */
    all->in_total_only = true;
    add_case(all,
             laid_out(with_residual(backward_spec(RMS_F32, 70, 4096)), SPREAD)); /* in pieces */
    add_edges_of_range(all, forward_spec);
    add_edges_of_range(all, backward_spec);
}

static int smaller_first(const void *first, const void *second) {
    const spec *a = first, *b = second;
    const int64_t difference = count_of(a, RMS_X) - count_of(b, RMS_X);
    if (difference != 0) return difference < 0 ? -1 : 1;
    return a->place - b->place;
}

rms_status build_suite(suite *all) {
    all->specs = NULL;
    add_all(all);
    all->specs = rms_allocate((size_t)all->count, sizeof *all->specs);
    if (!all->specs) return RMS_ERROR_MEMORY;
    add_all(all);
    qsort(all->specs, (size_t)all->count, sizeof *all->specs, smaller_first);
    return RMS_OK;
}
