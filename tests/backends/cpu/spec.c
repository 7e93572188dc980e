#include "spec.h"

#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdlib.h>

static void *zeros(int64_t count, size_t size) {
    void *array = count > 0 ? calloc((size_t)count, size) : NULL;
    if (!array) abort();
    return array;
}

/* --- The sum over a row --- */

/* Sums are held in doubles either way. An f32 addition that is done in f64 and then rounded gives
 * the same result as one done in f32. */
static double add(double a, double b, bool in_f64) { return in_f64 ? a + b : (float)(a + b); }

/* Leaves pairs(list) in the first item. Each item is a vector of `length` values. */
static void pairs(double *list, int64_t items, int64_t length, bool in_f64) {
    for (; items > 1; items = (items + 1) / 2) {
        for (int64_t item = 0; item < items; item += 2) {
            const bool has_partner = item + 1 < items;
            for (int64_t j = 0; j < length; j++) {
                double sum = list[item * length + j];
                if (has_partner) sum = add(sum, list[(item + 1) * length + j], in_f64);
                list[item / 2 * length + j] = sum;
            }
        }
    }
}

/* This skips the padding, as the last step allows. */
static double dot(const float *a, const float *b, int64_t n, bool in_f64) {
    const int64_t segments = (n + 255) / 256;
    double *chains = zeros(segments * 64, sizeof *chains);
    for (int64_t i = 0; i < n; i++) {
        double *chain = &chains[i / 256 * 64 + i % 64];
        *chain = in_f64 ? fma((double)a[i], (double)b[i], *chain) : fmaf(a[i], b[i], (float)*chain);
    }
    pairs(chains, segments * 4, 16, in_f64);
    for (int h = 8; h >= 1; h /= 2) {
        for (int j = 0; j < h; j++) chains[j] = add(chains[j], chains[j + h], in_f64);
    }
    const double result = chains[0] + 0.0;
    free(chains);
    return result;
}

/* --- The activations --- */

float spec_decay(float z) {
    const float argument = -fabsf(z) < -104 ? -104 : -fabsf(z);
    if (isnan(argument)) return argument;
    const float k = fmaf(argument, 0x1.715476p0F, 0x1.8p23F) - 0x1.8p23F;
    const float rest = fmaf(k, -0x1.7f7d1cp-20F, fmaf(k, -0x1.62e4p-1F, argument));
    const float c[] = {0x1.123a0ap-7F, 0x1.5558f2p-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
    float polynomial = 0x1.6a23fp-10F;
    for (size_t i = 0; i < sizeof c / sizeof *c; i++) polynomial = fmaf(polynomial, rest, c[i]);
    return (float)ldexp(polynomial, (int)k);
}

spec_activation spec_activate(float z, rms_activation function) {
    const float e = spec_decay(z);
    const float upper = 1 / (e + 1), lower = e * upper;
    const float sigmoid = z < 0 ? lower : upper;
    if (function == RMS_GATE_SIGMOID)
        return (spec_activation){.value = sigmoid, .slope = lower * upper};
    return (spec_activation){.value = z * sigmoid, .slope = fmaf(z, lower * upper, sigmoid)};
}

static bool has_gate(const spec_problem *problem, rms_gate_order order) {
    return problem->gate && problem->gate_order == order;
}

static spec_activation gate_at(const spec_problem *problem, int64_t at) {
    return spec_activate(problem->gate[at], problem->gate_activation);
}

/* --- Groups and modulation --- */

/* The row of a weight or a bias that NumPy's broadcasting gives to a row of x. */
static int64_t row_used_by(const spec_problem *problem, const spec_affine *affine, int64_t row) {
    int64_t used = 0, pitch = 1;
    for (int axis = LEADING_RANK - 1; axis >= 0; axis--) {
        if (affine->leading[axis] > 1) used += row % problem->leading[axis] * pitch;
        row /= problem->leading[axis];
        pitch *= affine->leading[axis];
    }
    return used;
}

/* One group of one row, which is normalized by itself. */
typedef struct norm_row {
    int64_t n, start;           /* its width, and where it starts in the arrays of x's shape */
    const float *weight, *bias; /* its own columns of those, or NULL */
} norm_row;

static const float *columns_of(const spec_problem *problem, const spec_affine *affine,
                               int64_t start) {
    if (!affine->values) return NULL;
    const int64_t row = row_used_by(problem, affine, start / problem->width);
    return affine->values + row * problem->width + start % problem->width;
}

static norm_row norm_row_at(const spec_problem *problem, int64_t start) {
    return (norm_row){.n = problem->width / problem->groups,
                      .start = start,
                      .weight = columns_of(problem, &problem->weight, start),
                      .bias = columns_of(problem, &problem->bias, start)};
}

/* --- The statistic --- */

typedef struct statistic {
    double mean_square, rstd;
    bool is_clamped, is_rescued;
} statistic;

static statistic statistic_of(const spec_problem *problem, const float *x, int64_t n,
                              bool is_rescued) {
    const double squares = dot(x, x, n, is_rescued), eps = problem->eps;
    statistic found = {.is_rescued = is_rescued};
    switch (problem->statistic) {
    case RMS_STATISTIC_RMS: found.mean_square = fma(squares, 1 / (double)n, eps); break;
    case RMS_STATISTIC_L2: found.mean_square = squares + eps; break;
    case RMS_STATISTIC_L2_CLAMPED:
        found.is_clamped = squares < eps * eps;
        found.mean_square = found.is_clamped ? eps * eps : squares;
        break;
    }
    found.rstd = 1 / sqrt(found.mean_square);
    return found;
}

static statistic statistic_of_forward(const spec_problem *problem, const float *x, int64_t n) {
    const statistic in_f32 = statistic_of(problem, x, n, false);
    const bool is_rescued = in_f32.mean_square < 0x1p-100 || in_f32.mean_square > 0x1p200;
    return is_rescued ? statistic_of(problem, x, n, true) : in_f32;
}

static float x_hat_of(float x, const statistic *of_row) {
    return of_row->is_rescued ? (float)(x * of_row->rstd) : x * (float)of_row->rstd;
}

static void count_row(const statistic *of_row, spec_results *results) {
    results->rescued_rows += of_row->is_rescued;
    results->clamped_rows += of_row->is_clamped;
}

/* --- Forward --- */

static float rounded(float value, rms_dtype dtype) {
    return dtype == RMS_F32 ? value : (float)rms_round(value, dtype);
}

static float scale_at(const spec_problem *problem, const norm_row *row, int64_t i) {
    if (!row->weight) return 1;
    if (problem->weight_offset == 0) return row->weight[i];
    return row->weight[i] + (float)problem->weight_offset;
}

static bool keeps_rounding(const spec_problem *problem, const spec_affine *affine) {
    return !affine->values || affine->dtype == problem->early_rounding;
}

static float epilogue(const spec_problem *problem, const norm_row *row, int64_t i, float x_hat) {
    const rms_dtype early_rounding = problem->early_rounding;
    const rms_dtype bias_rounding =
        keeps_rounding(problem, &problem->weight) ? early_rounding : RMS_DTYPE_NONE;
    const rms_dtype activation_rounding =
        keeps_rounding(problem, &problem->bias) ? bias_rounding : RMS_DTYPE_NONE;

    float value = rounded(x_hat, early_rounding);
    if (problem->factor != 0) value = rounded(value * (float)problem->factor, early_rounding);
    value = value * scale_at(problem, row, i);
    if (row->bias) value = rounded(value, bias_rounding) + row->bias[i];
    if (!problem->activation) return value;
    return spec_activate(rounded(value, activation_rounding), RMS_GATE_SILU).value;
}

/* `x` has room for the row. */
static void forward_row(const spec_problem *problem, const norm_row *row, float *x,
                        spec_results *results) {
    for (int64_t i = 0, at = row->start; i < row->n; i++, at++) {
        x[i] = problem->x[at];
        if (problem->residual) {
            const float sum = x[i] + problem->residual[at];
            results->sum[at] = rounded(sum, problem->sum_dtype);
            x[i] = problem->exact_sum ? sum : results->sum[at];
        }
        if (has_gate(problem, RMS_GATE_BEFORE)) x[i] *= gate_at(problem, at).value;
    }
    const statistic of_row = statistic_of_forward(problem, x, row->n);
    count_row(&of_row, results);

    const rms_dtype gate_rounding = row->weight && problem->weight.dtype == problem->early_rounding
                                        ? problem->early_rounding
                                        : RMS_DTYPE_NONE;
    for (int64_t i = 0, at = row->start; i < row->n; i++, at++) {
        results->y[at] = epilogue(problem, row, i, x_hat_of(x[i], &of_row));
        if (has_gate(problem, RMS_GATE_AFTER))
            results->y[at] = rounded(results->y[at], gate_rounding) * gate_at(problem, at).value;
    }
}

void spec_forward(const spec_problem *problem, spec_results *results) {
    const int64_t n = problem->width / problem->groups;
    float *x = zeros(n, sizeof *x);
    for (int64_t start = 0; start < row_count(problem->leading) * problem->width; start += n) {
        const norm_row row = norm_row_at(problem, start);
        forward_row(problem, &row, x, results);
    }
    free(x);
}

/* --- Backward --- */

/* What backward works out on its way. */
typedef struct backward_values {
    float *x, *g;           /* of the current row. x is what the norm takes, after any gate */
    float *dz, *dy, *x_hat; /* of x's shape. dy is what the norm takes, after a gate or a factor */
} backward_values;

static void undo_epilogue(const spec_problem *problem, const norm_row *row, const statistic *of_row,
                          const backward_values *values) {
    const float factor = problem->factor != 0 ? (float)problem->factor : 1;
    for (int64_t i = 0, at = row->start; i < row->n; i++, at++) {
        float dz = problem->dy[at];
        if (has_gate(problem, RMS_GATE_AFTER)) dz *= gate_at(problem, at).value;
        if (problem->activation) {
            float z = x_hat_of(values->x[i], of_row) * factor * scale_at(problem, row, i);
            if (row->bias) z += row->bias[i];
            dz *= spec_activate(z, RMS_GATE_SILU).slope;
        }
        values->dz[at] = dz;
        values->dy[at] = dz * factor;
        values->g[i] = values->dy[at] * scale_at(problem, row, i);
    }
}

static double mean_g_x_of(const spec_problem *problem, const backward_values *values, int64_t n,
                          bool is_rescued) {
    const double products = dot(values->g, values->x, n, is_rescued);
    return problem->statistic == RMS_STATISTIC_RMS ? products * (1 / (double)n) : products;
}

static double mean_g_xhat_of(double mean_g_x, const statistic *of_row) {
    return of_row->is_clamped ? 0 : mean_g_x * of_row->rstd;
}

/* `of_row` is forward's statistic. This replaces it if backward's own tests rescue the row. */
static double find_mean_g_xhat(const spec_problem *problem, const backward_values *values,
                               int64_t n, statistic *of_row) {
    if (!of_row->is_rescued) {
        const double mean_g_x = mean_g_x_of(problem, values, n, false);
        const double mean_g_xhat = mean_g_xhat_of(mean_g_x, of_row);
        bool both_are_nonzero = false;
        for (int64_t i = 0; i < n && !both_are_nonzero; i++)
            both_are_nonzero = values->g[i] != 0 && values->x[i] != 0;
        const bool overflows = !(fabs(mean_g_xhat) <= 0x1p70);
        const bool underflows = fabs(mean_g_x) < 0x1p-100 && both_are_nonzero;
        if (!overflows && !underflows) return mean_g_xhat;
        *of_row = statistic_of(problem, values->x, n, true);
    }
    return mean_g_xhat_of(mean_g_x_of(problem, values, n, true), of_row);
}

/* `dsum` is NULL or points to one element. */
static float dx_of(float x, float g, const float *dsum, const statistic *of_row,
                   double mean_g_xhat) {
    const double rstd = of_row->rstd;
    if (of_row->is_rescued) {
        const double projected_g = fma(-(x * rstd), mean_g_xhat, (double)g);
        return (float)(dsum ? fma(projected_g, rstd, (double)*dsum) : projected_g * rstd);
    }
    const float projected_g = fmaf(-x_hat_of(x, of_row), (float)mean_g_xhat, g);
    return dsum ? fmaf(projected_g, (float)rstd, *dsum) : projected_g * (float)rstd;
}

static void backward_row(const spec_problem *problem, const norm_row *row,
                         const backward_values *values, spec_results *results) {
    const float *given_x = problem->residual ? results->sum : problem->x;
    for (int64_t i = 0, at = row->start; i < row->n; i++, at++) {
        values->x[i] = given_x[at];
        if (has_gate(problem, RMS_GATE_BEFORE)) values->x[i] *= gate_at(problem, at).value;
    }
    statistic of_row = statistic_of_forward(problem, values->x, row->n);
    undo_epilogue(problem, row, &of_row, values);
    const double mean_g_xhat = find_mean_g_xhat(problem, values, row->n, &of_row);
    count_row(&of_row, results);

    for (int64_t i = 0, at = row->start; i < row->n; i++, at++) {
        const float x = values->x[i], g = values->g[i];
        const float *dsum = problem->dsum ? &problem->dsum[at] : NULL;
        values->x_hat[at] = x_hat_of(x, &of_row);
        if (has_gate(problem, RMS_GATE_BEFORE)) {
            const spec_activation gate = gate_at(problem, at);
            const float plain_dx = dx_of(x, g, NULL, &of_row, mean_g_xhat);
            results->dx[at] = dsum ? fmaf(plain_dx, gate.value, *dsum) : plain_dx * gate.value;
            results->dgate[at] = plain_dx * (given_x[at] * gate.slope);
        } else {
            results->dx[at] = dx_of(x, g, dsum, &of_row, mean_g_xhat);
        }
        if (has_gate(problem, RMS_GATE_AFTER))
            results->dgate[at] = (values->x_hat[at] * scale_at(problem, row, i)) *
                                 (problem->dy[at] * gate_at(problem, at).slope);
    }
}

/* Adds a * b, or just a if b is NULL, over the rows of x that use each row of `affine`. */
static void sum_over_rows(const spec_problem *problem, const spec_affine *affine, const float *a,
                          const float *b, float *gradient) {
    const int64_t width = problem->width, n = width / problem->groups;
    const int64_t sums = row_count(affine->leading), rows = row_count(problem->leading) / sums;
    const double cap = fmin(fmax(exp2(21 - ceil(log2((double)n))), 256), 8192);
    const int64_t block_rows = (int64_t)fmax(8, ceil((double)rows / cap));
    const int64_t blocks = (rows + block_rows - 1) / block_rows;

    double *partials = zeros(sums * blocks * width, sizeof *partials);
    int64_t *rows_taken = zeros(sums, sizeof *rows_taken);
    for (int64_t row = 0; row < sums * rows; row++) {
        const int64_t sum = row_used_by(problem, affine, row);
        double *partial = partials + (sum * blocks + rows_taken[sum]++ / block_rows) * width;
        for (int64_t i = 0, at = row * width; i < width; i++, at++)
            partial[i] = b ? fmaf(a[at], b[at], (float)partial[i]) : (float)partial[i] + a[at];
    }
    for (int64_t sum = 0; sum < sums; sum++) {
        double *list = partials + sum * blocks * width;
        pairs(list, blocks, width, false);
        for (int64_t i = 0; i < width; i++) gradient[sum * width + i] += (float)list[i] + 0.0F;
    }
    free(rows_taken);
    free(partials);
}

void spec_backward(const spec_problem *problem, spec_results *results) {
    const int64_t n = problem->width / problem->groups;
    const int64_t count = row_count(problem->leading) * problem->width;
    const backward_values values = {.x = zeros(n, sizeof(float)),
                                    .g = zeros(n, sizeof(float)),
                                    .dz = zeros(count, sizeof(float)),
                                    .dy = zeros(count, sizeof(float)),
                                    .x_hat = zeros(count, sizeof(float))};
    for (int64_t start = 0; start < count; start += n) {
        const norm_row row = norm_row_at(problem, start);
        backward_row(problem, &row, &values, results);
    }
    if (problem->weight.values)
        sum_over_rows(problem, &problem->weight, values.dy, values.x_hat, results->dweight);
    if (problem->bias.values)
        sum_over_rows(problem, &problem->bias, values.dz, NULL, results->dbias);
    free(values.x);
    free(values.g);
    free(values.dz);
    free(values.dy);
    free(values.x_hat);
}
