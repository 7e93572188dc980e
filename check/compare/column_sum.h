/* One column of a reduced output such as dweight: the sum of a term from each row, and how far a
 * sum in f32 may be from it.
 *
 * The worst-case error of such a sum grows faster than the sum, and at some 100,000 rows of random
 * terms it allows a result of zero. Independent roundings add up only as the square root of their
 * number, so this keeps what a statistical bound needs. docs/reference/numerics.md states that
 * bound. */
#ifndef CHECK_COMPARE_COLUMN_SUM_H
#define CHECK_COMPARE_COLUMN_SUM_H

#include <math.h>
#include <stdint.h>

#include "check/compare/closeness.h"

/* Start from zeros, and add the terms in the order of their rows. */
typedef struct column_sum {
    double sum, magnitudes, squares; /* of the terms */
    double errors, squared_errors;   /* of the bounds on each term's own error */
    double peak;                     /* the largest partial sum, in magnitude */
    float in_f32;                    /* the sum in one f32 accumulator: the worst sound order */
    double drift;                    /* the most that `in_f32` has been off, per term */
} column_sum;

/* `error` bounds the term's own error. `count` is the number of terms so far, this one included. */
static inline void add_term(column_sum *column, double term, double error, int64_t count) {
    /* A shorter sum than this cannot drift past the margin in likely_error. */
    enum { FEWEST_DRIFTING_TERMS = 1 << 14 };
    column->sum += term;
    column->magnitudes += fabs(term);
    column->squares += term * term;
    column->errors += error;
    column->squared_errors += error * error;
    if (fabs(column->sum) > column->peak) column->peak = fabs(column->sum);
    column->in_f32 += (float)term;
    if (count < FEWEST_DRIFTING_TERMS) return;
    const double drift = fabs(column->in_f32 - column->sum) / (double)count;
    if (drift > column->drift) column->drift = drift;
}

/* The error that an order of f32 additions stays within, unless that order was chosen to be bad for
 * this data. It may be infinite or NaN, so take fmin of it and a bound for the worst case. */
static inline double likely_error(const column_sum *column, int64_t count) {
    /* A bound on an error is at least 2.4 of its standard deviations, so this is six of those. */
    const double independent = 2.5 * sqrt(column->squared_errors);
    /* An error that all terms share scales the sum. */
    const double shared = column->errors / column->magnitudes * fabs(column->sum);
    /* Equal or small terms round one way. Each lane or block may drift as some prefix did. */
    const double drift = 2 * column->drift * (double)count;
    /* This covers the additions' noise, and orders whose partial sums are larger than ours. */
    const double margin = MATERIAL_ERROR / 4 * fmax(sqrt(column->squares), column->peak);
    return independent + shared + drift + margin;
}

#endif
