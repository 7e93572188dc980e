/* Computes one norm row in f64. Two kinds of row come here:
 *
 *   - A rescued row of an f32 call. Its bits are defined under "Rescued rows" in
 *     docs/reference/numerics.md: scale, g and x_hat are still rounded to f32, and so is its part
 *     of dweight.
 *   - Every row of a call that has an f64 operand. If its values are so large or small that even
 *     f64 could overflow or underflow, it goes on to extreme.c. */
#ifndef CPU_KERNELS_F64_NORM_H
#define CPU_KERNELS_F64_NORM_H

#include "extreme.h"
#include "safe_range.h"
#include "sum.h"
#include "write.h"

static void compute_rescued_row(const f64_row *row) {
    uint64_t marks;
    const row_statistics statistics = statistics_in_f64(row, &marks);
    write_rescued_row(row, statistics.rstd, statistics.mean_g_xhat);
}

/* For a call with an f64 operand. `scale_is_extreme` is what has_extreme_scale gave. */
static void compute_f64_row(const f64_row *row, bool scale_is_extreme) {
    uint64_t marks;
    const row_statistics statistics = statistics_in_f64(row, &marks);
    if (scale_is_extreme || has_extreme_inputs(row, statistics.mean_square, marks)) {
        compute_extreme_row(row);
    } else {
        write_f64_row(row, statistics.rstd, statistics.mean_g_xhat);
    }
}

#endif
