/* Where a result is wrong, and how. It has a fixed size, so it lists only the first few places. */
#ifndef CHECK_EXPLAIN_EVIDENCE_DAMAGE_H
#define CHECK_EXPLAIN_EVIDENCE_DAMAGE_H

#include <stdint.h>

#include "check/explain/formula/interval.h"

enum {
    MOST_LISTED = 8,       /* elements, or runs of rows or columns: as many as fit in a sentence */
    FEWEST_FOR_FACTOR = 8, /* fewer elements may be off by the same factor by accident */
};

/* A set of rows or of columns. It lists its first runs of consecutive indices. */
typedef struct index_set {
    int64_t total;  /* indices in the set */
    int64_t listed; /* those of them that are in `runs` */
    int run_count;
    struct index_run {
        int64_t first, last;
    } runs[MOST_LISTED];
} index_set;

typedef struct element_position {
    int64_t row, column;
} element_position;

typedef struct result_damage {
    int64_t wrong;                   /* elements that no right engine would give */
    int64_t zeros, nans, infinities; /* how many of those have such a value */
    element_position first_wrong[MOST_LISTED];
    double first_actual, first_expected; /* the values at first_wrong[0] */
    index_set rows, columns;             /* those with a wrong element */
    /* If each wrong row, or each wrong column, is just the right one times a factor, then the range
     * of those factors. Otherwise empty. */
    interval row_factors, column_factors;
} result_damage;

#define NO_DAMAGE ((result_damage){.row_factors = NO_MAGNITUDE, .column_factors = NO_MAGNITUDE})

/* Indices must be added in rising order. */
void add_index(index_set *set, int64_t index);

/* This leaves `rows` and `columns` to the caller. `expected` is used only for the first element. */
void add_wrong_element(result_damage *damage, element_position position, double actual,
                       double expected);

#endif
