/* Undoing SiLU, which has two branches. */
#include "check/explain/formula/silu.h"

#include <stdlib.h>

#include "suite.h"

static bool holds(interval range, double value) { return overlap(range, (interval){value, value}); }

TEST(undoing_silu_gives_its_argument_back_and_little_else) {
    const double roundoff = 0x1p-51, minimum = -1.2784645427610738;
    for (int step = -2000; step <= 2000; step++) {
        /* The steps are finest beside the minimum, and reach from -60 to 57. */
        const double z = minimum + copysign(pow(1.012, abs(step) - 1659), step);
        const double y = z * sigmoid_of(z);
        const silu_arguments found = undo_silu((interval){y, y}, roundoff);
        const interval own = holds(found.rising, z) ? found.rising : found.falling;
        CHECK_THAT(holds(own, z) && (own.high - own.low < 1e-5 || z < -18), "%.17g", z);
        if (y > 0) CHECK(is_empty(found.falling) && fabs(inverse_silu(y) / z - 1) < 1e-14);
    }
}

TEST(silu_has_no_argument_below_its_minimum_and_two_for_zero) {
    const silu_arguments none = undo_silu((interval){-0.3, -0.279}, 0x1p-24);
    CHECK(is_empty(none.rising) && is_empty(none.falling));
    const silu_arguments zero = undo_silu((interval){-1e-40, 1e-40}, 0x1p-24);
    CHECK(holds(zero.rising, 0) && holds(zero.falling, -1e30) && !holds(zero.falling, -10));
}
