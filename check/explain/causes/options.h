/* Every option of a call is a cause too, since an engine may use another value than the stated one.
 * This makes an option's entry from its row in RMS_OPTION_LIST, so a new option needs no entry of
 * its own. Its code is its name, and the values that are proposed depend on its type:
 *
 *   a number   0, and a value that is fitted on the assumption that the result is linear in it
 *   a choice   each of the choices
 *   a dtype    none, and each dtype of 16 bits
 *   a bool     the other value
 *   a count    the first few
 *   a factor   none, so its entry should have a fit of its own */
#ifndef CHECK_EXPLAIN_CAUSES_OPTIONS_H
#define CHECK_EXPLAIN_CAUSES_OPTIONS_H

#include "check/explain/causes/cause.h"

/* False for an option that says which elements form a row, or where a result is stored. A theory
 * cannot change those. */
bool can_be_cause(int option);

/* Fills in what an entry of kind CAUSE_OPTION leaves out. */
cause_entry with_option_defaults(cause_entry entry);

#endif
