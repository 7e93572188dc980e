/* One difference, as `diff` and `check` show it. `shape` turns its worst index into coordinates. */
#ifndef CLI_DIFF_REPORT_H
#define CLI_DIFF_REPORT_H

#include <rmsnorm/check.h>

#include "cli.h"

void print_difference(const char *name, const rms_difference *difference, rms_shape shape);
json_t *difference_json(const rms_difference *difference, rms_shape shape);
rms_shape worst_coordinates(const rms_difference *difference, rms_shape shape);

#endif
