/* The cases that rms_check runs when it is given no tensors: shapes and options that models use, on
 * random values. A case that either side lacks is left out, and is counted as unsupported. */
#ifndef CHECK_CROSS_CHECK_BUILT_IN_H
#define CHECK_CROSS_CHECK_BUILT_IN_H

#include "check/cross_check/tally.h"

/* Runs the cases in one dtype, or for RMS_DTYPE_NONE in f32, bf16 and f16. */
rms_status tally_built_in_cases(check_tally *tally, rms_dtype only_dtype);

#endif
