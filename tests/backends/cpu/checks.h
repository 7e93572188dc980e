/* What the tests that are plain programs share. They do without CUnit, so that they can take
 * arguments and be cross-compiled. */
#ifndef TESTS_BACKENDS_CPU_CHECKS_H
#define TESTS_BACKENDS_CPU_CHECKS_H

#include <math.h>
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>
#include <stdlib.h>

/* Ends the program if a call has failed. */
static inline void require_ok(rms_status status) {
    if (status == RMS_OK) return;
    puts(rms_last_error());
    exit(EXIT_FAILURE);
}

/* A zero's sign counts, but a NaN's bits do not. */
static inline bool is_same_value(double actual, double expected) {
    if (isnan(expected)) return isnan(actual);
    return actual == expected && !signbit(actual) == !signbit(expected);
}

#endif
