#include "check/cases/suite.h"

#include "check/cases/examples.h"
#include "check/cases/families/families.h"
#include "check/length.h"

static void add_all_cases(case_list *list) {
    static void (*const families[])(case_list *, rms_direction) = {
        add_plain_cases, add_gates_and_groups,     add_epilogue_cases,
        add_l2_cases,    add_channels_first_cases, add_modulated_cases};
    add_examples(list);
    for (int i = 0; i < LENGTH(families); i++) {
        families[i](list, RMS_FORWARD);
        families[i](list, RMS_BACKWARD);
    }
    add_exact_sum_cases(list);
}

rms_status build_suite(case_list *list) { return build_case_list(add_all_cases, list); }
