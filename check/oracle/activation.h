/* The sigmoid and SiLU in f64, with the sizes that their error bounds are relative to. A gate and
 * the epilogue's activation share them, as they share one exponential in a backend. */
#ifndef CHECK_ORACLE_ACTIVATION_H
#define CHECK_ORACLE_ACTIVATION_H

#include <math.h>

#include "check/oracle/error_model.h"

/* An activation and its slope are within 7 and 12 roundings. This many cover either of them, and a
 * multiplication by it. */
enum { ACTIVATION_ROUNDINGS = 16 };

typedef struct activation_point {
    double value, slope;
    double size;       /* This is the size of the value. */
    double slope_size; /* T in docs/reference/numerics.md: the summed sizes of the slope's terms. */
} activation_point;

/* SiLU multiplies an exponential that may have underflowed by an argument of up to 128 in
 * magnitude. So an activation that is smaller than this has an absolute error, and not a relative
 * one. */
static inline double least_activation(const error_model *model) {
    return 128 * model->underflow / model->roundoff;
}

static inline activation_point activate(const error_model *model, rms_activation function,
                                        double z) {
    const double decay = exp(-fabs(z)), sigmoid = (z < 0 ? decay : 1) / (1 + decay);
    const double sigmoid_slope = decay / (1 + decay) / (1 + decay);
    activation_point point = {NAN, NAN, NAN, NAN};
    switch (function) {
    case RMS_GATE_SILU:
        point.value = z * sigmoid;
        point.slope = sigmoid + z * sigmoid_slope;
        point.slope_size = sigmoid + fabs(z) * sigmoid_slope;
        break;
    case RMS_GATE_SIGMOID:
        point.value = sigmoid;
        point.slope = point.slope_size = sigmoid_slope;
        break;
    }
    point.size = fabs(point.value) + least_activation(model);
    point.slope_size += least_activation(model);
    return point;
}

/* The size of a value times an activation or its slope. That product may underflow. */
static inline double size_of_product(const error_model *model, double value, double factor_size) {
    return fabs(value) * factor_size + model->underflow / model->roundoff;
}

/* SiLU falls until its argument reaches this, and rises from there on. */
#define LOWEST_POINT_OF_SILU (-1.2784645427610738)

/* The most that SiLU's slope changes if its argument moves from z by up to `distance`. The second
 * derivative is at most 1/2, and at most (2 + abs(z)) * exp(-abs(z)), which falls with abs(z). */
static inline double change_of_silu_slope(double z, double distance) {
    const double nearest_to_zero = fmax(fabs(z) - distance, 0);
    return distance * fmin(0.5, (2 + nearest_to_zero) * exp(-nearest_to_zero));
}

#endif
