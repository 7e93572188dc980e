/* The cases of conformance that are about the plugin ABI, and not about arithmetic. */
#ifndef CHECK_CONTRACT_H
#define CHECK_CONTRACT_H

#include "check/internal.h"

typedef struct subject {
    rms_device *device;
    rms_device *cpu;   /* if the device promises the same bits */
    rms_device *other; /* another device of its backend, or NULL */
    const rms_backend *slots;
    void *state;
    rms_dtype dtype; /* the first that it declares */
    uint64_t hash;   /* of the outputs whose bits are specified */
    fault fault;
} subject;

/* Each sets a fault, or passes. RMS_ERROR_UNSUPPORTED says that it could not be tried, and another
 * error that a call failed. `variant` is the case's. */
typedef rms_status (*contract_test)(subject *it, int variant);

enum {
    ON_A_DEVICE = 1, /* these two say where a case applies at all */
    BESIDE_ANOTHER = 2,
    WITH_HOLDS = 4, /* these say what the backend needs for it */
    WITH_SAME_BITS = 8,
    SLOW = 16 /* it is no quick case */
};

typedef struct contract_case {
    const char *text;
    contract_test run;
    int variant;
    unsigned needs;
} contract_case;

/* What a case queues. */
enum {
    QUEUED_FORWARD = 0,
    QUEUED_BACKWARD = 1,
    WITHOUT_WEIGHT = 2,
    QUEUED_COPY = 4,
    QUEUED_FILL = 8
};

/* --- memory_slots.c --- */

rms_status test_transfers(subject *it, int unused);
rms_status test_copies(subject *it, int rank);
rms_status test_far_offsets(subject *it, int direction);

/* --- streams.c --- */

rms_status test_queuing(subject *it, int queued);
rms_status test_own_stream(subject *it, int tries);
rms_status test_upload_order(subject *it, int unused);
rms_status test_download_order(subject *it, int unused);
rms_status test_synchronize(subject *it, int on_default_stream);
rms_status test_early_free(subject *it, int unused);
rms_status test_own_queues(subject *it, int unused);

/* --- repetition.c --- */

rms_status test_threads(subject *it, int on_both_devices);
rms_status test_leaks(subject *it, int direction);

/* --- order.c --- */

rms_status test_dweight_cap(subject *it, int width);
rms_status test_cap_of_groups(subject *it, int groups);

/* --- contract.c --- */

extern const contract_case contract_cases[];
extern const int32_t contract_case_count;

/* --- subject.c --- */

/* A small call in the subject's dtype, whose inputs come from `seed`. */
spec small_spec(const subject *it, rms_direction direction, uint32_t seed);
/* Sets a fault unless every output has the same bits in both. `when` completes "... differs". */
void expect_same(const spec *s, const arrays *expected, const arrays *actual, fault_kind kind,
                 const char *when, fault *f);
/* Turns a failure into a fault and RMS_OK. A refusal stays one. */
rms_status blame_call(rms_status status, fault *f);
/* A slot's result, as the core would give it. */
rms_status slot_status(rms_status status, const rms_error *error);

#endif
