/* A row's r and c, and whether it is rescued, as docs/numerics.md defines them. */
#ifndef CUDA_STATISTIC_CUH
#define CUDA_STATISTIC_CUH

#include "team.cuh"

/* What a chain can add up. Each gives the chain after one more element. */
template <class T> struct Squares {
    using Sum = T;
    DEVICE static T next(T sum, float x, float) { return fma(T{x}, T{x}, sum); }
};

template <class T> struct Products {
    using Sum = T;
    DEVICE static T next(T sum, float x, float g) { return fma(T{g}, T{x}, sum); }
};

struct SquaresAndProducts {
    using Sum = Two<float>;
    DEVICE static Sum next(Sum sum, float x, float g) {
        return {fmaf(x, x, sum.first), fmaf(g, x, sum.second)};
    }
};

/* Above 0 if x and g are both nonzero anywhere. */
struct Overlap {
    using Sum = float;
    DEVICE static float next(float sum, float x, float g) {
        return sum + fminf(fabsf(x), fabsf(g));
    }
};

template <class Term> struct Chains {
    typename Term::Sum lanes[8] = {};

    DEVICE void add(int element, float x, float g) {
        lanes[element % 8] = Term::next(lanes[element % 8], x, g);
    }
};

/* Where this block's group of a row is in `sums` and `statistics`. No GPU has the memory for 2^32
 * of those. */
DEVICE uint32_t statistic_index(const norm_job &job, uint32_t row) {
    return blockIdx.z * job.rows + row;
}

DEVICE double mean_square(const norm_job &job, double squares) {
    return fma(squares, job.inverse_width, job.eps);
}

DEVICE bool out_of_range(double m) { return m < 0x1p-100 || m > 0x1p200; }

/* Whether a few ulp of f64 could change how a value rounds to f32, or compares with a power of two.
 */
DEVICE bool is_borderline(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    constexpr uint32_t margin = 32, half_ulp_of_f32 = 1U << 28;
    return (static_cast<uint32_t>(bits) + margin) % half_ulp_of_f32 <= 2 * margin;
}

/* Turns x into xhat. */
DEVICE void normalize(float (&x)[8], row_statistic statistic) {
    if (statistic.rescued) {
#pragma unroll
        for (int e = 0; e < 8; e++) x[e] = static_cast<float>(x[e] * statistic.r);
    } else {
#pragma unroll
        for (int e = 0; e < 8; e++) x[e] *= static_cast<float>(statistic.r);
    }
}

/* In both functions, dot(Term{}) is that sum over the row. The whole warp must call it together, so
 * narrow rows that share a warp with a rescued one take its sums too, and drop them.
 *
 * f64 is slow on most GPUs. rsqrt takes a third of the work of 1 / sqrt and is within 3 ulp of it,
 * and an ordinary row uses r and c only as f32, so that serves unless they are borderline. */
template <class Dot> DEVICE row_statistic forward_statistic(const norm_job &job, Dot dot) {
    double m = mean_square(job, dot(Squares<float>{}));
    const bool rescued = out_of_range(m);
    const double estimate = rsqrt(m);
    if (!any_in_warp(rescued || is_borderline(estimate))) return {estimate, 0, 0};

    if (any_in_warp(rescued)) {
        const double exact = mean_square(job, dot(Squares<double>{}));
        if (rescued) m = exact;
    }
    return {1 / sqrt(m), 0, rescued};
}

/* For a rescued row, redo_in_f64 must follow. */
template <class Dot> DEVICE row_statistic backward_statistic(const norm_job &job, Dot dot) {
    const Two<float> sums = dot(SquaresAndProducts{});
    const double m = mean_square(job, sums.first), p = sums.second * job.inverse_width;
    double r = rsqrt(m);
    if (is_borderline(r) || is_borderline(p * r)) r = 1 / sqrt(m);
    row_statistic statistic = {r, p * r, out_of_range(m) || !(fabs(p * r) <= 0x1p70)};
    const bool tiny = fabs(p) < 0x1p-100;
    if (any_in_warp(tiny) && dot(Overlap{}) > 0 && tiny) statistic.rescued = 1;
    return statistic;
}

template <class Dot>
DEVICE void redo_in_f64(const norm_job &job, Dot dot, row_statistic &statistic) {
    const double r = 1 / sqrt(mean_square(job, dot(Squares<double>{})));
    if (statistic.rescued) statistic.r = r;
    const double p = dot(Products<double>{}) * job.inverse_width;
    if (statistic.rescued) statistic.c = p * statistic.r;
}

#endif
