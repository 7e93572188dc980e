/* rms_revealing_inputs draws the inputs that explain's advice asks for. Advice uses this file to
 * tell whether a caller has such inputs already. */
#ifndef CHECK_EXPLAIN_REVEALING_H
#define CHECK_EXPLAIN_REVEALING_H

#include "check/explain/formula/interval.h"
#include "common/call.h"

/* The root mean squares of the smallest and the largest revealing row, for an x of this dtype. */
interval revealing_sizes(const call_options *options, int64_t width, rms_dtype dtype);

#endif
