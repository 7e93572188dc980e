/* The shapes of a case's operands, which follow from the axes that each is broadcast over. */
#include "check/cases/spec.h"
#include "suite.h"

/* x has shape [2, 3, 5, 8]. */
static case_spec with_30_rows(void) {
    case_spec spec = simple_case(RMS_BACKWARD, RMS_F32, 5, 8);
    spec.outer[0] = 2;
    spec.outer[1] = 3;
    return spec;
}

TEST(the_weight_and_dweight_are_one_row) {
    const case_spec spec = with_30_rows();
    const operand_shape x = shape_of(&spec, RMS_X), dweight = shape_of(&spec, RMS_DWEIGHT);
    CHECK(!x.is_flat && x.rows == 30 && x.elements == 240);
    CHECK(dweight.is_flat && dweight.rows == 1 && dweight.elements == 8);
    CHECK(matching_row(&spec, RMS_X, 29) == 29);
    CHECK(matching_row(&spec, RMS_WEIGHT, 29) == 0);
}

TEST(an_operand_may_be_broadcast_over_only_some_axes) {
    case_spec spec = with_30_rows();
    spec.operands[RMS_WEIGHT].broadcast_axes = 1 << 1;
    const operand_shape weight = shape_of(&spec, RMS_WEIGHT);
    CHECK(weight.outer[0] == 2 && weight.outer[1] == 1 && weight.outer[2] == 5);
    CHECK(!weight.is_flat && weight.rows == 10 && weight.elements == 80);
    /* Row 28 of x is at [1, 2, 3], so it takes the weight at [1, 0, 3]. */
    CHECK(matching_row(&spec, RMS_WEIGHT, 28) == 8);
}

TEST(a_piece_has_some_rows_of_x_and_all_of_the_weight) {
    const case_spec piece = piece_of_case(with_30_rows(), 20, 4);
    CHECK(row_count(&piece) == 4 && shape_of(&piece, RMS_X).rows_of_whole == 30);
    CHECK(shape_of(&piece, RMS_X).first_row == 20 && shape_of(&piece, RMS_X).rows == 4);
    CHECK(shape_of(&piece, RMS_WEIGHT).first_row == 0 && shape_of(&piece, RMS_WEIGHT).rows == 1);
}

TEST(a_piece_holds_whole_sums_or_a_part_of_one) {
    const case_spec whole = with_modulation(with_30_rows(), RMS_WEIGHT, 1 << 0);
    const case_spec first_sum = piece_of_case(whole, 0, 29);
    CHECK(row_count(&first_sum) == 15 && rows_in_each_sum(&first_sum, RMS_DWEIGHT) == 15);
    CHECK(!continues_sums(&first_sum, RMS_DWEIGHT) && ends_sums(&first_sum, RMS_DWEIGHT));

    const case_spec start = piece_of_case(whole, 15, 12), rest = piece_of_case(whole, 25, 12);
    CHECK(row_count(&start) == 10 && row_count(&rest) == 5);
    CHECK(!continues_sums(&start, RMS_DWEIGHT) && !ends_sums(&start, RMS_DWEIGHT));
    CHECK(continues_sums(&rest, RMS_DWEIGHT) && ends_sums(&rest, RMS_DWEIGHT));
    CHECK(shape_of(&rest, RMS_DWEIGHT).first_row == 1 && shape_of(&rest, RMS_DWEIGHT).rows == 1);
}

TEST(the_core_serves_an_exact_sum_only_through_an_f32_sum) {
    const case_spec spec = with_exact_sum(simple_case(RMS_FORWARD, RMS_BF16, 1, 8));
    const uint64_t residual = RMS_FEATURE_BF16 | RMS_FEATURE_RESIDUAL;
    CHECK(!features_suffice(residual | RMS_FEATURE_F32, &spec));
    CHECK(features_suffice(residual | RMS_FEATURE_F32 | RMS_FEATURE_MIXED_DTYPES, &spec));
    CHECK(features_suffice(residual | RMS_FEATURE_EXACT_SUM, &spec));
}

TEST(a_reduced_output_makes_no_mix_of_dtypes_unless_it_is_f64) {
    const case_spec spec = simple_case(RMS_BACKWARD, RMS_BF16, 1, 8);
    const case_spec in_f64 = with_dtype(spec, RMS_DWEIGHT, RMS_F64);
    CHECK(features_needed(&spec) == RMS_FEATURE_BF16);
    CHECK(features_needed(&in_f64) ==
          (RMS_FEATURE_BF16 | RMS_FEATURE_F64 | RMS_FEATURE_MIXED_DTYPES));
}
