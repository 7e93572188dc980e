/* One column of dweight: the sum of a term from each row, and how far f32 may be from it.
 *
 * The worst-case error of such a sum grows faster than the sum, and at some 100,000 rows of random
 * terms it allows a result of zero. Independent roundings add up only as the square root of their
 * number, so this keeps what a statistical bound needs. docs/numerics.md states that bound. */
#ifndef CHECK_COLUMN_SUM_H
#define CHECK_COLUMN_SUM_H

#include "closeness.h"

/* Starts as zeros. */
typedef struct column_sum {
    double sum, magnitudes, squares; /* of the terms */
    double errors, squared_errors;   /* of the bounds on each term's own error */
    double peak;                     /* the largest partial sum, in magnitude */
    double drift;                    /* the most that `in_f32` has been off, per term */
    float in_f32; /* the sum in one accumulator, which is the worst sound order */
} column_sum;

/* `count` is the number of terms so far, this one included. */
static inline void add_term(column_sum *c, double term, double error, int64_t count) {
    enum { SHORTEST_DRIFT = 1 << 14 }; /* a shorter sum cannot drift past the margin below */
    c->sum += term;
    c->magnitudes += fabs(term);
    c->squares += term * term;
    c->errors += error;
    c->squared_errors += error * error;
    if (fabs(c->sum) > c->peak) c->peak = fabs(c->sum);
    c->in_f32 += (float)term;
    if (count < SHORTEST_DRIFT) return;
    const double drift = fabs(c->in_f32 - c->sum) / (double)count;
    if (drift > c->drift) c->drift = drift;
}

/* The error that an order of f32 additions stays within, unless that order was chosen to be bad for
 * this data. It may be infinite or NaN, so take fmin of it and a bound for the worst case. */
static inline double likely_error(const column_sum *c, int64_t count) {
    /* A bound on an error is at least 2.4 of its standard deviations, so this is six of those. */
    const double independent = 2.5 * sqrt(c->squared_errors);
    /* An error that all terms share scales the sum. */
    const double shared = c->errors / c->magnitudes * fabs(c->sum);
    /* Equal or small terms round one way. Each lane or block may drift as some prefix did. */
    const double drift = 2 * c->drift * (double)count;
    /* This covers the additions' noise, and orders whose partial sums are larger than ours. */
    const double margin = MATERIAL_ERROR / 4 * fmax(sqrt(c->squares), c->peak);
    return independent + shared + drift + margin;
}

#endif
