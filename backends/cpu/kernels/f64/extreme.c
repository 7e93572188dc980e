#include "extreme.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "../statistic.h"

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

static quad get(line row, int64_t i, double if_absent) {
    return is_present(row) ? rms_load((const void *)row.address, row.dtype, i) : if_absent;
}

static void set_if_present(line row, int64_t i, quad value) {
    if (is_present(row)) rms_store((void *)row.address, row.dtype, i, (double)value);
}

static quad scale_at(const f64_row *row, int64_t i) {
    return get(row->weight, i, 1) + offset_to_add(row->weight_offset);
}

static void add_to_dweight(const f64_row *row, int64_t i, quad term) {
    if (fabs((double)term) < MIN_LARGE_TERM) {
        ((double *)row->dweight_partial)[i] += (double)term;
    } else {
        row->large_dweight_terms[i] += (double)(term / LARGE_TERM_UNIT);
    }
}

void compute_extreme_row(const f64_row *row) {
    quad squares = 0, products = 0;
    for (int64_t i = 0; i < row->width; i++) {
        const quad value = get(row->x, i, 0);
        squares += value * value;
        products += get(row->dy, i, 0) * scale_at(row, i) * value;
    }
    const statistic_terms terms = terms_of(row->statistic, row->eps, row->width);
    const quad count = row->statistic == RMS_STATISTIC_RMS ? row->width : 1;
    const bool is_clamped = squares < terms.floor;
    const quad rstd = inverse_sqrt(is_clamped ? terms.floor : squares / count + terms.addend);
    const quad mean_g_xhat = is_clamped ? 0 : products / count * rstd;

    for (int64_t i = 0; i < row->width; i++) {
        const quad scale = scale_at(row, i);
        quad x_hat = get(row->x, i, 0) * rstd;
        if (is_present(row->dy)) {
            const quad gradient = get(row->dy, i, 0);
            if (row->dweight_partial) add_to_dweight(row, i, gradient * x_hat);
            set_if_present(row->weighted, i, x_hat * scale);
            const quad projected_g = gradient * scale - x_hat * mean_g_xhat;
            set_if_present(row->out, i, projected_g * rstd + get(row->dsum, i, -0.0));
        } else {
            if (row->early_rounding) x_hat = rms_round((double)x_hat, row->early_rounding);
            set_if_present(row->out, i, x_hat * scale);
        }
    }
}
