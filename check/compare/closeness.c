#include "check/compare/closeness.h"

#include <stdio.h>

#include "common/call.h"

void finish_row(closeness *sums) {
    if (sums->row_error > MATERIAL_ERROR * sums->row_size && sums->row_error > sums->worst_error) {
        sums->worst_error = sums->row_error;
        sums->worst_fraction = sums->row_error / sums->row_size;
    }
    sums->total_size += sums->row_size;
    if (sums->row_size > 0) sums->nonzero_rows++;
    sums->row_size = sums->row_error = 0;
}

bool is_materially_off(const closeness *sums) {
    if (sums->nonzero_rows == 0) return sums->worst_error > 0;
    return sums->worst_error > MATERIAL_ERROR * sums->total_size / (double)sums->nonzero_rows;
}

bool is_inconclusive(const closeness *sums) {
    return sums->nonzero_rows == 0 || is_materially_off(sums);
}

static const char *inputs_that_round_less(rms_role result) {
    if (is_reduced(result))
        return "try a random dy with values near 1, on fewer rows of random values";
    if (takes_role(RMS_BACKWARD, result))
        return "try a random dy with values near 1, on rows of 8 to 65536 random values";
    return "try a weight near 1, on rows of up to 65536 random values near 1";
}

doubt doubt_about(const closeness *sums, rms_role result) {
    doubt found;
    if (sums->nonzero_rows == 0) {
        (void)snprintf(found.reason, sizeof found.reason,
                       "a right %s holds only zeros or values that are not finite, so these "
                       "inputs cannot tell a right engine from a wrong one",
                       role_name(result));
        found.advice = "try inputs that all hold random values near 1";
    } else {
        (void)snprintf(found.reason, sizeof found.reason,
                       "%s is off by %s%.0f%%, but on these inputs rounding alone could do that",
                       role_name(result), sums->worst_fraction > 1 ? "over " : "",
                       100 * fmin(sums->worst_fraction, 1));
        found.advice = inputs_that_round_less(result);
    }
    return found;
}
