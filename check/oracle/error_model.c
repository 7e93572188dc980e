#include "check/oracle/error_model.h"

#include <float.h>
#include <math.h>

/* A cap on the depth for a case with ordinary random values. On the widest rows, the worst-case
 * bound of a sequential sum would allow dx to be 7% off. On random values, no order of summation
 * comes near the error of this many roundings. */
enum { MAX_TYPICAL_DEPTH = 1 << 15 };

/* RMS_PROMISE_ACCURATE promises this of y on random values. */
enum { ACCURATE_Y_ULP = 6 };

static int ceil_log2(int64_t n) { return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0; }

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* The roundings that one term goes through in the order of summation that
 * docs/reference/numerics.md specifies. That page defines its three stages: the chains, the pairs
 * and the fold. */
static double specified_row_depth(int64_t width) {
    enum { SEGMENT = 256, IN_CHAIN = 4, IN_PAIRS_OF_ONE_SEGMENT = 2, IN_FOLD = 4 };
    const int in_pairs = IN_PAIRS_OF_ONE_SEGMENT + ceil_log2(ceil_div(width, SEGMENT));
    return IN_CHAIN + in_pairs + IN_FOLD;
}

/* For dweight, the specified order cuts the rows into at most this many blocks. Each block has a
 * row of partial sums, so wider rows get fewer blocks. */
static int64_t most_blocks(int64_t width) {
    enum { LOG2_OF_ALL_PARTIAL_SUMS = 21, LEAST_CAP = 256, GREATEST_CAP = 8192 };
    const double cap = exp2(LOG2_OF_ALL_PARTIAL_SUMS - ceil_log2(width));
    return (int64_t)fmin(fmax(cap, LEAST_CAP), GREATEST_CAP);
}

/* A block's rows are added in turn, and then the blocks are added in pairs. */
double reduction_depth(const error_model *model, int64_t rows) {
    enum { FEWEST_BLOCK_ROWS = 8 };
    int64_t block_rows = ceil_div(rows, model->most_blocks);
    if (block_rows < FEWEST_BLOCK_ROWS) block_rows = FEWEST_BLOCK_ROWS;
    return (double)block_rows + ceil_log2(ceil_div(rows, block_rows));
}

error_model error_model_for(const case_spec *spec, int64_t group_width, uint32_t promises) {
    /* A device that promises no accuracy gets the depths that docs/reference/numerics.md allows any
     * order of additions: d = n + 8, and all rows in one block. */
    error_model model = {
        .row_depth = (double)group_width + 8, .most_blocks = 1, .max_y_ulp = INFINITY};
    if (has_only_f64(spec)) {
        /* No promise covers f64. The reference errs as much as the backend, so both are doubled. */
        model.roundoff = 2 * 0x1p-53;
        model.underflow = 2 * 0x1p-1074;
        model.largest = DBL_MAX;
        return model;
    }

    model.roundoff = 0x1p-24;
    model.underflow = 0x1p-149;
    model.largest = FLT_MAX;
    if (promises & RMS_FLUSHES_SUBNORMALS) {
        model.underflow = 0x1p-126;
        model.flush_margin = model.underflow / model.roundoff;
    }
    if (promises & RMS_PROMISE_ACCURATE) {
        model.row_depth = specified_row_depth(group_width);
        model.most_blocks = most_blocks(group_width);
        if (spec->is_typical) model.max_y_ulp = ACCURATE_Y_ULP;
    }
    if (spec->is_typical) model.row_depth = fmin(model.row_depth, MAX_TYPICAL_DEPTH);
    return model;
}
