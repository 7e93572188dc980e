/* A row's rstd and mean_g_xhat, and whether it is rescued.
 *
 * The "exact" functions follow docs/numerics.md to the letter. They work in f64, which most GPUs
 * are slow at, so the kernels first try an estimate that gives the same bits for nearly every row.
 *
 * In all of them, dot(Term{}) is that sum over the row. The whole warp must call it together, so
 * narrow rows that share a warp with an unusual one take its sums too. */
#ifndef CUDA_STATISTIC_CUH
#define CUDA_STATISTIC_CUH

#include "team.cuh"

/* What a chain can add up. Each `next` gives the chain's total after one more element. */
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

/* Above 0 if x and g are both nonzero anywhere. */
struct BothNonzero {
    using Sum = float;
    DEVICE static Sum next(Sum sum, float x, float g) { return sum + fminf(fabsf(x), fabsf(g)); }
};

/* A thread's chains. */
template <int Lanes, class Term> struct Chains {
    typename Term::Sum totals[Lanes] = {};

    /* Takes the next links of every chain. Squares ignore g. */
    template <int N> DEVICE void add(const float (&x)[N], const float (&g)[N]) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            auto &total = totals[i % Lanes];
            total = Term::next(total, x[i], g[i]);
        }
    }
};

/* Where this block's group of a row is in `sums` and `statistics`. No GPU has the memory for 2^32
 * of those. */
DEVICE uint32_t statistic_index(const norm_job &job, uint32_t row) {
    return blockIdx.z * job.rows + row;
}

/* Like && and ||, but with no branch for each condition. */
template <class... Bool> DEVICE bool all_of(Bool... conditions) { return (conditions & ...) != 0; }
template <class... Bool> DEVICE bool any_of(Bool... conditions) { return (conditions | ...) != 0; }

/* With eps added. */
DEVICE double mean_square_of(const norm_job &job, double squares) {
    return fma(squares, job.inverse_width, job.eps);
}

DEVICE bool is_outside(double value, double least, double most) {
    return any_of((value < least), (value > most));
}

DEVICE bool is_out_of_range(double mean_square) {
    return is_outside(mean_square, 0x1p-100, 0x1p200);
}

DEVICE bool may_underflow(double mean_g_x) { return fabs(mean_g_x) < 0x1p-100; }

template <class Dot> DEVICE row_statistic exact_forward_statistic(const norm_job &job, Dot dot) {
    double mean_square = mean_square_of(job, dot(Squares<float>{}));
    const bool rescued = is_out_of_range(mean_square);
    if (any_in_warp(rescued)) {
        const double in_f64 = mean_square_of(job, dot(Squares<double>{}));
        if (rescued) mean_square = in_f64;
    }
    return {1 / sqrt(mean_square), 0, rescued};
}

template <class Dot> DEVICE row_statistic exact_backward_statistic(const norm_job &job, Dot dot) {
    const Two<float> sums = dot(SquaresAndProducts{});
    const double mean_square = mean_square_of(job, sums.first);
    double rstd = 1 / sqrt(mean_square), mean_g_x = sums.second * job.inverse_width;
    bool rescued = is_out_of_range(mean_square) || !(fabs(mean_g_x * rstd) <= 0x1p70);
    const bool tiny = may_underflow(mean_g_x);
    if (any_in_warp(tiny) && dot(BothNonzero{}) > 0 && tiny) rescued = true;
    if (any_in_warp(rescued)) {
        const double rstd_in_f64 = 1 / sqrt(mean_square_of(job, dot(Squares<double>{})));
        if (rescued) rstd = rstd_in_f64;
        const double mean_in_f64 = dot(Products<double>{}) * job.inverse_width;
        if (rescued) mean_g_x = mean_in_f64;
    }
    return {rstd, mean_g_x * rstd, rescued};
}

/* Whether a few ulp of f64 could change how a value in f32's normal range rounds to f32. */
DEVICE bool is_near_tie(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    constexpr uint32_t margin = 32, ulp_of_f32 = 1U << 29;
    return (static_cast<uint32_t>(bits) + ulp_of_f32 / 2 + margin) % ulp_of_f32 <= 2 * margin;
}

/* The estimates take a reciprocal square root, which is a third of the work of 1 / sqrt and within
 * 3 ulp of it. A row that is not rescued uses its statistic only as f32, so that serves unless it
 * is near a tie. They return false if any row of the warp needs the exact statistic. */
template <class Dot>
DEVICE bool estimate_forward_statistic(const norm_job &job, bool has_row, Dot dot,
                                       row_statistic &statistic) {
    const double mean_square = mean_square_of(job, dot(Squares<float>{}));
    statistic = {rsqrt_in_range(mean_square), 0, 0};
    const bool is_unusual = any_of(is_out_of_range(mean_square), is_near_tie(statistic.rstd));
    return !any_in_warp(all_of(has_row, is_unusual));
}

template <class Dot>
DEVICE bool estimate_backward_statistic(const norm_job &job, bool has_row, Dot dot,
                                        row_statistic &statistic) {
    const Two<float> sums = dot(SquaresAndProducts{});
    const double mean_square = mean_square_of(job, sums.first), rstd = rsqrt_in_range(mean_square);
    const double mean_g_x = sums.second * job.inverse_width, mean_g_xhat = mean_g_x * rstd;
    statistic = {rstd, mean_g_xhat, 0};

    /* From f32's least normal value to well short of where a row is rescued. A NaN is outside. */
    const bool is_moderate = all_of(fabs(mean_g_xhat) >= 0x1p-126, fabs(mean_g_xhat) <= 0x1p69);
    const bool has_unusual_rstd = any_of(is_out_of_range(mean_square), is_near_tie(rstd));
    const bool has_unusual_mean =
        any_of(may_underflow(mean_g_x), !is_moderate, is_near_tie(mean_g_xhat));
    if (!RARELY(any_in_warp(all_of(has_row, any_of(has_unusual_rstd, has_unusual_mean)))))
        return true;

    /* Padding is common: a row whose x or dy is all zeros. Its mean_g_xhat is exactly 0. */
    const bool has_no_products = all_of(dot(BothNonzero{}) == 0, mean_g_xhat == 0);
    return !any_in_warp(has_row && (has_unusual_rstd || (has_unusual_mean && !has_no_products)));
}

/* For forward_rows and backward_rows, which may have been given the statistic by finish_rows. The
 * first returns false if any row of the warp needs the second. */
template <class T, rms_direction Direction, class Dot>
DEVICE bool find_ordinary_statistic(const norm_job &job, uint32_t row, Dot dot,
                                    row_statistic &statistic) {
    if (T::has_slices && job.statistics) {
        statistic = load<row_statistic>(job.statistics + statistic_index(job, row));
        return !any_in_warp(statistic.rescued);
    }
    if constexpr (Direction == RMS_FORWARD) {
        return estimate_forward_statistic(job, row < job.rows, dot, statistic);
    } else {
        return estimate_backward_statistic(job, row < job.rows, dot, statistic);
    }
}

template <class T, rms_direction Direction, class Dot>
DEVICE row_statistic find_any_statistic(const norm_job &job, uint32_t row, Dot dot) {
    if (T::has_slices && job.statistics)
        return load<row_statistic>(job.statistics + statistic_index(job, row));
    if constexpr (Direction == RMS_FORWARD) {
        return exact_forward_statistic(job, dot);
    } else {
        return exact_backward_statistic(job, dot);
    }
}

#endif
