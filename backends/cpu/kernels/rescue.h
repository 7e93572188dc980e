/* Decides whether a row is rescued: computed again in f64, because its squares or products left
 * f32's range. The tests are those under "Rescued rows" in docs/reference/numerics.md, so they are
 * part of the bits. Few rows come here, but rows of zeros do, and padding makes those common. */
#ifndef CPU_KERNELS_RESCUE_H
#define CPU_KERNELS_RESCUE_H

#include <math.h>

#include "../vec/vec.h"
#include "f64/row.h"
#include "statistic.h"

#define MIN_MEAN_SQUARE 0x1p-100
#define MAX_MEAN_SQUARE 0x1p200
#define MIN_MEAN_G_X 0x1p-100
#define MAX_MEAN_G_XHAT 0x1p70

/* --- Scans of a row ---
 *
 * Without its sign, a float's bit pattern orders as its magnitude does. So these compare integers,
 * which the compiler can vectorize. */

static int32_t max_magnitude_of_32_bits(const void *elements, int64_t count) {
    const __attribute__((may_alias)) int32_t *bits = elements;
    int32_t largest = 0;
#pragma omp simd reduction(max : largest) simdlen(32)
    for (int64_t i = 0; i < count; i++) {
        const int32_t magnitude = bits[i] & INT32_MAX;
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

static int16_t max_magnitude_of_16_bits(const void *elements, int64_t count) {
    const int16_t *bits = elements;
    int16_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        const int16_t magnitude = (int16_t)(bits[i] & INT16_MAX);
        largest = (int16_t)(magnitude > largest ? magnitude : largest);
    }
    return largest;
}

typedef struct largest_element {
    bool is_zero, is_finite;
} largest_element;

OUT_OF_LINE largest_element find_largest(line row, int64_t start, int64_t count) {
    const void *elements = element_address(row, start);
    int32_t bits = 0, infinity = 0;
    switch (row.dtype) {
    case RMS_F32:
        bits = max_magnitude_of_32_bits(elements, count);
        infinity = 0x7f800000;
        break;
    case RMS_BF16:
    case RMS_F16:
        bits = max_magnitude_of_16_bits(elements, count);
        infinity = row.dtype == RMS_F16 ? 0x7c00 : 0x7f80;
        break;
    case RMS_F64:
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
    return (largest_element){.is_zero = bits == 0, .is_finite = bits < infinity};
}

static bool is_all_zeros(line row, int64_t width) { return find_largest(row, 0, width).is_zero; }

static bool is_all_finite(line row, int64_t width) {
    const int64_t chunk = 4 * SEGMENT; /* so that the scan stops soon after an infinity */
    for (int64_t start = 0; start < width; start += chunk)
        if (!find_largest(row, start, min(chunk, width - start)).is_finite) return false;
    return true;
}

static float element_as_f32(line row, int64_t i) {
    return (float)rms_load((const void *)row.address, row.dtype, i);
}

/* Whether g[i] and x[i] are both nonzero for some i. */
static bool has_nonzero_product(const f64_row *row) {
    /* The quick scans answer for the usual causes. */
    if (is_all_zeros(row->dy, row->width) || is_all_zeros(row->x, row->width)) return false;
    if (is_present(row->weight) && row->weight_offset == 0 && is_all_zeros(row->weight, row->width))
        return false;

    const float offset = (float)row->weight_offset;
    for (int64_t i = 0; i < row->width; i++) {
        const float scale = is_present(row->weight) ? element_as_f32(row->weight, i) + offset : 1;
        if (element_as_f32(row->dy, i) * scale != 0 && element_as_f32(row->x, i) != 0) return true;
    }
    return false;
}

/* Takes the row's sums in f32. In forward, `products` is 0. */
static bool needs_rescue(const f64_row *row, float squares, float products) {
    const row_statistics statistics =
        statistics_of_f32(squares, products, terms_of(row->statistic, row->eps, row->width));

    /* If x itself has a NaN or an infinity, f64 would give the same results, only more slowly. */
    const double mean_square = statistics.mean_square;
    if (isnan(mean_square)) return false;
    if (isinf(mean_square) && !is_all_finite(row->x, row->width)) return false;

    if (mean_square < MIN_MEAN_SQUARE || mean_square > MAX_MEAN_SQUARE) return true;
    if (isnan(statistics.mean_g_xhat) || fabs(statistics.mean_g_xhat) > MAX_MEAN_G_XHAT)
        return true;
    return is_present(row->dy) && fabs(statistics.mean_g_x) < MIN_MEAN_G_X &&
           has_nonzero_product(row);
}

#endif
