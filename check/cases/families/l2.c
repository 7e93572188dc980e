/* The two L2 statistics, with rows on both sides of the clamp and at it. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"

/* Ordinary rows have norms on both sides of this. */
#define EPS_AMONG_THE_NORMS 1.0

static void add_statistic(case_list *list, case_spec base, rms_statistic statistic) {
    const case_spec spec = with_statistic(base, statistic, EPS_AMONG_THE_NORMS);
    add_case(list, sized(spec, 11, 67));
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (!can_have_values(&base, special_values[i])) continue;
        const case_spec special =
            with_values(sized(spec, ROWS_FOR_EVERY_KIND, 19), special_values[i]);
        /* With no eps, nothing hides an underflow. The other rows get one that may clamp them. */
        const bool is_extreme =
            special_values[i] == VALUES_EXTREME_X || special_values[i] == VALUES_EXTREME_DY;
        add_case(list, is_extreme ? with_eps(special, 0) : special);
    }
    if (dtype_of(&base, RMS_X) != RMS_F32) return;
    add_case(list, sized(spec, 35, 3));
    add_case(list, with_eps(sized(spec, 2, 1032), 1e-6));
    add_case(list, without_affine(sized(spec, 9, 128)));
    add_case(list, in_place(with_many_options(sized(spec, 9, 24))));
    add_case(list, grouped(spec, 9, 3, 16));
    add_case(list, with_gate(sized(spec, 9, 24), RMS_GATE_BEFORE, RMS_GATE_SILU));
    add_case(list, with_gate(sized(spec, 9, 24), RMS_GATE_AFTER, RMS_GATE_SILU));
}

/* A row is rescued if eps squared is below 2^-100 or above 2^200, and may then still be clamped. */
static void add_rescued_and_clamped(case_list *list, case_spec base) {
    const case_spec extreme = with_values(sized(base, ROWS_FOR_EVERY_KIND, 8), VALUES_EXTREME_X);
    add_case(list, with_statistic(extreme, RMS_STATISTIC_L2_CLAMPED, 1e-20));
    add_case(list, with_statistic(extreme, RMS_STATISTIC_L2_CLAMPED, 1e31));
}

/* The norm of each row here is within rounding of eps, where dx jumps. */
static void add_rows_at_the_clamp(case_list *list, case_spec base) {
    static const double of_norm_5[] = {3, 4}, rounds_down[] = {1, 0x1p-14},
                        rounds_up[] = {1, 0x1.2p-12};
    const case_spec pair = with_statistic(sized(base, 1, 2), RMS_STATISTIC_L2_CLAMPED, 5);
    add_case(list, with_input(pair, RMS_X, of_norm_5));
    /* In f32, the sum of these squares falls on the other side than the exact one does. */
    add_case(list, with_eps(with_input(pair, RMS_X, rounds_down), 1 + 0x1p-30));
    add_case(list, with_eps(with_input(pair, RMS_X, rounds_up), 1 + 0x1.8p-25));
}

void add_l2_cases(case_list *list, rms_direction direction) {
    for (int i = 0; i < LENGTH(all_dtypes); i++) {
        const case_spec base = simple_case(direction, all_dtypes[i], 1, 1);
        add_statistic(list, base, RMS_STATISTIC_L2);
        add_statistic(list, base, RMS_STATISTIC_L2_CLAMPED);
    }
    const case_spec in_f32 = simple_case(direction, RMS_F32, 1, 1);
    add_rescued_and_clamped(list, in_f32);
    add_rows_at_the_clamp(list, in_f32);
    /* A row for a cluster of GPU blocks, which is clamped. */
    add_case(list, with_statistic(sized(in_f32, 1, 20480), RMS_STATISTIC_L2_CLAMPED, 1e4));
}
