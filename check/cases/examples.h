/* The worked examples: cases that are small enough to compute by hand, each for a fault that other
 * implementations have had. A report lists the titles of those that fail, which often names the
 * bug. It has room for RMS_MAX_EXAMPLES of them. */
#ifndef CHECK_CASES_EXAMPLES_H
#define CHECK_CASES_EXAMPLES_H

#include "check/cases/case_list.h"

void add_examples(case_list *list);

#endif
