#include "check/explain/report/codes.h"

#include <string.h>

const char *const outcome_codes[OUTCOMES] = {
    [OUTCOME_AXIS] = "axis",
    [OUTCOME_CHANNEL_AXIS] = "channel_axis",
    [OUTCOME_BIAS] = "bias",
    [OUTCOME_AMBIGUOUS] = "ambiguous",
    [OUTCOME_NO_KNOWN_CAUSE] = "no-known-cause",
    [OUTCOME_WRONG_ROWS] = "wrong-rows",
    [OUTCOME_WRONG_COLUMNS] = "wrong-columns",
    [OUTCOME_WRONG_ELEMENTS] = "wrong-elements",
    [OUTCOME_ZEROS] = "zeros",
    [OUTCOME_NOT_FINITE] = "not-finite",
    [OUTCOME_COMMON_FACTOR] = "common-factor",
    [OUTCOME_ROW_FACTORS] = "row-factors",
    [OUTCOME_COLUMN_FACTORS] = "column-factors",
    [OUTCOME_SOME_NOT_FINITE] = "some-not-finite",
    [OUTCOME_OTHER_INPUT] = "other-input",
    [OUTCOME_CANNOT_JUDGE] = "cannot-judge",
};

void add_code(rms_explanation *explanation, const char *code) {
    if (explanation->code_count == RMS_MAX_CAUSE_CODES) return;
    for (int i = 0; i < explanation->code_count; i++)
        if (strcmp(explanation->codes[i], code) == 0) return;
    explanation->codes[explanation->code_count++] = code;
}

void add_outcome(rms_explanation *explanation, report_outcome outcome) {
    add_code(explanation, outcome_codes[outcome]);
}
