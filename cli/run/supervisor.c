#include "cli/run/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <rmsnorm/runtime.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/report/progress.h"
#include "common/status.h"

/* The parent measures time by counting its polls and not by the clock, so that being suspended with
 * Ctrl-Z does not look like a hang. */
enum { POLLS_PER_SECOND = 20, POLLS_PER_LOG_LINE = 5 * POLLS_PER_SECOND };

/* Both processes map this, so what the child has written outlives its crash. While the child lives,
 * the parent reads only the atomics. */
typedef struct shared_state {
    atomic_int cases_started, cases_failed, case_count;
    rms_status status; /* this and `error` tell why the suite could not run */
    char error[2048];
    conform_outcome outcome;
} shared_state;

/* --- The child --- */

static void publish_progress(const rms_conform_report *report, void *user) {
    shared_state *shared = user;
    shared->case_count = report->total;
    shared->cases_failed = report->failed;
    shared->cases_started++;
}

/* Whether the user chose one device, as in "cuda:1". The loader ignores white space at the end. */
static bool names_one_device(const char *backend) {
    if (!backend || !*backend) backend = getenv("RMSNORM_BACKEND");
    const char *colon = backend ? strrchr(backend, ':') : NULL;
    if (!colon) return false;
    const char *index = colon + 1;
    return strspn(index, "0123456789 \t\r\n") == strlen(index);
}

static rms_status run_suite(const conform_request *request, rms_device *device,
                            shared_state *shared) {
    conform_outcome *outcome = &shared->outcome;
    (void)snprintf(outcome->device_name, sizeof outcome->device_name, "%s",
                   rms_device_name(device));
    outcome->device_info = *rms_device_get_info(device);
    const rms_conform_args args = {.size = sizeof args,
                                   .case_number = request->case_number,
                                   .device = device,
                                   .quick = request->quick,
                                   .every_device = !names_one_device(request->backend),
                                   .starting = publish_progress,
                                   .user = shared};
    return rms_conform_with(&args, &outcome->report);
}

static _Noreturn void run_child(const conform_request *request, shared_state *shared) {
    /* A backend that hangs must not outlive the command. */
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* What a plugin prints must not end up in the report. */
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);

    rms_device *device = NULL;
    rms_status status = rms_device_open(request->backend, &device);
    if (status == RMS_OK) status = run_suite(request, device, shared);
    if (status != RMS_OK)
        (void)snprintf(shared->error, sizeof shared->error, "%s", rms_last_error());
    shared->status = status;
    shared->outcome.finished = true;
    rms_device_release(device);
    exit(EXIT_SUCCESS);
}

/* --- The parent --- */

#define PROGRESS_FORMAT "case %d of %d, %d failed"

/* Waits for the child to end, and stores its wait status. If one case takes too long, this kills
 * the child and returns false. */
static bool wait_for_child(pid_t child, shared_state *shared, int64_t timeout_seconds,
                           int *wait_status) {
    const struct timespec interval = {.tv_nsec = 1000000000 / POLLS_PER_SECOND};
    int current_case = 0;
    int64_t polls = 0, polls_in_case = 0;
    while (waitpid(child, wait_status, WNOHANG) == 0) {
        const int started = shared->cases_started, total = shared->case_count,
                  failed = shared->cases_failed;
        if (started != current_case) {
            current_case = started;
            polls_in_case = 0;
            progress_show(PROGRESS_FORMAT, started, total, failed);
        }
        /* If stderr is a file or a pipe, a line cannot be rewritten, so print a new one now and
         * then. */
        polls++;
        if (polls % POLLS_PER_LOG_LINE == 0 && !isatty(STDERR_FILENO))
            (void)fprintf(stderr, PROGRESS_FORMAT "\n", started, total, failed);

        if (polls_in_case >= timeout_seconds * POLLS_PER_SECOND) {
            (void)kill(child, SIGKILL);
            (void)waitpid(child, wait_status, 0);
            return false;
        }
        (void)nanosleep(&interval, NULL);
        polls_in_case++;
    }
    return true;
}

static rms_status collect_outcome(pid_t child, shared_state *shared, int64_t timeout_seconds,
                                  conform_outcome *outcome) {
    int wait_status = 0;
    const bool ended_by_itself = wait_for_child(child, shared, timeout_seconds, &wait_status);
    progress_clear();
    if (shared->status != RMS_OK) return rms_set_error(shared->status, "%s", shared->error);

    *outcome = shared->outcome;
    char *crash = outcome->crash;
    const size_t size = sizeof outcome->crash;
    if (!ended_by_itself) {
        (void)snprintf(crash, size, "hung (no answer in %" PRId64 " s)", timeout_seconds);
    } else if (WIFSIGNALED(wait_status)) {
        (void)snprintf(crash, size, "crashed (%s)", strsignal(WTERMSIG(wait_status)));
    } else if (!outcome->finished || WEXITSTATUS(wait_status) != EXIT_SUCCESS) {
        /* The plugin called exit, or a sanitizer found a fault. */
        (void)snprintf(crash, size, "crashed (exit status %d)", WEXITSTATUS(wait_status));
    }
    return RMS_OK;
}

static rms_status fork_and_supervise(const conform_request *request, shared_state *shared,
                                     conform_outcome *outcome) {
    /* If our own parent left this signal ignored, waitpid could not tell how the child ended. */
    (void)signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child < 0) return FAIL(RMS_ERROR_MEMORY, "cannot start a process: %s", strerror(errno));
    if (child == 0) run_child(request, shared);
    return collect_outcome(child, shared, request->timeout_seconds, outcome);
}

rms_status supervise_conformance(const conform_request *request, conform_outcome *outcome) {
    shared_state *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return FAIL(RMS_ERROR_MEMORY, "cannot map memory for the report: %s", strerror(errno));
    const rms_status status = fork_and_supervise(request, shared, outcome);
    munmap(shared, sizeof *shared);
    return status;
}
