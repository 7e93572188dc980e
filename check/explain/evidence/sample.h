/* The few rows that theories are tried on, so that trying one does not cost a pass over the tensor.
 *
 * A sample is a list of points, each a row and a column. A theory is tried on the group around each
 * point, so one sample serves theories with any number of groups. The same problem always gets the
 * same sample. */
#ifndef CHECK_EXPLAIN_EVIDENCE_SAMPLE_H
#define CHECK_EXPLAIN_EVIDENCE_SAMPLE_H

#include "check/explain/formula/group.h"

enum {
    SPREAD_POINTS = 64,              /* enough for the statistical tests in search/candidate.c */
    MOST_POINTS = SPREAD_POINTS + 16 /* with room for those that search/verdict.c adds */
};

typedef struct sample_point {
    const call_row *row;
    int64_t column;
} sample_point;

/* Start from zeros. */
typedef struct row_sample {
    int row_count, point_count;
    call_row rows[MOST_POINTS];
    sample_point points[MOST_POINTS];
} row_sample;

/* Adds SPREAD_POINTS points, in rows that are spread evenly over the tensor. */
rms_status add_spread_points(const explain_problem *problem, row_sample *sample);
/* Does nothing if the sample is full. */
rms_status add_point(const explain_problem *problem, row_sample *sample, int64_t row,
                     int64_t column);
void free_sample_rows(row_sample *sample);

/* Gives the group around a point, before compute_rstd. If an earlier point is in the same group,
 * this returns false and gives nothing. */
bool group_of_point(const explain_problem *problem, const norm_theory *theory,
                    const row_sample *sample, int point, norm_group *group);

/* Whether a dtype can hold every value that the result has in the sample's rows. */
bool dtype_holds_sampled_result(const explain_problem *problem, const row_sample *sample,
                                rms_dtype dtype);

#endif
