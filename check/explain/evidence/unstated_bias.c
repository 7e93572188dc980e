#include "check/explain/evidence/unstated_bias.h"

#include "check/explain/formula/expected.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/steps.h"
#include "common/private_api.h"
#include "common/status.h"

/* Fewer rows could agree on a bias by accident. */
enum { FEWEST_ROWS = 4 };

/* The engine may have any eps from 0 to this, or to the stated one if that is larger. */
#define LARGEST_USUAL_EPS 1e-5

typedef struct column_evidence {
    interval bias;     /* what all rows so far allow */
    interval products; /* the range of what the bias is added to */
} column_evidence;

typedef struct bias_search {
    const explain_problem *problem;
    int64_t rows_per_sample; /* which share one row of the bias */
    bool doubts_eps;
    column_evidence *columns; /* [width] */
    call_row row;
} bias_search;

/* The values that the engine's element may have had before its activation and its last rounding. */
static interval possible_z(const norm_group *group, int64_t i) {
    const rms_dtype dtype = group->dtypes.output;
    const double y = actual_at(group, i);
    const interval unrounded = widen((interval){y, y}, ulp_at(y, dtype));
    if (!group->has_activation) return unrounded;
    const silu_arguments arguments = undo_silu(unrounded, group->roundoff);
    if (is_empty(arguments.rising)) return arguments.falling;
    const interval z =
        is_empty(arguments.falling) ? arguments.rising : hull(arguments.rising, arguments.falling);
    return widen(z, ulp_at(z.high, dtype));
}

/* The factors by which the engine's rstd may differ from the group's. */
static interval doubt_in_rstd(const bias_search *search, const norm_group *group) {
    interval factors = {1, 1};
    if (search->doubts_eps) {
        norm_group other = *group;
        other.eps = greater(group->eps, LARGEST_USUAL_EPS);
        factors.low =
            rstd_from_stage(&other, STAGE_SUM_OF_SQUARES, group->sum_of_squares) / group->rstd;
        other.eps = 0;
        factors.high =
            rstd_from_stage(&other, STAGE_SUM_OF_SQUARES, group->sum_of_squares) / group->rstd;
    }
    return (interval){factors.low * (1 - MATERIAL_ERROR), factors.high * (1 + MATERIAL_ERROR)};
}

/* Returns false if some column has no bias left that suits all of its rows. */
static bool add_group(bias_search *search, const norm_group *group) {
    if (!has_ordinary_rstd(group)) return true;
    const interval factors = doubt_in_rstd(search, group);
    for (int64_t i = group->start; i < group->end; i++) {
        const double product = expected_product_at(group, i), stated_bias = addend_at(group, i);
        const interval z = possible_z(group, i);
        if (is_empty(z)) return false;
        interval products = {product * factors.low, product * factors.high};
        if (product < 0) products = (interval){products.high, products.low};
        if (product == 0) products = (interval){0, 0};

        column_evidence *column = &search->columns[i];
        const interval bias = {z.low - stated_bias - products.high,
                               z.high - stated_bias - products.low};
        column->bias = intersect(column->bias, widen(bias, group->roundoff * fabs(stated_bias)));
        column->products = (interval){lesser(column->products.low, product),
                                      greater(column->products.high, product)};
        if (is_empty(column->bias)) return false;
    }
    return true;
}

/* Where a column's products are all alike, any error in them would pass for a bias. */
static bool shows_bias(const column_evidence *column) {
    const interval products = column->products;
    const bool varies = products.high - products.low > greater(products.high, -products.low) / 2;
    return varies && (column->bias.low > 0 || column->bias.high < 0) &&
           isfinite(midpoint(column->bias));
}

/* Clears `is_found` unless the sample that starts at this row has a bias in most of its columns. */
static rms_status search_sample(bias_search *search, int64_t first_row, unstated_bias *bias) {
    const explain_problem *problem = search->problem;
    const int64_t width = problem->shape.width;
    const int64_t group_width = group_width_of(problem, &problem->stated);
    for (int64_t i = 0; i < width; i++)
        search->columns[i] = (column_evidence){{-INFINITY, INFINITY}, {INFINITY, -INFINITY}};

    for (int64_t row = 0; row < search->rows_per_sample && bias->is_found; row++) {
        TRY(read_row(problem->reader, RMS_Y, first_row + row, &search->row));
        for (int64_t start = 0; start < width && bias->is_found; start += group_width) {
            norm_group group = group_at(problem, &problem->stated, &search->row, start);
            compute_rstd(&group);
            bias->is_found = add_group(search, &group);
        }
    }

    int64_t showing = 0;
    for (int64_t i = 0; i < width && bias->is_found; i++) {
        if (!shows_bias(&search->columns[i])) continue;
        extend_to(&bias->values, midpoint(search->columns[i].bias));
        showing++;
    }
    if (2 * showing < width) bias->is_found = false;
    return RMS_OK;
}

static rms_status search_samples(bias_search *search, int64_t samples, unstated_bias *bias) {
    const int64_t rows = search->problem->shape.rows;
    search->rows_per_sample = rows / samples;
    if (bias->is_found || search->rows_per_sample < FEWEST_ROWS) return RMS_OK;
    *bias = (unstated_bias){
        .is_found = true, .is_modulated = samples > 1, .values = {INFINITY, -INFINITY}};
    for (int64_t row = 0; row < rows && bias->is_found; row += search->rows_per_sample)
        TRY(search_sample(search, row, bias));
    return RMS_OK;
}

/* A doubt about eps leaves little to learn from small rows, so the stated eps is tried first. */
static rms_status search_each_way(bias_search *search, unstated_bias *bias) {
    const rms_shape outer = result_layout(search->problem)->outer;
    for (int attempt = 0; attempt < 2; attempt++) {
        search->doubts_eps = attempt > 0;
        TRY(search_samples(search, 1, bias));
        if (outer.rank > 1) TRY(search_samples(search, outer.dims[0], bias));
    }
    return RMS_OK;
}

rms_status find_unstated_bias(const explain_problem *problem, unstated_bias *bias) {
    *bias = (unstated_bias){0};
    if (problem->call.tensors[RMS_GATE]) return RMS_OK; /* No call has both. */
    bias_search search = {.problem = problem,
                          .columns =
                              rms_allocate((size_t)problem->shape.width, sizeof(column_evidence))};
    const rms_status status = search.columns ? search_each_way(&search, bias) : RMS_ERROR_MEMORY;
    free_row(&search.row);
    rms_free(search.columns);
    return status;
}
