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

static double dot(const float *a, const float *b, int64_t n, bool in_f64) {
    const int64_t segments = (n + 255) / 256;
    double *chains = zeros(segments * 64, sizeof *chains);
    for (int64_t i = 0; i < segments * 256; i++) {
        double *chain = &chains[i / 256 * 64 + i % 64];
        const float a_i = i < n ? a[i] : 0, b_i = i < n ? b[i] : 0;
        *chain = in_f64 ? fma((double)a_i, (double)b_i, *chain) : fmaf(a_i, b_i, (float)*chain);
    }
    pairs(chains, segments * 4, 16, in_f64);
    for (int h = 8; h >= 1; h /= 2) {
        for (int j = 0; j < h; j++) chains[j] = add(chains[j], chains[j + h], in_f64);
    }
    const double result = chains[0] + 0.0;
    free(chains);
    return result;
}

/* --- Forward and backward, with no gate and no groups --- */

static float scale_at(const spec_problem *problem, int64_t i) {
    if (!problem->weight) return 1;
    if (problem->weight_offset == 0) return problem->weight[i];
    return problem->weight[i] + (float)problem->weight_offset;
}

static double mean_square_of(const spec_problem *problem, const float *x, bool in_f64) {
    return fma(dot(x, x, problem->width, in_f64), 1 / (double)problem->width, problem->eps);
}

static double mean_g_x_of(const spec_problem *problem, const float *g, const float *x,
                          bool in_f64) {
    return dot(g, x, problem->width, in_f64) * (1 / (double)problem->width);
}

static float x_hat_of(float x, double rstd, bool rescued) {
    return rescued ? (float)(x * rstd) : x * (float)rstd;
}

static bool forward_rescues(double mean_square) {
    return mean_square < 0x1p-100 || mean_square > 0x1p200;
}

static bool backward_rescues(const spec_problem *problem, const float *x, const float *g) {
    const double mean_square = mean_square_of(problem, x, false);
    const double mean_g_x = mean_g_x_of(problem, g, x, false);
    const double mean_g_xhat = mean_g_x * (1 / sqrt(mean_square));
    bool both_are_nonzero = false;
    for (int64_t i = 0; i < problem->width; i++) both_are_nonzero |= g[i] != 0 && x[i] != 0;
    return forward_rescues(mean_square) || !(fabs(mean_g_xhat) <= 0x1p70) ||
           (fabs(mean_g_x) < 0x1p-100 && both_are_nonzero);
}

static int64_t plain_forward(const spec_problem *problem, float *y) {
    const int64_t n = problem->width;
    int64_t rescued_rows = 0;
    for (int64_t row = 0; row < problem->rows; row++) {
        const float *x = problem->x + row * n;
        const bool rescued = forward_rescues(mean_square_of(problem, x, false));
        const double rstd = 1 / sqrt(mean_square_of(problem, x, rescued));
        for (int64_t i = 0; i < n; i++) {
            const float x_hat = x_hat_of(x[i], rstd, rescued);
            y[row * n + i] =
                (float)rms_round(x_hat, problem->early_rounding) * scale_at(problem, i);
        }
        if (rescued) rescued_rows++;
    }
    return rescued_rows;
}

/* `dsum` is NULL or points to one element. */
static float dx_of(float x, float g, const float *dsum, double rstd, double mean_g_xhat,
                   bool rescued) {
    if (rescued) {
        const double projected_g = fma(-(x * rstd), mean_g_xhat, (double)g);
        return (float)(dsum ? fma(projected_g, rstd, (double)*dsum) : projected_g * rstd);
    }
    const float projected_g = fmaf(-x_hat_of(x, rstd, false), (float)mean_g_xhat, g);
    return dsum ? fmaf(projected_g, (float)rstd, *dsum) : projected_g * (float)rstd;
}

/* `weighted` gets x_hat * scale, which the gate needs. */
static int64_t plain_backward(const spec_problem *problem, float *dx, float *dweight,
                              float *weighted) {
    const int64_t n = problem->width;
    const double cap = fmin(fmax(exp2(21 - ceil(log2((double)n))), 256), 8192);
    const int64_t block_rows = (int64_t)fmax(8, ceil((double)problem->rows / cap));
    const int64_t blocks = (problem->rows + block_rows - 1) / block_rows;
    double *partials = zeros(blocks * n, sizeof *partials);
    float *g = zeros(n, sizeof *g);
    int64_t rescued_rows = 0;
    for (int64_t row = 0; row < problem->rows; row++) {
        const float *x = problem->x + row * n, *dy = problem->dy + row * n;
        double *partial = partials + row / block_rows * n;
        for (int64_t i = 0; i < n; i++) g[i] = dy[i] * scale_at(problem, i);
        const bool rescued = backward_rescues(problem, x, g);
        const double rstd = 1 / sqrt(mean_square_of(problem, x, rescued));
        const double mean_g_xhat = mean_g_x_of(problem, g, x, rescued) * rstd;
        for (int64_t i = 0; i < n; i++) {
            const int64_t at = row * n + i;
            const float x_hat = x_hat_of(x[i], rstd, rescued);
            const float *dsum = problem->dsum ? &problem->dsum[at] : NULL;
            dx[at] = dx_of(x[i], g[i], dsum, rstd, mean_g_xhat, rescued);
            partial[i] = fmaf(dy[i], x_hat, (float)partial[i]);
            weighted[at] = x_hat * scale_at(problem, i);
        }
        if (rescued) rescued_rows++;
    }
    pairs(partials, blocks, n, false);
    for (int64_t i = 0; i < n; i++) dweight[i] = (float)partials[i] + 0.0F;
    free(g);
    free(partials);
    return rescued_rows;
}

/* --- The gate's activation --- */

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
    if (function == RMS_SIGMOID) return (spec_activation){.value = sigmoid, .slope = lower * upper};
    return (spec_activation){.value = z * sigmoid, .slope = fmaf(z, lower * upper, sigmoid)};
}

/* --- Groups, and the gate around each --- */

/* The plain problem on one group's columns, with packed arrays of its own. */
typedef struct group_problem {
    spec_problem plain;
    int64_t count; /* of elements in each array */
    float *x, *dy, *dsum, *output, *weighted;
} group_problem;

static bool has_gate(const spec_problem *problem, rms_gate_order order) {
    return problem->gate && problem->gate_order == order;
}

static spec_activation gate_at(const spec_problem *problem, int64_t at) {
    return spec_activate(problem->gate[at], problem->gate_activation);
}

/* Where element i of a group's arrays lies in those of the whole problem. */
static int64_t index_in_whole(const spec_problem *whole, int64_t group, int64_t i) {
    const int64_t n = whole->width / whole->groups;
    return i / n * whole->width + group * n + i % n;
}

static group_problem take_group(const spec_problem *whole, int64_t group, rms_direction direction) {
    const int64_t n = whole->width / whole->groups, count = whole->rows * n;
    group_problem part = {.plain = *whole,
                          .count = count,
                          .x = zeros(count, sizeof(float)),
                          .dy = zeros(count, sizeof(float)),
                          .dsum = zeros(count, sizeof(float)),
                          .output = zeros(count, sizeof(float)),
                          .weighted = zeros(count, sizeof(float))};
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = index_in_whole(whole, group, i);
        part.x[i] = whole->x[at];
        if (has_gate(whole, RMS_GATE_BEFORE)) part.x[i] *= gate_at(whole, at).value;
        if (direction == RMS_FORWARD) continue;
        part.dy[i] = whole->dy[at];
        if (has_gate(whole, RMS_GATE_AFTER)) part.dy[i] *= gate_at(whole, at).value;
        if (whole->dsum) part.dsum[i] = whole->dsum[at];
    }
    part.plain.width = n;
    part.plain.x = part.x;
    part.plain.dy = part.dy;
    part.plain.dsum = whole->dsum && !has_gate(whole, RMS_GATE_BEFORE) ? part.dsum : NULL;
    if (whole->weight) part.plain.weight = whole->weight + group * n;
    return part;
}

static void free_group(const group_problem *part) {
    free(part->x);
    free(part->dy);
    free(part->dsum);
    free(part->output);
    free(part->weighted);
}

int64_t spec_forward(const spec_problem *problem, float *y) {
    int64_t rescued_rows = 0;
    for (int64_t group = 0; group < problem->groups; group++) {
        const group_problem part = take_group(problem, group, RMS_FORWARD);
        rescued_rows += plain_forward(&part.plain, part.output);
        for (int64_t i = 0; i < part.count; i++) {
            const int64_t at = index_in_whole(problem, group, i);
            y[at] = part.output[i];
            if (has_gate(problem, RMS_GATE_AFTER))
                y[at] =
                    (float)rms_round(y[at], problem->gate_rounding) * gate_at(problem, at).value;
        }
        free_group(&part);
    }
    return rescued_rows;
}

int64_t spec_backward(const spec_problem *problem, float *dx, float *dweight, float *dgate) {
    int64_t rescued_rows = 0;
    for (int64_t group = 0; group < problem->groups; group++) {
        const group_problem part = take_group(problem, group, RMS_BACKWARD);
        float *groups_dweight = dweight + group * part.plain.width;
        rescued_rows += plain_backward(&part.plain, part.output, groups_dweight, part.weighted);
        for (int64_t i = 0; i < part.count; i++) {
            const int64_t at = index_in_whole(problem, group, i);
            const float plain_dx = part.output[i];
            dx[at] = plain_dx;
            if (has_gate(problem, RMS_GATE_BEFORE)) {
                const spec_activation gate = gate_at(problem, at);
                dx[at] = problem->dsum ? fmaf(plain_dx, gate.value, problem->dsum[at])
                                       : plain_dx * gate.value;
                dgate[at] = plain_dx * (problem->x[at] * gate.slope);
            } else if (has_gate(problem, RMS_GATE_AFTER)) {
                dgate[at] = part.weighted[i] * (problem->dy[at] * gate_at(problem, at).slope);
            }
        }
        free_group(&part);
    }
    return rescued_rows;
}
