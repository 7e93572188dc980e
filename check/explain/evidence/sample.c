#include "check/explain/evidence/sample.h"

#include "check/compare/hash.h"
#include "check/explain/formula/statistic.h"
#include "common/status.h"

enum {
    /* Wide rows are sampled more sparsely, so that each operand takes about 4 MB. */
    MOST_SPREAD_ELEMENTS = 1 << 19,
    FEWEST_SPREAD_ROWS = 2
};

rms_status add_point(const explain_problem *problem, row_sample *sample, int64_t row,
                     int64_t column) {
    if (sample->point_count == MOST_POINTS) return RMS_OK;
    int place = 0;
    while (place < sample->row_count && sample->rows[place].index != row) place++;
    sample->points[sample->point_count++] = (sample_point){&sample->rows[place], column};
    if (place < sample->row_count) return RMS_OK;
    sample->row_count++;
    return read_row(problem->reader, problem->result, row, &sample->rows[place]);
}

rms_status add_spread_points(const explain_problem *problem, row_sample *sample) {
    const int64_t rows = problem->shape.rows, width = problem->shape.width;
    int64_t sampled_rows = MOST_SPREAD_ELEMENTS / width;
    if (sampled_rows < FEWEST_SPREAD_ROWS) sampled_rows = FEWEST_SPREAD_ROWS;
    if (sampled_rows > SPREAD_POINTS) sampled_rows = SPREAD_POINTS;
    if (sampled_rows > rows) sampled_rows = rows;

    /* With few rows, each gets several points. Their columns are scattered to reach its groups. */
    for (int64_t i = 0; i < SPREAD_POINTS; i++) {
        const int64_t row = i % sampled_rows * rows / sampled_rows;
        const int64_t column = (int64_t)(mix_bits((uint64_t)i) % (uint64_t)width);
        TRY(add_point(problem, sample, row, column));
    }
    return RMS_OK;
}

void free_sample_rows(row_sample *sample) {
    for (int i = 0; i < sample->row_count; i++) free_row(&sample->rows[i]);
}

bool group_of_point(const explain_problem *problem, const norm_theory *theory,
                    const row_sample *sample, int point, norm_group *group) {
    const int64_t width = group_width_of(problem, theory);
    const sample_point *own = &sample->points[point];
    for (const sample_point *earlier = sample->points; earlier < own; earlier++)
        if (earlier->row == own->row && earlier->column / width == own->column / width)
            return false;
    *group = group_at(problem, theory, own->row, own->column);
    return true;
}

bool dtype_holds_sampled_result(const explain_problem *problem, const row_sample *sample,
                                rms_dtype dtype) {
    for (int i = 0; i < sample->row_count; i++) {
        const double *values = sample->rows[i].values[problem->result];
        if (!dtype_holds_all(dtype, values, problem->shape.width)) return false;
    }
    return true;
}
