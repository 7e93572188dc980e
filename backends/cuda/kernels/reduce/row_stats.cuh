/* A row's stats: its rstd, its mean_g_xhat, and whether it is rescued. g is dy times the scale.
 *
 * The "exact" functions follow docs/reference/numerics.md to the letter. They work in f64, which
 * most GPUs are slow at. So the kernels first try a fast path, whose estimate gives the same bits
 * for nearly every row, and which knows when it does not.
 *
 * Each function takes a callable, for which row_sum(Term{}) is the sum of that term over the row.
 * The whole warp must call it together, so a narrow row that shares its warp with an unusual one
 * takes the extra sums too. */
#ifndef CUDA_KERNELS_REDUCE_ROW_STATS_CUH
#define CUDA_KERNELS_REDUCE_ROW_STATS_CUH

#include "kernels/reduce/pairwise.cuh"

/* Turns x into x_hat. A rescued row takes the product in f64. */
template <int N> DEVICE void normalize(float (&x)[N], row_stats stats) {
#pragma unroll
    for (float &value : x) {
        value = stats.rescued ? static_cast<float>(value * stats.rstd)
                              : value * static_cast<float>(stats.rstd);
    }
}

/* --- The terms that can be summed. Each `next` gives a chain's total after one more link. --- */

template <class Real> struct Squares {
    using Sum = Real;
    DEVICE static Sum next(Sum sum, float x, float) { return fma(Real{x}, Real{x}, sum); }
};

template <class Real> struct Products {
    using Sum = Real;
    DEVICE static Sum next(Sum sum, float x, float g) { return fma(Real{g}, Real{x}, sum); }
};

struct SquaresAndProducts {
    using Sum = Two<float>;
    DEVICE static Sum next(Sum sum, float x, float g) {
        return {fmaf(x, x, sum.first), fmaf(g, x, sum.second)};
    }
};

/* Its sum is above 0 if there is a column where x and g are both nonzero. That tells a sum of
 * products that has underflowed from one that really is 0, since a minimum cannot underflow. */
struct BothNonzero {
    using Sum = float;
    DEVICE static Sum next(Sum sum, float x, float g) { return sum + fminf(fabsf(x), fabsf(g)); }
};

/* The running totals of a thread's chains. */
template <int Count, class Term> struct Chains {
    typename Term::Sum totals[Count] = {};

    /* Takes the next links of every chain. Squares ignore g. */
    template <int N> DEVICE void add(const float (&x)[N], const float (&g)[N]) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            auto &total = totals[i % Count];
            total = Term::next(total, x[i], g[i]);
        }
    }
};

/* --- The tests of "Rescued rows" in docs/reference/numerics.md --- */

constexpr double min_mean_square = MIN_MEAN_SQUARE, max_mean_square = 0x1p200;
constexpr double min_mean_g_x = 0x1p-100, max_mean_g_xhat = 0x1p70;

/* Like && and ||, but with no branch for each condition. */
template <class... Bool> DEVICE bool all_of(Bool... conditions) { return (conditions & ...) != 0; }
template <class... Bool> DEVICE bool any_of(Bool... conditions) { return (conditions | ...) != 0; }

/* In this file, a mean square always has eps added. */
DEVICE double mean_square_of(const norm_params &params, double sum_of_squares) {
    return fma(sum_of_squares, params.inverse_width, params.eps);
}

DEVICE bool is_out_of_range(double mean_square, double least = min_mean_square) {
    return any_of((mean_square < least), (mean_square > max_mean_square));
}

DEVICE bool may_underflow(double mean_g_x) { return fabs(mean_g_x) < min_mean_g_x; }

/* --- Exact stats --- */

/* Only a clamped L2 statistic has a min_norm that any row can be under. */
struct ClampedMeanSquare {
    double value;
    bool is_clamped;

    DEVICE ClampedMeanSquare(const norm_params &params, double sum_of_squares) {
        const double unclamped = mean_square_of(params, sum_of_squares);
        const double least = params.min_norm * params.min_norm;
        is_clamped = unclamped < least;
        value = is_clamped ? least : unclamped;
    }
};

template <class RowSum>
DEVICE row_stats exact_forward_stats(const norm_params &params, RowSum row_sum) {
    double mean_square = ClampedMeanSquare(params, row_sum(Squares<float>{})).value;
    const bool rescued = is_out_of_range(mean_square);
    if (any_in_warp(rescued)) {
        const double in_f64 = ClampedMeanSquare(params, row_sum(Squares<double>{})).value;
        if (rescued) mean_square = in_f64;
    }
    return {1 / sqrt(mean_square), 0, rescued};
}

template <class RowSum>
DEVICE row_stats exact_backward_stats(const norm_params &params, RowSum row_sum) {
    const Two<float> sums = row_sum(SquaresAndProducts{});
    const ClampedMeanSquare mean_square(params, sums.first);
    double rstd = 1 / sqrt(mean_square.value), mean_g_x = sums.second * params.inverse_width;
    bool is_clamped = mean_square.is_clamped;
    const auto mean_g_xhat = [&] { return is_clamped ? 0 : mean_g_x * rstd; };
    bool rescued = is_out_of_range(mean_square.value) || !(fabs(mean_g_xhat()) <= max_mean_g_xhat);
    const bool is_tiny = may_underflow(mean_g_x);
    if (any_in_warp(is_tiny) && row_sum(BothNonzero{}) > 0 && is_tiny) rescued = true;
    if (any_in_warp(rescued)) {
        const ClampedMeanSquare in_f64(params, row_sum(Squares<double>{}));
        const double rstd_in_f64 = 1 / sqrt(in_f64.value);
        if (rescued) {
            rstd = rstd_in_f64;
            is_clamped = in_f64.is_clamped;
        }
        const double mean_in_f64 = row_sum(Products<double>{}) * params.inverse_width;
        if (rescued) mean_g_x = mean_in_f64;
    }
    return {rstd, mean_g_xhat(), rescued};
}

template <rms_direction Direction, class RowSum>
DEVICE row_stats compute_stats(const norm_params &params, RowSum row_sum) {
    if constexpr (Direction == RMS_FORWARD) {
        return exact_forward_stats(params, row_sum);
    } else {
        return exact_backward_stats(params, row_sum);
    }
}

/* --- Estimated stats ---
 *
 * These take a reciprocal square root, which is a third of the work of 1 / sqrt and within 3 ulp of
 * it. A row that is not rescued uses its stats only as f32, so the estimate serves unless it is
 * near a tie between two f32 values. They return false if any row of the warp needs exact stats,
 * as a clamped row does too. */

/* Whether a few ulp of f64 could change how a value in f32's normal range rounds to f32. That is so
 * if the bits that rounding drops are within `margin` of half an ulp of f32. */
DEVICE bool is_near_tie(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    /* Both are in ulp of f64, which has 29 more bits of fraction. */
    constexpr uint32_t margin = 32, ulp_of_f32 = 1U << 29;
    return (static_cast<uint32_t>(bits) + ulp_of_f32 / 2 + margin) % ulp_of_f32 <= 2 * margin;
}

template <class RowSum>
DEVICE bool estimate_forward_stats(const norm_params &params, bool has_row, RowSum row_sum,
                                   row_stats &stats) {
    const double mean_square = mean_square_of(params, row_sum(Squares<float>{}));
    stats = {rsqrt_in_range(mean_square), 0, false};
    const bool is_unusual =
        any_of(is_out_of_range(mean_square, params.min_fast_mean_square), is_near_tie(stats.rstd));
    return !any_in_warp(all_of(has_row, is_unusual));
}

template <class RowSum>
DEVICE bool estimate_backward_stats(const norm_params &params, bool has_row, RowSum row_sum,
                                    row_stats &stats) {
    const Two<float> sums = row_sum(SquaresAndProducts{});
    const double mean_square = mean_square_of(params, sums.first);
    const double rstd = rsqrt_in_range(mean_square);
    const double mean_g_x = sums.second * params.inverse_width, mean_g_xhat = mean_g_x * rstd;
    stats = {rstd, mean_g_xhat, false};

    /* From f32's least normal value to well short of where a row is rescued. A NaN is outside. */
    const bool is_moderate =
        all_of(fabs(mean_g_xhat) >= 0x1p-126, fabs(mean_g_xhat) <= max_mean_g_xhat / 2);
    const bool has_unusual_rstd =
        any_of(is_out_of_range(mean_square, params.min_fast_mean_square), is_near_tie(rstd));
    const bool has_unusual_mean =
        any_of(may_underflow(mean_g_x), !is_moderate, is_near_tie(mean_g_xhat));
    if (!RARELY(any_in_warp(all_of(has_row, any_of(has_unusual_rstd, has_unusual_mean)))))
        return true;

    /* A row whose x or dy is all zeros looks like an underflow above, but its mean_g_xhat is
     * exactly 0. Padded batches have many such rows, so they must stay on the fast path. */
    const bool has_no_products = all_of(row_sum(BothNonzero{}) == 0, mean_g_xhat == 0);
    return !any_in_warp(has_row && (has_unusual_rstd || (has_unusual_mean && !has_no_products)));
}

template <rms_direction Direction, class RowSum>
DEVICE bool estimate_stats(const norm_params &params, bool has_row, RowSum row_sum,
                           row_stats &stats) {
    if constexpr (Direction == RMS_FORWARD) {
        return estimate_forward_stats(params, has_row, row_sum, stats);
    } else {
        return estimate_backward_stats(params, has_row, row_sum, stats);
    }
}

/* --- For forward_rows and backward_rows, which may have been given the stats by finish_rows --- */

/* The index of this block's group of a row in the sums and the stats. It fits in 32 bits, since no
 * GPU has the memory for 2^32 rows that are too wide for the chip. */
DEVICE uint32_t stats_index(const norm_params &params, uint32_t row) {
    return blockIdx.z * params.rows + row;
}

DEVICE row_stats *stored_stats(const norm_params &params, rms_direction direction) {
    return direction == RMS_FORWARD ? params.forward_stats : params.backward_stats;
}

/* Returns false if any row of the warp must leave the fast path. */
template <class Tiling, rms_direction Direction, class RowSum>
DEVICE bool try_fast_stats(const norm_params &params, uint32_t row, RowSum row_sum,
                           row_stats &stats) {
    const row_stats *stored = stored_stats(params, Direction);
    if (Tiling::has_slices && stored) {
        stats = load<row_stats>(stored + stats_index(params, row));
        return !any_in_warp(stats.rescued);
    }
    return estimate_stats<Direction>(params, row < params.rows, row_sum, stats);
}

template <class Tiling, rms_direction Direction, class RowSum>
DEVICE row_stats exact_stats(const norm_params &params, uint32_t row, RowSum row_sum) {
    const row_stats *stored = stored_stats(params, Direction);
    if (Tiling::has_slices && stored) return load<row_stats>(stored + stats_index(params, row));
    return compute_stats<Direction>(params, row_sum);
}

#endif
