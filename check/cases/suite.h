/* The conformance cases about arithmetic. The list is the same for every device, and a device skips
 * the cases that need what it does not declare. */
#ifndef CHECK_CASES_SUITE_H
#define CHECK_CASES_SUITE_H

#include "check/cases/case_list.h"

/* Gives every case, smallest first. Release the list whether or not this succeeds. */
rms_status build_suite(case_list *list);

/* Most cases are small. The few large ones take most of the time of a run. */
static inline bool is_small_case(const case_spec *spec) {
    enum { MOST_ELEMENTS = 1 << 14 };
    return row_count(spec) * spec->width <= MOST_ELEMENTS;
}

#endif
