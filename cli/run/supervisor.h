/* Runs the conformance suite in a child process, so that a backend's crash or hang becomes part of
 * the report, together with the case that caused it and all that was found before.
 *
 * CUDA and OpenMP do not survive a fork, so the caller must not have loaded a backend. */
#ifndef CLI_RUN_SUPERVISOR_H
#define CLI_RUN_SUPERVISOR_H

#include <rmsnorm/check.h>

typedef struct conform_request {
    const char *backend; /* NULL leaves the choice to RMSNORM_BACKEND */
    int32_t case_number; /* the one case to run, or 0 for all */
    bool quick;
    int64_t timeout_seconds; /* for one case */
} conform_request;

typedef struct conform_outcome {
    char device_name[128]; /* "" if the device never opened */
    rms_device_info device_info;
    rms_conform_report report; /* as far as the suite got */
    bool finished;  /* the last case is done, though closing the device may still crash */
    char crash[96]; /* such as "crashed (Segmentation fault)" or "hung (...)"; or "" */
} conform_outcome;

/* Fails only if the backend cannot be opened or the suite cannot run. */
rms_status supervise_conformance(const conform_request *request, conform_outcome *outcome);

static inline bool outcome_conforms(const conform_outcome *outcome) {
    return !*outcome->crash && outcome->report.conforms;
}

#endif
