/* Runs calls on several threads at once. Each thread must get the bits that it gets alone. */
#ifndef CHECK_CONFORM_CONTRACT_THREADS_H
#define CHECK_CONFORM_CONTRACT_THREADS_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* It reads the setting `on_two_devices`. */
rms_status check_threads(test_subject *subject, const contract_settings *settings);

#endif
