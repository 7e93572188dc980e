/* Checks the slots allocate, free, upload and download by calling them directly, since the core
 * itself uses only a few of the sizes and offsets that they must serve. */
#ifndef CHECK_CONFORM_CONTRACT_TRANSFERS_H
#define CHECK_CONFORM_CONTRACT_TRANSFERS_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* It reads no setting. */
rms_status check_transfers(test_subject *subject, const contract_settings *settings);

#endif
