/* Forwards that normalize the sum of x and the residual before it is rounded. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"

/* A backend cannot read the exact sum back from the output, and must not read an input that it has
 * already overwritten. That holds for a rescued row too, which it computes twice. */
static void add_in_place(case_list *list, case_spec spec) {
    static const struct {
        rms_role y_over, sum_over;
    } pairings[] = {{RMS_X, RMS_RESIDUAL}, {RMS_RESIDUAL, RMS_X}, {RMS_NO_ROLE, RMS_X}};
    for (int i = 0; i < LENGTH(pairings); i++) {
        spec.operands[RMS_Y].overwrites = pairings[i].y_over;
        spec.operands[RMS_SUM].overwrites = pairings[i].sum_over;
        add_case(list, sized(spec, 3, 77));
        add_case(list, with_values(sized(spec, 8, 40), VALUES_EXTREME_X));
    }
}

static void add_in_16_bits(case_list *list, case_spec spec) {
    add_case(list, sized(spec, 35, 3));
    add_case(list, sized(spec, 11, 128));
    add_case(list, in_place(sized(spec, 2, 1035)));
    add_case(list, without_affine(sized(spec, 3, 264)));
    add_case(list, with_many_options(sized(spec, 3, 43)));
    add_case(list, with_early_rounding(with_epilogue(sized(spec, 3, 40))));
    add_case(list, grouped(spec, 3, 3, 24));
    add_case(list, with_values(sized(spec, ROWS_FOR_EVERY_KIND, 9), VALUES_NON_FINITE));
}

/* Each operand alone in a wider dtype. */
static void add_mixed_dtypes(case_list *list, case_spec spec) {
    EACH_CASE_OPERAND (role, &spec) {
        add_case(list, with_dtype(spec, role, RMS_F32));
        add_case(list, with_dtype(spec, role, RMS_F64));
    }
}

static case_spec exact_sum_in(rms_dtype dtype, int64_t rows, int64_t width) {
    return with_exact_sum(simple_case(RMS_FORWARD, dtype, rows, width));
}

void add_exact_sum_cases(case_list *list) {
    for (int i = 0; i < LENGTH(dtypes_of_16_bits); i++)
        add_in_16_bits(list, exact_sum_in(dtypes_of_16_bits[i], 1, 1));
    add_case(list, exact_sum_in(RMS_F32, 3, 43));
    add_case(list, exact_sum_in(RMS_F64, 3, 43));

    const case_spec small = exact_sum_in(RMS_BF16, 3, 40);
    add_in_place(list, small);
    add_mixed_dtypes(list, small);
    add_case(list, with_layout(small, LAYOUT_MISALIGNED));
    add_case(list, with_layout(small, LAYOUT_INNER_STRIDE));
    add_case(list, in_place(sized(small, 2, 4096)));
    add_case(list, in_place(sized(small, 1, 20480)));

    /* The stored sum overflows f16, but y does not. */
    static const double large[] = {60000, -50000};
    add_case(list, with_input(with_input(exact_sum_in(RMS_F16, 1, 2), RMS_X, large), RMS_RESIDUAL,
                              large));
}
