/* The table of all causes that explain knows.
 *
 * To add a cause, write its entry in one of the lists in entries/. If it changes the formula in a
 * new way, also give norm_theory a field for that, and formula/ the step that reads the field. */
#ifndef CHECK_EXPLAIN_CAUSES_TABLE_H
#define CHECK_EXPLAIN_CAUSES_TABLE_H

#include "check/explain/causes/cause.h"

enum { MOST_CAUSES = 64 }; /* the search keeps a set of them in one integer */

typedef struct cause_table {
    int count;
    cause_entry in_search_order[MOST_CAUSES];
    const cause_entry *in_report_order[MOST_CAUSES]; /* the order of the fields in norm_theory */
} cause_table;

/* The entries of all lists, with those for the options filled in. Any thread may call this. */
const cause_table *all_causes(void);

/* Whether two theories agree on every cause. */
bool is_same_theory(const norm_theory *a, const norm_theory *b);

/* Whether a theory has any cause of this kind. */
bool has_cause_of_kind(const explain_problem *problem, const norm_theory *theory, cause_kind kind);

/* Whether a theory is a right way to compute what was stated: all its causes are harmless. */
bool is_right_theory(const explain_problem *problem, const norm_theory *theory);

#endif
