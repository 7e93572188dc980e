/* "The statistic" of docs/reference/numerics.md: what follows, in f64, from a row's two sums. */
#ifndef CPU_KERNELS_STATISTIC_H
#define CPU_KERNELS_STATISTIC_H

#include <math.h>
#include <rmsnorm/types.h>

#include "../inline.h"

/* Each statistic is max(sum of squares * multiplier + addend, floor). */
typedef struct statistic_terms {
    double multiplier, addend, floor;
    bool has_floor;
} statistic_terms;

INLINE statistic_terms terms_of(rms_statistic statistic, double eps, int64_t width) {
    switch (statistic) {
    case RMS_STATISTIC_RMS: break;
    case RMS_STATISTIC_L2: return (statistic_terms){.multiplier = 1, .addend = eps};
    case RMS_STATISTIC_L2_CLAMPED:
        return (statistic_terms){.multiplier = 1, .floor = eps * eps, .has_floor = true};
    }
    return (statistic_terms){.multiplier = 1 / (double)width, .addend = eps};
}

/* The last two are 0 in forward. */
typedef struct row_statistics {
    double mean_square; /* with eps applied */
    double rstd;
    double mean_g_x, mean_g_xhat;
} row_statistics;

/* `products` must not be -0. */
INLINE row_statistics statistics_of(double squares, double products, statistic_terms terms) {
    const double unclamped = fma(squares, terms.multiplier, terms.addend);
    const bool is_clamped = terms.has_floor && unclamped < terms.floor;
    row_statistics made = {.mean_square = is_clamped ? terms.floor : unclamped,
                           .mean_g_x = products * terms.multiplier};
    made.rstd = 1 / sqrt(made.mean_square);
    made.mean_g_xhat = (is_clamped ? 0 : made.mean_g_x) * made.rstd;
    return made;
}

/* Adding 0 turns a sum of -0 into 0. A sum of squares is never -0. */
INLINE row_statistics statistics_of_f32(float squares, float products, statistic_terms terms) {
    return statistics_of(squares, products + 0.0F, terms);
}

#endif
