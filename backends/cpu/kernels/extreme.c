#include "row.h"

/* IEEE 754's 128-bit format. It is slow, but holds any product of a few f64 values. */
#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 quad;
#else
typedef long double quad;
#endif

/* To f64's precision, which is all that a result keeps. */
static quad inverse_root(quad mean) {
    quad factor = 1;
    for (int step = 0; step < 4 && (mean > 0x1p600 || mean < 0x1p-600); step++) {
        const double half = mean > 1 ? 0x1p-300 : 0x1p300;
        factor *= half;
        mean *= half * half;
    }
    return factor / sqrt((double)mean);
}

/* The value that stands for an operand which the call lacks. */
static quad element(const row *r, const rms_dtype *dtypes, int slot, int64_t i, double absent) {
    return dtypes[slot] ? rms_load((const void *)r->at[slot], dtypes[slot], i) : absent;
}

void compute_extreme_row(const rms_call *call, const row *r, const rms_dtype dtypes[SLOTS],
                         double *partial, double *large_partial) {
    const double offset = call->weight_offset != 0 ? call->weight_offset : -0.0;
    quad squares = 0, products = 0;
    for (int64_t i = 0; i < call->width; i++) {
        const quad x = element(r, dtypes, X, i, 0),
                   scale = element(r, dtypes, WEIGHT, i, 1) + offset;
        squares += x * x;
        products += element(r, dtypes, DY, i, 0) * scale * x;
    }
    const quad inverse = inverse_root(squares / call->width + call->eps);
    const quad along = products / call->width * inverse;

    for (int64_t i = 0; i < call->width; i++) {
        const quad dy = element(r, dtypes, DY, i, 0),
                   scale = element(r, dtypes, WEIGHT, i, 1) + offset;
        quad normalized = element(r, dtypes, X, i, 0) * inverse;
        const quad term = dy * normalized;
        if (partial && fabs((double)term) < 0x1p900) {
            partial[i] += (double)term;
        } else if (partial) {
            large_partial[i] += (double)(term / LARGE_TERM_UNIT);
        }
        if (dtypes[WEIGHTED])
            rms_store((void *)r->at[WEIGHTED], dtypes[WEIGHTED], i, (double)(normalized * scale));
        if (call->early_rounding) normalized = rms_round((double)normalized, call->early_rounding);
        const quad out = call->y ? normalized * scale
                                 : (dy * scale - normalized * along) * inverse +
                                       element(r, dtypes, DSUM, i, -0.0);
        if (dtypes[OUT]) rms_store((void *)r->at[OUT], dtypes[OUT], i, (double)out);
    }
}
