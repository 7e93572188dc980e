/* The conformance suite runs in a child process, so that a crash or a hang becomes a report. */
#ifndef CLI_CONFORM_H
#define CLI_CONFORM_H

#include <rmsnorm/check.h>

typedef struct conform_run {
    rms_conform_report report;
    char device[128]; /* its name; "" if it never opened */
    rms_device_info info;
    bool finished;  /* the last case is done */
    char crash[96]; /* "crashed (Segmentation fault)", "hung (...)"; "" if there was none */
} conform_run;

/* Fails if the backend cannot be opened or the suite cannot run. */
rms_status conform_supervise(const char *backend, int32_t case_number, int64_t timeout_seconds,
                             conform_run *run);

#endif
