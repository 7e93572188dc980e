/* A fault is something wrong that a backend did. It differs from a failed rms_status, which means
 * that a check could not be made. */
#ifndef CHECK_TRIAL_FAULT_H
#define CHECK_TRIAL_FAULT_H

#include <rmsnorm/check.h>
#include <rmsnorm/runtime.h>

/* fault.c has each kind's name and advice. */
typedef enum fault_kind {
    NO_FAULT,
    FAULT_FAILED_CALL,
    FAULT_STRAY_WRITE,
    FAULT_CHANGED_INPUT,
    FAULT_CHANGED_MODE,
    FAULT_UNWRITTEN_OUTPUT,
    FAULT_NAN_OUTPUT,
    FAULT_WRONG_VALUE,
    FAULT_NOT_REPEATABLE,
    FAULT_OTHER_BITS,
    FAULT_DEPENDS_ON_BATCH,
    FAULT_WRONG_USE_OF_MEMORY,
    FAULT_WAITS_FOR_STREAM,
    FAULT_OUT_OF_STREAM_ORDER,
    FAULT_NOT_THREAD_SAFE,
    FAULT_LEAK,
    FAULT_REFUSES_DECLARED,
} fault_kind;

/* Start from zeros, which stand for no fault. */
typedef struct backend_fault {
    fault_kind kind;
    char detail[448]; /* This says what was found. It leaves room for advice in an rms_finding. */
    char traits[64];  /* These phrases, such as "dx fails", may be common to several faults. */
    rms_finding_cause cause; /* This is empty for all but a few faults of a run. */
    bool is_only_in_place;   /* The case passes if no output overwrites an input. */
} backend_fault;

/* Records a fault, unless there already is one. The first is kept, as it may cause the others. */
RMS_PRINTF(3) void set_fault(backend_fault *fault, fault_kind kind, const char *format, ...);

/* Both strings are static. Reports hold the name, so programs may depend on it. The advice tells
 * the backend's author what to do. */
const char *fault_name(fault_kind kind);
const char *fault_advice(const backend_fault *fault);

#endif
