/* silu(z) = y is the same as z - y = y * exp(-z). Each branch solves a form of that by Newton's
 * method, which converges from any start that is farther from the minimum than the solution. */
#include "check/explain/formula/silu.h"

#define ARGUMENT_OF_MINIMUM (-1.2784645427610738)
/* This is slightly above the true minimum, where Newton's method would divide by zero. */
#define MINIMUM (-0.278464542761073)

/* The error after a step is about the square of that step. Beside the minimum, each step only
 * halves the error. */
#define NEGLIGIBLE_STEP 1e-9
enum { MOST_STEPS = 50 };

static double solve_rising(double y, double z) {
    if (isinf(y)) return y;
    for (int i = 0; i < MOST_STEPS; i++) {
        const double tail = y * exp(-z), step = (z - y - tail) / (1 + tail);
        z -= step;
        if (fabs(step) <= NEGLIGIBLE_STEP * fabs(z)) break;
    }
    return z;
}

/* This takes the logarithm of both sides, which makes the equation nearly linear. */
static double solve_falling(double y, double z) {
    const double log_y = log(-y);
    for (int i = 0; i < MOST_STEPS; i++) {
        const double step = (log(y - z) - log_y + z) / (1 - 1 / (y - z));
        z -= step;
        if (fabs(step) <= NEGLIGIBLE_STEP * fabs(z)) break;
    }
    return z;
}

double inverse_silu(double y) { return solve_rising(y, lesser(2 * y, y - MINIMUM)); }

/* The error of an engine's SiLU, given the magnitudes of its value and of its argument. */
static double silu_error(double y, double z, double roundoff) {
    return (SIGMOID_RELATIVE_ROUNDINGS * y + SIGMOID_ABSOLUTE_ROUNDINGS * z) * roundoff;
}

/* On this branch the sigmoid is over 1/5, and z is within 1 of y. */
static double rising_error(double y, double roundoff) {
    return silu_error(fabs(y), lesser(5 * fabs(y), fabs(y) + 1), roundoff);
}

static interval undo_rising(interval y, double roundoff) {
    const double low = y.low - rising_error(y.low, roundoff);
    const double high = y.high + rising_error(y.high, roundoff);
    if (!(high > MINIMUM)) return NO_MAGNITUDE;
    const double highest = inverse_silu(high);
    if (low <= MINIMUM) return (interval){ARGUMENT_OF_MINIMUM, highest};
    return (interval){isinf(highest) ? inverse_silu(low) : solve_rising(low, highest), highest};
}

static interval undo_falling(interval y, double roundoff) {
    if (y.low > 0) return NO_MAGNITUDE;
    /* On this branch, |z| is under -2 * log|y|. Where y is below the roundoff, any sigmoid has
     * reached 0, so its error grows no further. */
    const double farthest = -2 * log(lesser(greater(-y.high, roundoff), -MINIMUM));
    const double error = silu_error(-y.low, farthest, roundoff);
    const double low = y.low - error, high = y.high + error;
    if (!(high > MINIMUM) || isinf(low)) return NO_MAGNITUDE;
    const double lowest = high < 0 ? solve_falling(high, 2 * log(-high)) : -INFINITY;
    if (low <= MINIMUM) return (interval){lowest, ARGUMENT_OF_MINIMUM};
    return (interval){lowest, solve_falling(low, high < 0 ? lowest : 2 * log(-low))};
}

silu_arguments undo_silu(interval y, double roundoff) {
    const interval rising = undo_rising(y, roundoff), falling = undo_falling(y, roundoff);
    if (!overlap(rising, falling)) return (silu_arguments){rising, falling};
    return (silu_arguments){hull(rising, falling), NO_MAGNITUDE};
}
