#include "check/explain/evidence/damage.h"

void add_index(index_set *set, int64_t index) {
    const bool extends_last_run = set->run_count > 0 && set->listed == set->total &&
                                  set->runs[set->run_count - 1].last == index - 1;
    if (extends_last_run) {
        set->runs[set->run_count - 1].last = index;
        set->listed++;
    } else if (set->run_count < MOST_LISTED) {
        set->runs[set->run_count++] = (struct index_run){index, index};
        set->listed++;
    }
    set->total++;
}

void add_wrong_element(result_damage *damage, element_position position, double actual,
                       double expected) {
    if (damage->wrong == 0) {
        damage->first_actual = actual;
        damage->first_expected = expected;
    }
    if (damage->wrong < MOST_LISTED) damage->first_wrong[damage->wrong] = position;
    damage->wrong++;
    if (actual == 0) damage->zeros++;
    if (isnan(actual)) damage->nans++;
    if (isinf(actual)) damage->infinities++;
}
