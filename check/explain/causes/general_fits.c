#include "check/explain/causes/general_fits.h"

#include <stdlib.h>

#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/evidence/undo.h"
#include "check/length.h"

/* The search prefers theories with fewer fitted digits. A general fit counts as this many, so that
 * a cause with an entry of its own wins where both fit. */
enum { DIGITS_OF_GENERAL_FIT = 4 };

/* Two values that are this close, relative to their size, count as the same. */
#define SAME_VALUE 0.01

/* --- rstd --- */

/* The logarithms of what one group shows. */
typedef struct group_logs {
    double error; /* of the engine's rstd over the theory's */
    double root, largest;
} group_logs;

/* Fills `logs` from groups of different sizes. Returns false if there are too few of those. */
static bool measure_groups(const proposal_request *request, group_logs logs[FEWEST_GROUPS]) {
    int count = 0, point = 0;
    norm_group group;
    while (count < FEWEST_GROUPS && next_group(request, request->base, &point, &group)) {
        const interval rstd = agreed_rstd(&group);
        if (is_empty(rstd)) return false;
        if (!is_bounded(rstd)) continue;
        logs[count] = (group_logs){.error = log(midpoint(rstd) / group.rstd),
                                   .root = -log(group.rstd),
                                   .largest = log(group.largest_square) / 2};
        bool is_new = true;
        for (int i = 0; i < count; i++)
            if (fabs(logs[i].root - logs[count].root) < SAME_VALUE / 10) is_new = false;
        if (is_new) count++;
    }
    return count == FEWEST_GROUPS;
}

/* What is left of a group's error for the power of the width to explain. */
static double remaining_error(group_logs logs, rstd_exponents exponents) {
    return logs.error - exponents.of_root * logs.root - exponents.of_largest * logs.largest;
}

void fit_rstd_exponents(const proposal_request *request) {
    enum { LARGEST_EXPONENT = 2 }; /* of each of the three in the engine's rstd */
    group_logs logs[FEWEST_GROUPS];
    if (!measure_groups(request, logs)) return;
    const double log_width = log((double)group_width_of(request->problem, request->base));

    for (int root = -LARGEST_EXPONENT; root <= LARGEST_EXPONENT; root++) {
        for (int largest = -LARGEST_EXPONENT; largest <= LARGEST_EXPONENT; largest++) {
            norm_theory changed = *request->base;
            rstd_exponents *exponents = &changed.rstd_exponents;
            *exponents =
                (rstd_exponents){.of_root = (float)(root + 1), .of_largest = (float)largest};
            const double halves = round(2 * remaining_error(logs[0], *exponents) / log_width);
            /* A power of the width alone is the option `factor`. */
            if (!has_rstd_exponents(&changed) || !(fabs(halves) <= 2 * LARGEST_EXPONENT)) continue;
            exponents->of_width = (float)(int)halves / 2;

            bool fits = true;
            for (int i = 0; i < FEWEST_GROUPS; i++) {
                const double left = remaining_error(logs[i], *exponents);
                if (fabs(left - exponents->of_width * log_width) > SAME_VALUE) fits = false;
            }
            if (fits) offer_theory(request, &changed, DIGITS_OF_GENERAL_FIT);
        }
    }
}

/* --- dx --- */

enum { TERM_OF_G, TERM_OF_PROJECTION, TERM_OF_DSUM, TERMS };

/* The normal equations of least squares. The last column holds the products with dx. */
typedef struct term_products {
    double of[TERMS][TERMS + 1];
} term_products;

/* Each group's products are relative to its own dx, so that all groups count alike. */
INNER_LOOP static term_products products_of_group(const norm_group *group) {
    norm_group without_projection = *group;
    without_projection.mean_g_xhat = (inexact){0, 0};
    term_products products = {0};
    double size = 0;
    for (int64_t i = group->start; i < group->end; i++) {
        const double first = expected_product_at(&without_projection, i);
        const double values[] = {first, expected_product_at(group, i) - first, addend_at(group, i),
                                 actual_at(group, i)};
        size += values[TERMS] * values[TERMS];
        for (int row = 0; row < TERMS; row++)
            for (int column = 0; column <= TERMS; column++)
                products.of[row][column] += values[row] * values[column];
    }
    for (int row = 0; row < TERMS; row++)
        for (int column = 0; column <= TERMS; column++) products.of[row][column] /= size;
    return products;
}

/* Adds a group's products, as they would be with its projection multiplied by a factor. */
static void add_products(term_products *sums, const term_products *products, double factor) {
    for (int row = 0; row < TERMS; row++) {
        for (int column = 0; column <= TERMS; column++) {
            sums->of[row][column] += products->of[row][column] *
                                     (row == TERM_OF_PROJECTION ? factor : 1) *
                                     (column == TERM_OF_PROJECTION ? factor : 1);
        }
    }
}

/* Gauss-Jordan elimination. A term that is always 0 gets the right coefficient, which is 1. */
static void solve_for_coefficients(term_products equations, double coefficients[TERMS]) {
    for (int pivot = 0; pivot < TERMS; pivot++) {
        double *own = equations.of[pivot];
        if (own[pivot] == 0) own[pivot] = own[TERMS] = 1;
        for (int row = 0; row < TERMS; row++) {
            const double ratio = row == pivot ? 0 : equations.of[row][pivot] / own[pivot];
            for (int column = 0; column <= TERMS; column++)
                equations.of[row][column] -= ratio * own[column];
        }
    }
    for (int i = 0; i < TERMS; i++) coefficients[i] = equations.of[i][TERMS] / equations.of[i][i];
}

/* Rounds a fitted coefficient to one that a mistake in a kernel could give: a number of two digits,
 * or the width or its reciprocal. */
static double simple_coefficient(double fitted, double width) {
    const double of_width[] = {width, -width, 1 / width, -1 / width};
    for (int i = 0; i < LENGTH(of_width); i++)
        if (fabs(fitted / of_width[i] - 1) < SAME_VALUE) return of_width[i];
    if (fabs(fitted - 1) < 2 * SAME_VALUE) return 1;
    return fabs(fitted) < SAME_VALUE ? 0 : short_decimal(fitted, 2);
}

/* A factor on the whole gradient, a constant root and a missing dsum have entries of their own. */
static bool has_other_entry(dx_coefficients found) {
    const bool is_plain_dsum = found.of_dsum == 0 || found.of_dsum == 1;
    if (found.of_projection == 0) return found.of_g == 1 && is_plain_dsum;
    return found.of_projection == found.of_g && found.rstd_power == 0 &&
           (is_plain_dsum || found.of_dsum == found.of_g);
}

void fit_dx_coefficients(const proposal_request *request) {
    enum { MOST_VISITED = 1 << 16 };
    static const int rstd_powers[] = {0, -1, 1, -2, 2};
    if (request->problem->result != RMS_DX) return;

    term_products sums[LENGTH(rstd_powers)] = {0};
    int groups = 0, point = 0;
    norm_group group;
    while ((groups < FEWEST_GROUPS || request->proposals->visited < MOST_VISITED) &&
           next_group(request, request->base, &point, &group)) {
        const term_products products = products_of_group(&group);
        if (!isfinite(products.of[TERM_OF_G][TERMS])) continue;
        for (int i = 0; i < LENGTH(rstd_powers); i++)
            add_products(&sums[i], &products, pow(group.rstd, rstd_powers[i]));
        groups++;
    }
    if (groups < FEWEST_GROUPS) return;

    const double width = (double)group_width_of(request->problem, request->base);
    for (int i = 0; i < LENGTH(rstd_powers); i++) {
        double fitted[TERMS];
        solve_for_coefficients(sums[i], fitted);
        if (!isfinite(fitted[TERM_OF_G] + fitted[TERM_OF_PROJECTION] + fitted[TERM_OF_DSUM]))
            continue;
        norm_theory changed = *request->base;
        changed.dx_coefficients = (dx_coefficients){
            .of_g = simple_coefficient(fitted[TERM_OF_G], width),
            .of_projection = simple_coefficient(fitted[TERM_OF_PROJECTION], width),
            .rstd_power = rstd_powers[i],
            .of_dsum = simple_coefficient(fitted[TERM_OF_DSUM], width)};
        if (has_dx_coefficients(&changed) && !has_other_entry(changed.dx_coefficients))
            offer_theory(request, &changed, DIGITS_OF_GENERAL_FIT + abs(rstd_powers[i]));
    }
}
