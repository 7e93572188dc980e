/* The families of conformance cases, each of which has a file in this folder.
 *
 * Within those, each add_ function varies one thing, such as the width or the layout. Most take a
 * `base` case that gives the direction and the dtype.
 *
 * Emulators run these cases too, so keep new ones small. A new case also changes the total
 * fingerprint, and must not change that of an existing feature: check/conform/fingerprints.h says
 * which cases count in those. */
#ifndef CHECK_CASES_FAMILIES_FAMILIES_H
#define CHECK_CASES_FAMILIES_FAMILIES_H

#include "check/cases/case_list.h"

void add_plain_cases(case_list *list, rms_direction direction);
void add_gates_and_groups(case_list *list, rms_direction direction);
void add_epilogue_cases(case_list *list, rms_direction direction);
void add_l2_cases(case_list *list, rms_direction direction);
void add_channels_first_cases(case_list *list, rms_direction direction);
void add_modulated_cases(case_list *list, rms_direction direction);

/* Only forward has this option. */
void add_exact_sum_cases(case_list *list);

#endif
