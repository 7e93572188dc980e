#include "check/explain/formula/sum_error.h"

#include "check/compare/hash.h"
#include "check/explain/formula/rounding.h"
#include "check/length.h"

/* For the steps around a sum: the products, the division by n, eps, the root and its reciprocal. */
enum { ROUNDINGS_AROUND_SUM = 8 };

double error_of_mean(const norm_group *group, double mean, double mean_magnitude) {
    const double n = (double)width_of(group);
    const double noise = (ROUNDINGS_AROUND_SUM + SUM_NOISE_ROUNDINGS * sqrt(n)) * mean_magnitude;
    /* This is the worst case, in which every addition rounds the same way. */
    const double drift = n / 2 * fabs(mean);
    return group->roundoff * (noise + drift) + group->underflow;
}

double rstd_noise(const norm_group *group, double roundoff) {
    /* A root has half the relative error of its radicand. */
    const double of_sum = SUM_NOISE_ROUNDINGS / 2 * sqrt((double)width_of(group));
    return (ROUNDINGS_AROUND_SUM + of_sum) * roundoff + group->rstd_input_error;
}

double rstd_worst_case(const norm_group *group, double roundoff) {
    return rstd_noise(group, roundoff) + (double)width_of(group) * roundoff;
}

/* Whether, in a kernel with a common number of lanes, some lane would add this square twice in a
 * row. */
static bool repeats_in_a_lane(const norm_group *group, int64_t i) {
    static const int lane_counts[] = {1, 2, 3, 4, 8, 16};
    bool repeats = false;
    for (int k = 0; k < LENGTH(lane_counts); k++) {
        const int64_t previous = i - lane_counts[k];
        repeats |= previous >= group->start && group->squares[previous] == group->squares[i];
    }
    return repeats;
}

static double worse_of(double worst, double error) {
    return isfinite(error) ? greater(worst, fabs(error)) : worst;
}

/* For a value that is known to be in the range of f32. */
static inline double round_in_range(double value, rms_dtype dtype) {
    return dtype == RMS_F32 ? (float)value : round_to(value, dtype);
}

/* Rounding is not always noise: equal terms all round the same way, and small terms vanish beside a
 * large one. A single accumulator suffers most from both, so this measures the worst of these:
 *
 *   - One accumulator that starts at 0. Its prefixes stand for the lanes of other kernels.
 *   - One that starts at the total, as if the largest terms had come first.
 *   - The errors of the repeated terms alone, as if they were sorted so that none cancel.
 *
 * The result is the relative error of the sum. rstd's error is only half of that, so using it for
 * rstd leaves a margin of two. */
static inline double measure_drift(const norm_group *group, rms_dtype dtype) {
    enum { PREFIX_STEP = 16 }; /* checking every prefix would cost a division for each element */
    const double total = (double)group->sum_of_squares;
    if (!isnormal(total)) return 0;
    /* To leave the range of f32 is a fault of its own, so the total is scaled to near 1. f16's
     * range is so small that it is part of how f16 rounds. */
    const double scale = dtype == RMS_F16 ? 1 : ldexp(1, -ilogb(total));
    const double rounded_total = round_to(total * scale, dtype);

    long double exact = 0;
    double from_zero = 0, from_total = rounded_total, repeated_errors = 0, worst = 0;
    for (int64_t i = group->start; i < group->end; i++) {
        const double square = group->squares[i] * scale, rounded = round_in_range(square, dtype);
        const double before = from_total;
        exact += square;
        from_zero = round_in_range(from_zero + rounded, dtype);
        from_total = round_in_range(from_total + rounded, dtype);
        if (dtype == group->arithmetic && repeats_in_a_lane(group, i))
            repeated_errors += fabs(from_total - before - square);
        if (i % PREFIX_STEP == 0 && from_zero > 0 && isfinite(from_zero))
            worst = greater(worst, fabs((double)(exact - from_zero) / from_zero));
    }
    worst = worse_of(worst, (double)(exact - from_zero) / from_zero);
    worst = worse_of(worst, (double)(exact - (from_total - rounded_total)) / (double)exact);
    return greater(worst, repeated_errors / rounded_total);
}

/* f32 is by far the commonest dtype here, and gets a copy in which it is a constant. */
__attribute__((flatten)) double rstd_drift(const norm_group *group, rms_dtype dtype) {
    return dtype == RMS_F32 ? measure_drift(group, RMS_F32) : measure_drift(group, dtype);
}

double rstd_tolerance(const norm_group *group) {
    return rstd_noise(group, group->roundoff) + rstd_drift(group, group->arithmetic);
}

/* Counts equal values in a fixed amount of memory. A value takes over the bucket of another that
 * hashes alike, so the counts may be too low, but those of frequent values are nearly right. */
enum { TALLY_BUCKETS = 4096 };
typedef struct tally_bucket {
    uint32_t tag, count;
} tally_bucket;

/* Adds a value, and returns how many equal ones came before it. */
static uint32_t tally(tally_bucket buckets[TALLY_BUCKETS], double value) {
    const uint64_t hash = mix_bits(bits_of_double(value));
    const uint32_t tag = (uint32_t)(hash >> 32);
    tally_bucket *bucket = &buckets[hash % TALLY_BUCKETS];
    if (bucket->tag != tag) *bucket = (tally_bucket){.tag = tag};
    return bucket->count++;
}

/* We assume that each addition rounds its term to a multiple of one ulp of the final sum, since no
 * accumulator is coarser than that. Most such errors are random, and average out over the rows.
 * Three kinds do not:
 *
 *   - Equal terms all round the same way, so their variance grows with the number of equal pairs.
 *   - Terms of a few ulp are not spread evenly between two multiples, so they round mostly one way.
 *   - Terms under half an ulp vanish. */
interval rstd_bias(const norm_group *group) {
    enum {
        FEW_ULP = 4,    /* above this, a term is about as likely to round up as down */
        DEVIATIONS = 4, /* of the error that equal terms share */
    };
    const double rounding_variance = 1.0 / 12; /* of an error that is uniform over one ulp */
    const double total = (double)group->sum_of_squares;
    if (!isnormal(total)) return (interval){0, 0};
    const double scale = ldexp(1, -ilogb(total)), ulp = 2 * unit_roundoff(group->arithmetic);

    tally_bucket buckets[TALLY_BUCKETS] = {0};
    double equal_pairs = 0, vanished = 0, gained = 0; /* the last two are in ulp */
    for (int64_t i = group->start; i < group->end; i++) {
        const double term = group->squares[i] * scale / ulp;
        if (term < FEW_ULP) gained += round(term) - term;
        if (term <= 0.5) {
            vanished += term;
        } else {
            equal_pairs += 2.0 * tally(buckets, term);
        }
    }

    /* A sum that is too large makes rstd too small, by half as much. */
    const double shared = DEVIATIONS * sqrt(equal_pairs * rounding_variance);
    const double rstd_per_ulp = ulp / (total * scale) / 2;
    return (interval){-(shared + greater(gained, 0)) * rstd_per_ulp,
                      (shared + greater(vanished, -gained)) * rstd_per_ulp};
}
