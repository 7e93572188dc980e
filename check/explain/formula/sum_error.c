/* How far a sound sum of squares can move a row's r. The bound for the worst case, n/2 roundings,
 * would hide a division by n - 1, so the allowance is measured on the row itself. */
#include "check/explain/formula/rounding.h"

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
double drift_of(const span *s, rms_dtype dtype) {
    enum { ORDERS = 2 };
    const double total = (double)s->squares;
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
    }
    return most(worst, repeated / start); /* of the sum, which is twice that of r */
}

/* No accumulator has a coarser step than the total. Terms far above that step round at random,
 * unless they are equal: then they err together, in every row, and the variance grows with the
 * number of equal pairs. Terms near the step lean one way, and those under half of it vanish. */
range bias_of(const span *s) {
    enum { BUCKETS = 4096, NEAR = 4, DEVIATIONS = 4 };
    const double total = (double)s->squares;
    if (!isnormal(total)) return (range){0, 0};
    const double step = 2 * unit_of(s->arithmetic), scale = ldexp(1, -ilogb(total));
    struct bucket {
        uint32_t tag, count;
    } buckets[BUCKETS] = {0};
    double pairs = 0, vanished = 0, gained = 0;
    for (int64_t i = s->start; i < s->end; i++) {
        const double steps = s->p->squares[i] * scale / step;
        if (steps < NEAR) gained += round(steps) - steps;
        if (steps <= 0.5) {
            vanished += steps;
            continue;
        }
        uint64_t bits;
        memcpy(&bits, &steps, sizeof bits);
        bits = mix_bits(bits);
        struct bucket *bucket = &buckets[bits % BUCKETS];
        if (bucket->tag != bits >> 32) *bucket = (struct bucket){(uint32_t)(bits >> 32), 0};
        pairs += 2.0 * bucket->count++;
    }
    const double shared = DEVIATIONS * sqrt(pairs / 12), of_r = step / (total * scale) / 2;
    return (range){-(shared + most(gained, 0)) * of_r, (shared + most(vanished, -gained)) * of_r};
}
