/* What tells apart the cases of the contract that share one check. */
#ifndef CHECK_CONFORM_CONTRACT_SETTINGS_H
#define CHECK_CONFORM_CONTRACT_SETTINGS_H

#include <rmsnorm/types.h>

/* The work that a case puts on a stream. */
typedef enum queued_work { QUEUE_CALL, QUEUE_COPY, QUEUE_FILL } queued_work;

/* The header of each check says which of these it reads. */
typedef struct contract_settings {
    rms_direction direction; /* A forward-only backend skips a case that has RMS_BACKWARD. */
    bool without_affine;
    queued_work work;
    bool on_default_stream;
    bool on_two_devices;
    int rank;
    int64_t rows, width, groups;
} contract_settings;

#endif
