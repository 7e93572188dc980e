/* Makes hundreds of calls, buffers and streams, and watches whether the host's heap keeps growing.
 * A driver keeps something on the host for each buffer or event, so their leaks show there too. */
#ifndef CHECK_CONFORM_CONTRACT_LEAKS_H
#define CHECK_CONFORM_CONTRACT_LEAKS_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

/* It reads the setting `direction`. */
rms_status check_leaks(test_subject *subject, const contract_settings *settings);

#endif
