/* The contract is what docs/reference/plugins.md asks of a backend apart from its arithmetic: how
 * its slots treat memory, streams and threads. This is the list of the conformance cases about
 * that. */
#ifndef CHECK_CONFORM_CONTRACT_CONTRACT_H
#define CHECK_CONFORM_CONTRACT_CONTRACT_H

#include "check/conform/contract/settings.h"
#include "check/conform/subject.h"

typedef struct contract_case {
    const char *text;
    /* This reports as check/conform/subject.h describes. */
    rms_status (*check)(test_subject *subject, const contract_settings *settings);
    contract_settings settings;
    bool needs_device_memory; /* It does not apply to a backend that uses the host's. */
    bool holds_a_stream;      /* This implies that it needs device memory. */
    bool is_slow;             /* A quick run leaves it out. */
} contract_case;

extern const contract_case contract_cases[];
extern const int32_t contract_case_count;

/* Whether the case makes sense for this kind of backend, and this number of devices. */
bool contract_applies(const contract_case *contract, const test_subject *subject);

/* Whether the backend has the optional slots for the cases that hold a stream. */
bool can_hold_streams(const test_subject *subject);

#endif
