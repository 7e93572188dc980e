#include "closeness.h"

#include <stdio.h>

void finish_row(closeness *c) {
    if (c->row_error > MATERIAL_ERROR * c->row_size && c->row_error > c->worst_error) {
        c->worst_error = c->row_error;
        c->worst_share = c->row_error / c->row_size;
    }
    c->total_size += c->row_size;
    c->rows += c->row_size > 0;
    c->row_size = c->row_error = 0;
}

bool is_materially_off(const closeness *c) {
    return c->rows == 0 ? c->worst_error > 0
                        : c->worst_error > MATERIAL_ERROR * c->total_size / (double)c->rows;
}

bool is_inconclusive(const closeness *c) { return c->rows == 0 || is_materially_off(c); }

static const char *inputs_that_round_less(rms_role result) {
    switch (result) {
    case RMS_DX:
    case RMS_DGATE:
        return "try a random dy with values near 1, on rows of 8 to 65536 random values";
    case RMS_DWEIGHT: return "try a random dy with values near 1, on fewer rows of random values";
    default: return "try a weight near 1, on rows of up to 65536 random values near 1";
    }
}

doubt doubt_about(const closeness *c, rms_role result) {
    const char *name = rms_roles[result].field.name;
    doubt found = {.advice = inputs_that_round_less(result)};
    if (c->rows == 0) {
        (void)snprintf(found.reason, sizeof found.reason,
                       "a right %s holds only zeros or values that are not finite, so these "
                       "inputs cannot tell a right engine from a wrong one",
                       name);
        found.advice = "try inputs that all hold random values near 1";
    } else {
        (void)snprintf(found.reason, sizeof found.reason,
                       "%s is off by %s%.0f%%, but on these inputs rounding alone could do that",
                       name, c->worst_share > 1 ? "over " : "", 100 * fmin(c->worst_share, 1));
    }
    return found;
}
