/* Runs a call whose two rows are 2^32 bytes apart. A byte offset of 32 bits then makes them one
 * row, and a signed index of 32 bits overflows on 16-bit elements. The case is unsupported on a
 * device that has no buffer so large. */
#ifndef CHECK_CONFORM_CONTRACT_FAR_OFFSETS_H
#define CHECK_CONFORM_CONTRACT_FAR_OFFSETS_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* It reads the setting `direction`. */
rms_status check_far_offsets(test_subject *subject, const contract_settings *settings);

#endif
