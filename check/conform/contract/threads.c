#include "check/conform/contract/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "check/cases/inputs.h"
#include "check/conform/same_bits.h"
#include "check/length.h"
#include "check/trial/trial.h"
#include "common/private_api.h"
#include "common/scoped.h"
#include "common/status.h"

enum { CALLS_PER_THREAD = 100 };

/* What each thread does, as far as the backend has a backward, another device, and streams. */
static const struct thread_plan {
    rms_direction direction;
    bool has_own_scratch, on_other_device, has_own_stream;
} plans[] = {
    {.direction = RMS_FORWARD},
    {.direction = RMS_BACKWARD, .has_own_scratch = true},
    {.direction = RMS_FORWARD, .on_other_device = true},
    {.direction = RMS_BACKWARD, .on_other_device = true},
    {.direction = RMS_FORWARD, .has_own_stream = true},
    {.direction = RMS_BACKWARD, .has_own_stream = true},
};
enum { THREADS = LENGTH(plans) };

typedef struct calls_result {
    host_arrays outputs;
    backend_fault fault; /* This holds the error message too, since that is local to a thread. */
    bool was_refused;
} calls_result;

/* Each worker makes its calls twice: first alone, and then on a thread beside the others. */
typedef struct worker {
    rms_device *device;
    case_spec spec;
    host_arrays inputs;
    bool has_own_stream;
    atomic_int *not_ready; /* This counts the threads that cannot start their calls yet. */
    calls_result alone, together;
} worker;

typedef struct worker_set {
    worker *each; /* There are THREADS of these. */
    atomic_int not_ready;
} worker_set;

static void release_worker_set(worker_set *workers) {
    for (int i = 0; workers->each && i < THREADS; i++) {
        release_host_arrays(&workers->each[i].inputs);
        release_host_arrays(&workers->each[i].alone.outputs);
        release_host_arrays(&workers->each[i].together.outputs);
    }
    rms_free(workers->each);
}

static rms_status prepare_worker(const test_subject *subject, bool on_two_devices, int index,
                                 worker *self) {
    const struct thread_plan *plan = &plans[index];
    self->device = on_two_devices && plan->on_other_device ? subject->other : subject->device;
    self->has_own_stream = plan->has_own_stream && subject->slots->create_stream;
    const rms_direction direction = subject->has_backward ? plan->direction : RMS_FORWARD;
    self->spec = small_case(subject, direction, (uint32_t)index);
    self->spec.has_own_scratch = plan->has_own_scratch;
    /* Each call builds on the one before, so that one which is lost or spoiled shows at the end. */
    if (direction == RMS_FORWARD) self->spec.operands[RMS_Y].overwrites = RMS_X;
    if (direction == RMS_BACKWARD) self->spec.options.accumulate = true;
    return draw_inputs(&self->spec, &self->inputs);
}

static void wait_for_the_others(atomic_int *not_ready) {
    atomic_fetch_sub(not_ready, 1);
    while (atomic_load(not_ready) > 0) sched_yield();
}

static rms_status repeat_call(const worker *self, case_trial *trial, calls_result *result) {
    for (int i = 0; i < CALLS_PER_THREAD; i++) TRY(rms_call_run(&trial->call));
    TRY(rms_device_synchronize(self->device, trial->call.stream));
    return collect_trial(trial, &result->outputs, &result->fault);
}

/* `not_ready` is NULL for a worker that runs alone. */
static void make_calls(const worker *self, atomic_int *not_ready, calls_result *result) {
    SCOPED(case_trial) trial = {0};
    rms_status status = begin_trial(&trial, self->device, &self->spec, &self->inputs);
    if (!status && self->has_own_stream)
        status = rms_stream_create(self->device, &trial.call.stream);
    /* Even a thread that has failed must report here, or the others would wait for ever. */
    if (not_ready) wait_for_the_others(not_ready);
    if (!status) status = repeat_call(self, &trial, result);
    if (status) set_fault(&result->fault, FAULT_FAILED_CALL, "%s", rms_last_error());
    result->was_refused = status == RMS_ERROR_UNSUPPORTED;
    rms_stream_destroy(self->device, trial.call.stream);
}

static void *run_on_thread(void *argument) {
    worker *self = argument;
    make_calls(self, self->not_ready, &self->together);
    return NULL;
}

static rms_status run_together(worker_set *workers) {
    pthread_t threads[THREADS];
    atomic_store(&workers->not_ready, THREADS);
    int started = 0;
    for (; started < THREADS; started++) {
        worker *next = &workers->each[started];
        next->not_ready = &workers->not_ready;
        if (pthread_create(&threads[started], NULL, run_on_thread, next) != 0) break;
    }
    atomic_fetch_sub(&workers->not_ready, THREADS - started);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    return started == THREADS ? RMS_OK : RMS_ERROR_UNSUPPORTED;
}

static void judge_worker(const worker *self, backend_fault *fault) {
    if (self->alone.fault.kind) {
        set_fault(fault, self->alone.fault.kind, "%s", self->alone.fault.detail);
    } else if (self->together.fault.kind) {
        set_fault(fault, FAULT_NOT_THREAD_SAFE, "%s", self->together.fault.detail);
    } else {
        require_same_bits(&self->spec, &self->together.outputs, &self->alone.outputs,
                          "the same work without other threads", FAULT_NOT_THREAD_SAFE, fault);
    }
}

rms_status check_threads(test_subject *subject, const contract_settings *settings) {
    SCOPED(worker_set) workers = {.each = rms_allocate(THREADS, sizeof(worker))};
    if (!workers.each) return RMS_ERROR_MEMORY;
    for (int i = 0; i < THREADS; i++) {
        worker *self = &workers.each[i];
        TRY(prepare_worker(subject, settings->on_two_devices, i, self));
        make_calls(self, NULL, &self->alone);
        if (self->alone.was_refused) return RMS_ERROR_UNSUPPORTED;
    }
    TRY(run_together(&workers));
    for (int i = 0; i < THREADS; i++) judge_worker(&workers.each[i], &subject->fault);
    return RMS_OK;
}
