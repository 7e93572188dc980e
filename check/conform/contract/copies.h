/* Checks the slots copy and fill by calling them directly, for every pair of declared dtypes. The
 * strides are awkward, and the values test the rounding. All of the target's buffer is compared, so
 * a write to a wrong place shows too. */
#ifndef CHECK_CONFORM_CONTRACT_COPIES_H
#define CHECK_CONFORM_CONTRACT_COPIES_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* It reads the setting `rank`. */
rms_status check_copies(test_subject *subject, const contract_settings *settings);

#endif
