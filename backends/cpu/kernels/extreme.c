#include "extreme.h"

#include <math.h>

/* Where there is no __float128, as on AArch64, long double is that format. */
#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 quad;
#else
typedef long double quad;
#endif

/* A term of dweight from this size on is large. Any number of smaller ones can be added in f64. */
#define MIN_LARGE_TERM 0x1p900

/* 1 / sqrt(value), to f64's precision, which is all that a result keeps. A square root in quad
 * would need another library, so this scales the value into f64's range by even powers of two. */
static quad inverse_sqrt(quad value) {
    /* A mean square is within about 2^±2200. The limit ends the loop for 0 and for infinity. */
    const int max_steps = 4;
    quad result_factor = 1;
    for (int step = 0; step < max_steps && (value > 0x1p600 || value < 0x1p-600); step++) {
        const double root_of_factor = value > 1 ? 0x1p-300 : 0x1p300;
        result_factor *= root_of_factor;
        value *= root_of_factor * root_of_factor;
    }
    return result_factor / sqrt((double)value);
}

static quad get(row_view row, int64_t i, double if_absent) {
    return is_present(row) ? rms_load((const void *)row.address, row.dtype, i) : if_absent;
}

static void set_if_present(row_view row, int64_t i, quad value) {
    if (is_present(row)) rms_store((void *)row.address, row.dtype, i, (double)value);
}

static quad scale_at(const cpu_plan *plan, row_view weight, int64_t i) {
    const quad value = get(weight, i, 1);
    return plan->format.adds_weight_offset ? value + plan->call->weight_offset : value;
}

static void add_to_dweight(const cpu_plan *plan, double *partial, int64_t i, quad term) {
    double *large_terms = partial + plan->dweight.group_bytes / 2 / (int64_t)sizeof(double);
    if (fabs((double)term) < MIN_LARGE_TERM) {
        partial[i] += (double)term;
    } else {
        large_terms[i] += (double)(term / LARGE_TERM_UNIT);
    }
}

void compute_extreme_row(const cpu_plan *plan, const norm_row *row, double *dweight_partial) {
    const norm_format *format = &plan->format;
    const row_view x = view_of(row, format, X), weight = view_of(row, format, WEIGHT);
    const row_view dy = view_of(row, format, DY), dsum = view_of(row, format, DSUM);
    const row_view out = view_of(row, format, OUT), weighted = view_of(row, format, WEIGHTED);

    quad squares = 0, products = 0;
    for (int64_t i = 0; i < plan->width; i++) {
        const quad value = get(x, i, 0);
        squares += value * value;
        products += get(dy, i, 0) * scale_at(plan, weight, i) * value;
    }
    const quad rstd = inverse_sqrt(squares / plan->width + plan->call->eps);
    const quad mean_g_xhat = products / plan->width * rstd;

    for (int64_t i = 0; i < plan->width; i++) {
        const quad scale = scale_at(plan, weight, i);
        quad x_hat = get(x, i, 0) * rstd;
        if (is_backward(format)) {
            const quad gradient = get(dy, i, 0);
            if (dweight_partial) add_to_dweight(plan, dweight_partial, i, gradient * x_hat);
            set_if_present(weighted, i, x_hat * scale);
            const quad projected_g = gradient * scale - x_hat * mean_g_xhat;
            set_if_present(out, i, projected_g * rstd + get(dsum, i, -0.0));
        } else {
            if (format->early_rounding) x_hat = rms_round((double)x_hat, format->early_rounding);
            set_if_present(out, i, x_hat * scale);
        }
    }
}
