/* Undoing a rounding must give every real that rounds to a value, and no other. */
#include "check/explain/formula/rounding.h"

#include "suite.h"
#include "tests/check/explain/fixtures/random.h"

static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16};

/* A positive value of the dtype. One in four is a power of two, where the gap changes, and some are
 * subnormal. */
static double draw_value(rms_dtype dtype) {
    const int lowest = ilogb(smallest_subnormal(dtype)), highest = ilogb(largest_finite(dtype));
    const int exponent = lowest + (int)random_below(highest - lowest);
    const double significand = one_in(4) ? 1 : 1 + random_uniform();
    return round_to(ldexp(significand, exponent), dtype);
}

TEST(the_interval_of_a_rounded_value_ends_where_the_rounding_changes) {
    seed_random(1);
    int wrong = 0;
    for (int i = 0; i < 30000; i++) {
        const rms_dtype dtype = dtypes[i % LENGTH(dtypes)];
        const double value = draw_value(dtype);
        const interval reals = reals_rounding_to(value, value, dtype, false);
        const bool holds_all = rms_round(nextafter(reals.low, 0), dtype) < value &&
                               rms_round(nextafter(reals.high, INFINITY), dtype) > value;
        const bool holds_no_other = rms_round(nextafter(reals.low, INFINITY), dtype) == value &&
                                    rms_round(nextafter(reals.high, 0), dtype) == value;
        if (!holds_all || !holds_no_other) wrong++;
    }
    CHECK(wrong == 0);
}

TEST(the_interval_of_a_truncated_value_ends_at_the_next_value) {
    seed_random(2);
    int wrong = 0;
    for (int i = 0; i < 30000; i++) {
        const rms_dtype dtype = dtypes[i % LENGTH(dtypes)];
        const double value = draw_value(dtype);
        const interval reals = reals_rounding_to(value, value, dtype, true);
        const double next = rms_decode(rms_encode(value, dtype) + 1, dtype);
        if (reals.low != value || reals.high != next ||
            round_toward_zero(nextafter(next, 0), dtype) != value)
            wrong++;
    }
    CHECK(wrong == 0);
}

TEST(an_interval_between_two_values_of_a_dtype_cannot_be_a_rounded_value) {
    const double ulp = 0x1p-7; /* of bf16, from 1 to 2 */
    CHECK(is_empty(undo_rounding((interval){1 + ulp / 4, 1 + ulp / 2}, RMS_BF16, false)));
    const interval reals =
        undo_signed_rounding((interval){-1 - ulp * 1.5, -1 - ulp / 2}, RMS_BF16, false);
    CHECK(reals.low == -1 - ulp * 1.5 && reals.high == -1 - ulp / 2);
}
