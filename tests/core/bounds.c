#include "bounds.h"

#define U 0x1p-24
#define UNDERFLOW 0x1p-149

/* Rounding is monotonic, so a stored value lies between the rounded ends of its interval. */
static bool between(double stored, double a, double b, double slack, rms_dtype dtype) {
    if (isnan(a) || isnan(b)) return isnan(stored);
    if (!isfinite(slack)) slack = 0;
    return stored >= rms_round(rms_round(fmin(a, b) - slack, RMS_F32), dtype) &&
           stored <= rms_round(rms_round(fmax(a, b) + slack, RMS_F32), dtype);
}

static double depth(int64_t width) { return 10 + ceil(log2(ceil((double)width / 256))); }

static double inverse_rms(const double *row, int64_t width, double eps) {
    double squares = 0;
    for (int64_t i = 0; i < width; i++) squares += row[i] * row[i];
    return 1 / sqrt(squares / (double)width + eps);
}

static const double *scale_of(const rms_tensor *weight, double offset, int64_t width) {
    double *scale = weight ? values_of(weight) : new_memory(width * (int64_t)sizeof *scale);
    for (int64_t i = 0; i < width; i++) scale[i] += weight ? offset : 1;
    return scale;
}

static int64_t sum_violations(const rms_forward_args *call) {
    const double *x = values_of(call->x), *residual = values_of(call->residual);
    const double *sum = values_of(call->sum);
    int64_t violations = 0;
    for (int64_t i = 0; i < rms_tensor_count(call->x); i++) {
        const double exact = x[i] + residual[i];
        violations += !between(sum[i], exact, exact, 0, rms_tensor_dtype(call->sum));
    }
    return violations;
}

int64_t forward_violations(const rms_forward_args *call, int64_t width) {
    const double *x = values_of(call->sum ? call->sum : call->x), *y = values_of(call->y);
    const double *scale = scale_of(call->weight, call->weight_offset, width);
    const double xhat_error = (depth(width) / 2 + 2) * U;
    int64_t violations = call->sum ? sum_violations(call) : 0;
    for (int64_t row = rms_tensor_count(call->x) / width; row > 0; row--, x += width, y += width) {
        const double r = inverse_rms(x, width, call->eps);
        for (int64_t i = 0; i < width; i++) {
            const double xhat = x[i] * r, error = xhat_error * fabs(xhat) + UNDERFLOW;
            const double low = rms_round(xhat - error, call->early_rounding) * scale[i];
            const double high = rms_round(xhat + error, call->early_rounding) * scale[i];
            violations += !between(y[i], low, high, 2 * U * fabs(high) + UNDERFLOW,
                                   rms_tensor_dtype(call->y));
        }
    }
    return violations;
}

static int64_t dx_violations(const rms_backward_args *call, int64_t width) {
    const double *x = values_of(call->x), *dy = values_of(call->dy), *dx = values_of(call->dx);
    const double *dsum = call->dsum ? values_of(call->dsum) : NULL;
    const double *scale = scale_of(call->weight, call->weight_offset, width);
    int64_t violations = 0;
    for (int64_t start = 0; start < rms_tensor_count(call->x); start += width) {
        const double r = inverse_rms(x + start, width, call->eps);
        double c = 0, a = 0;
        for (int64_t i = start; i < start + width; i++) {
            const double term = dy[i] * scale[i - start] * (x[i] * r) / (double)width;
            c += term;
            a += fabs(term);
        }
        for (int64_t i = start; i < start + width; i++) {
            const double g = dy[i] * scale[i - start], xhat = x[i] * r, extra = dsum ? dsum[i] : 0;
            const double exact = (g - xhat * c) * r + extra;
            const double terms = r * (fabs(g) + fabs(xhat) * a) + fabs(extra);
            const double slack =
                (2.5 * depth(width) + 9) * U * terms + UNDERFLOW * (1 + r * (1 + fabs(xhat) + a));
            violations += !between(dx[i], exact, exact, slack, rms_tensor_dtype(call->dx));
        }
    }
    return violations;
}

static int64_t dweight_violations(const rms_backward_args *call, int64_t width, const double *old) {
    const double *x = values_of(call->x), *dy = values_of(call->dy);
    const double *dweight = values_of(call->dweight);
    const int64_t rows = rms_tensor_count(call->x) / width;
    double *r = new_memory(rows * (int64_t)sizeof *r);
    for (int64_t row = 0; row < rows; row++)
        r[row] = inverse_rms(x + row * width, width, call->eps);
    const double cap = fmin(fmax(exp2(21 - ceil(log2((double)width))), 256), 8192);
    const double block = fmax(8, ceil((double)rows / cap));
    const double roundings = depth(width) / 2 + 4 + block + ceil(log2(ceil((double)rows / block)));

    int64_t violations = 0;
    for (int64_t i = 0; i < width; i++) {
        double exact = call->accumulate ? old[i] : 0, terms = fabs(exact), underflows = 0;
        for (int64_t row = 0, at = i; row < rows; row++, at += width) {
            exact += dy[at] * (x[at] * r[row]);
            terms += fabs(dy[at] * (x[at] * r[row]));
            underflows += 1 + fabs(dy[at]);
        }
        violations +=
            !between(dweight[i], exact, exact, roundings * U * terms + UNDERFLOW * underflows,
                     rms_tensor_dtype(call->dweight));
    }
    return violations;
}

int64_t backward_violations(const rms_backward_args *call, int64_t width,
                            const double *old_dweight) {
    return (call->dx ? dx_violations(call, width) : 0) +
           (call->dweight ? dweight_violations(call, width, old_dweight) : 0);
}
