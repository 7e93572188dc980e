/* A list of cases, sorted so that the first one to fail is also the smallest.
 *
 * Adding a case gives it a seed, which is a hash of what the case is and not of where it stands. So
 * adding more cases changes neither the inputs nor the results of the others. */
#ifndef CHECK_CASES_CASE_LIST_H
#define CHECK_CASES_CASE_LIST_H

#include "check/cases/spec.h"
#include "common/scoped.h"

typedef struct case_list {
    case_spec *specs;
    int32_t count;
} case_list;

/* Fills `list` with the cases that `add_all` adds. That function runs twice, the first time only to
 * count them. Release the list whether or not this succeeds. */
rms_status build_case_list(void (*add_all)(case_list *list), case_list *list);

/* For use inside such a function. */
void add_case(case_list *list, case_spec spec);

void release_case_list(case_list *list);

#endif
