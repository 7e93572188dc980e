/* Cross-checks a caller's own tensors, forward and then backward, in a bounded amount of memory.
 *
 * Rows are independent of each other, so they go through both sides and the oracle in pieces. A
 * reduced output is the exception if its sums are longer than a piece, since their bits depend on
 * the number of rows. The oracle adds such a sum up piece by piece, and each side computes it once
 * more, in one call on all rows.
 *
 * One sweep over the rows does all of that, unless dweight and dbias sum different rows. Then dbias
 * gets a second sweep. */
#ifndef CHECK_CROSS_CHECK_GIVEN_TENSORS_H
#define CHECK_CROSS_CHECK_GIVEN_TENSORS_H

#include "check/compare/reader.h"
#include "check/cross_check/tally.h"
#include "common/call.h"

/* `call` has the inputs and options of both directions. If it lacks dy, that is drawn at random. */
rms_status tally_given_tensors(check_tally *tally, norm_call call, tensor_source source);

#endif
