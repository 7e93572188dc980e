/* Shows how far one tensor is from another, for `check` and `diff`.
 *
 * An rms_difference locates its worst element by a flat index. Each function takes the tensors'
 * shape, to turn that into coordinates. */
#ifndef CLI_REPORT_DIFFERENCE_H
#define CLI_REPORT_DIFFERENCE_H

#include <jansson.h>
#include <rmsnorm/check.h>

/* The coordinates come in an rms_shape, so that they print as a shape does. */
rms_shape worst_coordinates(const rms_difference *difference, rms_shape shape);

/* Gives 0 for a bias that is too small for three decimals, which could print as "-0.000". */
double printable_bias(const rms_difference *difference);

/* `name` is NULL for a tensor that has none. */
void print_difference(const char *name, const rms_difference *difference, rms_shape shape);

json_t *difference_json(const rms_difference *difference, rms_shape shape);

#endif
