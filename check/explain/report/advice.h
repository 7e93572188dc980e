/* Says what the caller's inputs cannot show, and which inputs would. Each function appends to the
 * text of the advice, and does nothing if it has none to give. */
#ifndef CHECK_EXPLAIN_REPORT_ADVICE_H
#define CHECK_EXPLAIN_REPORT_ADVICE_H

#include "check/explain/search/verdict.h"
#include "check/explain/text.h"

/* Adds a clause, unless the text has it already. */
void add_advice(text_buffer advice, const char *clause);

/* The text of the advice about one result. It never asks for other rows if the caller's are as good
 * as those of rms_revealing_inputs, since following that would lead nowhere. */
typedef struct advisor {
    text_buffer text;
    bool has_revealing_rows;
} advisor;

advisor advisor_for(text_buffer advice, const explain_problem *problem,
                    const result_survey *survey);

/* Suggests an input, unless the text does so already. */
void suggest_input(advisor to, const char *input);

/* Suggests the inputs that would tell two theories apart. */
void suggest_inputs_between(advisor advice, const norm_theory *one, const norm_theory *other);

/* For an understood verdict: says if the rows are too large to show the stated or fitted eps. */
void advise_on_eps(text_buffer text, const explain_problem *problem, const row_sample *sample,
                   const result_verdict *verdict);

/* For a pass: a weight of ones or a bias of zeros, as a new layer has, would hide an engine that
 * ignores it. */
rms_status advise_on_weight_and_bias(text_buffer advice, const explain_problem *problem);

#endif
