/* Puts a case into words, for reports and error messages. */
#ifndef CHECK_CASES_DESCRIBE_H
#define CHECK_CASES_DESCRIBE_H

#include <rmsnorm/check.h>

#include "check/cases/spec.h"

/* Writes a list of phrases, such as "forward, rows 3, width 17, x f32, weight f32, y f32". Defaults
 * are left out. A modulated case names its outer axes, as in "rows 1x2x5, width 17, weight rows
 * 1x2x1". A piece is described as the whole case. */
void describe_case(const case_spec *spec, char text[RMS_CASE_TEXT]);

static inline const char *direction_name(rms_direction direction) {
    return direction == RMS_FORWARD ? "forward" : "backward";
}

#endif
