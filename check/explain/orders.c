/* How far a sound sum of squares can move a row's r. The bound for the worst case, n/2 roundings,
 * would hide a division by n - 1, so the allowance is measured on the row itself. */
#include "grid.h"

/* Six standard deviations of n additions that each round at the size of the total, and the few
 * roundings from there to r. */
double noise_of(const span *s, double u) {
    return (8 + 1.75 * sqrt((double)(s->end - s->start))) * u + s->input_error;
}

/* Whether a lane of a common count would have met this square just before. */
static bool repeats(const span *s, int64_t i) {
    static const int lags[] = {1, 2, 3, 4, 8, 16};
    bool found = false;
    for (int k = 0; k < LENGTH(lags); k++)
        found |= i - lags[k] >= s->start && s->p->squares[i - lags[k]] == s->p->squares[i];
    return found;
}

/* Rounding is not always noise: equal terms all round the same way, and small ones vanish beside a
 * large one. One accumulator suffers most from both. The first order starts it at 0, and its
 * prefixes stand for kernels with more lanes. The second starts it at the total, as if the largest
 * terms had come first. Repeated terms may also be sorted so that none of their errors cancel. */
double drift_of(const span *s, rms_dtype dtype, double signed_errors[ORDERS]) {
    const double total = (double)s->squares;
    if (signed_errors) signed_errors[0] = signed_errors[1] = 0;
    if (!isnormal(total)) return 0;
    /* Leaving the range of f32 is a fault of its own. */
    const double scale = dtype == RMS_F16 ? 1 : ldexp(1, -ilogb(total));
    const double start = round_to(total * scale, dtype);
    double sums[ORDERS] = {0, start}, worst = 0, repeated = 0;
    long double exact = 0;
    for (int64_t i = s->start; i < s->end; i++) {
        const double square = s->p->squares[i] * scale, before = sums[1];
        for (int k = 0; k < ORDERS; k++)
            sums[k] = round_to(sums[k] + round_to(square, dtype), dtype);
        exact += square;
        if (dtype == s->arithmetic && repeats(s, i)) repeated += fabs(sums[1] - before - square);
        if (i % 16 == 0 && sums[0] > 0 && isfinite(sums[0]))
            worst = most(worst, fabs((double)(exact - sums[0]) / sums[0]));
    }
    sums[1] -= start;
    for (int k = 0; k < ORDERS; k++) {
        const double error = (double)(exact - sums[k]) / (k ? (double)exact : sums[k]);
        if (isfinite(error)) worst = most(worst, fabs(error));
        if (signed_errors && isfinite(error)) signed_errors[k] = error / 2;
    }
    return most(worst, repeated / start); /* of the sum, which is twice that of r */
}
