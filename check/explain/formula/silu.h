/* The sigmoid and SiLU, with the error that a right engine's may have, and SiLU's inverse. */
#ifndef CHECK_EXPLAIN_FORMULA_SILU_H
#define CHECK_EXPLAIN_FORMULA_SILU_H

#include "check/explain/formula/interval.h"

/* Allowances, in units of the arithmetic's roundoff. */
enum {
    /* For a sigmoid. The first is relative, for an exponential of a few ulp. The second is
     * absolute, for a sigmoid that comes from tanh or from a rational function. */
    SIGMOID_RELATIVE_ROUNDINGS = 12,
    SIGMOID_ABSOLUTE_ROUNDINGS = 4,
    /* For an activation's derivative. It is absolute, since 1 - sigmoid cancels. */
    SLOPE_ROUNDINGS = SIGMOID_RELATIVE_ROUNDINGS + SIGMOID_ABSOLUTE_ROUNDINGS
};

/* SiLU gives nothing below this, in any dtype. */
#define BELOW_ANY_SILU (-0.28)

static inline double sigmoid_of(double z) { return 1 / (1 + exp(-z)); }

static inline double silu_slope(double z, double sigmoid) {
    return sigmoid + z * (sigmoid * (1 - sigmoid));
}

/* The allowance for a sigmoid of this value. */
static inline double sigmoid_roundings(double sigmoid) {
    return SIGMOID_RELATIVE_ROUNDINGS * sigmoid + SIGMOID_ABSOLUTE_ROUNDINGS;
}

/* SiLU falls from 0 at minus infinity to a minimum near z = -1.28, and rises from there. So a
 * negative value has an argument on each of those two branches. */
typedef struct silu_arguments {
    interval rising, falling; /* either may be empty */
} silu_arguments;

/* The arguments for which a right SiLU, in arithmetic with this roundoff, may give a value in `y`.
 * If they reach across the minimum, they are all in `rising`. */
silu_arguments undo_silu(interval y, double roundoff);

/* The one argument of a positive value. */
double inverse_silu(double y);

#endif
