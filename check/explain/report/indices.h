/* Names the elements, rows and columns of a result in the caller's own axes. Those are the axes of
 * the input that the result is like: x's for y, and the weight's for dweight. */
#ifndef CHECK_EXPLAIN_REPORT_INDICES_H
#define CHECK_EXPLAIN_REPORT_INDICES_H

#include "check/explain/evidence/damage.h"
#include "check/explain/problem.h"
#include "check/explain/text.h"

/* "row" and "column", or for a call with a channel axis "pixel" and "channel". */
const char *row_noun(const explain_problem *problem);
const char *column_noun(const explain_problem *problem);

/* Appends an element's index, such as "[1, 48, 0, 7]". */
void append_index(text_buffer text, const explain_problem *problem, element_position position);

/* These append a phrase such as "rows 2 to 5, 9 and 12 more". A row that takes more than its number
 * to find is written as a slice, such as "pixel [1, :, 0, 7]". */
void append_rows(text_buffer text, const explain_problem *problem, const index_set *rows);
void append_columns(text_buffer text, const explain_problem *problem, const index_set *columns);

#endif
