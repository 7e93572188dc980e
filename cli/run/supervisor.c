/* CUDA and OpenMP do not survive a fork, so only the child ever loads a backend. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"

enum { TICKS_PER_SECOND = 20, TICKS_PER_LOG_LINE = 5 * TICKS_PER_SECOND };

/* While the child lives, the parent reads only the atomics. */
typedef struct shared {
    atomic_int started, total, failed;
    rms_status status;
    char error[2048];
    conform_run run;
} shared;

static void note_progress(const rms_conform_report *report, void *user) {
    shared *memory = user;
    memory->total = report->total;
    memory->failed = report->failed;
    memory->started++;
}

static bool names_an_index(const char *backend) {
    if (!backend || !*backend) backend = getenv("RMSNORM_BACKEND");
    const char *colon = backend ? strrchr(backend, ':') : NULL;
    return colon && !colon[1 + strspn(colon + 1, "0123456789 \t\r\n")];
}

static _Noreturn void run_child(const conform_request *asked, shared *memory) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* What a plugin prints must not end up in the report. */
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    conform_run *run = &memory->run;
    rms_device *device = NULL;
    rms_status status = rms_device_open(asked->backend, &device);
    if (status == RMS_OK) {
        (void)snprintf(run->device, sizeof run->device, "%s", rms_device_name(device));
        run->info = *rms_device_get_info(device);
        const rms_conform_args args = {.size = sizeof args,
                                       .case_number = asked->case_number,
                                       .device = device,
                                       .quick = asked->quick,
                                       .every_device = !names_an_index(asked->backend),
                                       .starting = note_progress,
                                       .user = memory};
        status = rms_conform_with(&args, &run->report);
    }
    if (status) (void)snprintf(memory->error, sizeof memory->error, "%s", rms_last_error());
    memory->status = status;
    run->finished = true;
    rms_device_release(device);
    exit(CLI_FINE);
}

/* Counts ticks and not clock time, so that being suspended does not look like a hang. Returns
 * false if the child had to be killed. */
static bool watch(pid_t child, shared *memory, int64_t timeout_seconds, int *ending) {
    int64_t quiet_ticks = 0, ticks = 0;
    for (int seen = 0; waitpid(child, ending, WNOHANG) == 0; quiet_ticks++) {
        if (memory->started != seen) quiet_ticks = 0;
        seen = memory->started;
        char line[64];
        (void)snprintf(line, sizeof line, "case %d of %d, %d failed", seen, (int)memory->total,
                       (int)memory->failed);
        if (seen > 0 && quiet_ticks == 0) cli_progress("%s", line);
        if (++ticks % TICKS_PER_LOG_LINE == 0 && !isatty(STDERR_FILENO))
            (void)fprintf(stderr, "%s\n", line);
        if (quiet_ticks >= timeout_seconds * TICKS_PER_SECOND) {
            (void)kill(child, SIGKILL);
            (void)waitpid(child, ending, 0);
            return false;
        }
        (void)nanosleep(&(struct timespec){.tv_nsec = 1000000000 / TICKS_PER_SECOND}, NULL);
    }
    return true;
}

static rms_status supervise(pid_t child, shared *memory, int64_t timeout_seconds,
                            conform_run *run) {
    int ending = 0;
    const bool ended = watch(child, memory, timeout_seconds, &ending);
    cli_progress_clear();
    if (memory->status) return rms_set_error(memory->status, "%s", memory->error);
    *run = memory->run;
    const size_t size = sizeof run->crash;
    if (!ended) {
        (void)snprintf(run->crash, size, "hung (no answer in %" PRId64 " s)", timeout_seconds);
    } else if (WIFSIGNALED(ending)) {
        (void)snprintf(run->crash, size, "crashed (%s)", strsignal(WTERMSIG(ending)));
    } else if (!run->finished || WEXITSTATUS(ending) != CLI_FINE) {
        (void)snprintf(run->crash, size, "crashed (exit status %d)", WEXITSTATUS(ending));
    }
    return RMS_OK;
}

rms_status conform_supervise(const conform_request *asked, conform_run *run) {
    shared *memory =
        mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return rms_set_error(RMS_ERROR_MEMORY, "cannot map the report: %s", strerror(errno));
    /* If our own parent left this ignored, waitpid could not tell how the child ended. */
    (void)signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child == 0) run_child(asked, memory);
    const rms_status status =
        child > 0 ? supervise(child, memory, asked->timeout, run)
                  : rms_set_error(RMS_ERROR_MEMORY, "cannot start a process: %s", strerror(errno));
    munmap(memory, sizeof *memory);
    return status;
}
