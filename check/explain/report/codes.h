/* The codes of an explanation, which say to a program what `cause` says to a person. A cause has
 * its code in its entry. These are the codes of everything else that a report can say. None of
 * them ever changes, and docs/reference/explain.md lists them all. */
#ifndef CHECK_EXPLAIN_REPORT_CODES_H
#define CHECK_EXPLAIN_REPORT_CODES_H

#include <rmsnorm/explain.h>

typedef enum report_outcome {
    /* Causes that no theory can have, since they change the call's rows or add an operand. */
    OUTCOME_AXIS,
    OUTCOME_CHANNEL_AXIS,
    OUTCOME_BIAS,

    OUTCOME_AMBIGUOUS,
    OUTCOME_NO_KNOWN_CAUSE,
    /* Where a result with no known cause is wrong. */
    OUTCOME_WRONG_ROWS,
    OUTCOME_WRONG_COLUMNS,
    OUTCOME_WRONG_ELEMENTS,
    /* How it is wrong there. */
    OUTCOME_ZEROS,
    OUTCOME_NOT_FINITE,
    OUTCOME_SOME_NOT_FINITE,
    OUTCOME_COMMON_FACTOR,
    OUTCOME_ROW_FACTORS,
    OUTCOME_COLUMN_FACTORS,
    OUTCOME_OTHER_INPUT,

    OUTCOME_CANNOT_JUDGE,
    OUTCOMES
} report_outcome;

extern const char *const outcome_codes[OUTCOMES];

/* These do nothing if the explanation has the code already, or has no room. `code` is static. */
void add_code(rms_explanation *explanation, const char *code);
void add_outcome(rms_explanation *explanation, report_outcome outcome);

#endif
