#include "run.h"

#include "float_mode.h"
#include "pipeline/by_columns.h"
#include "pipeline/by_tiles.h"
#include "pipeline/dweight.h"
#include "samples.h"
#include "threads/team.h"

/* About what one fast core does, so a time that is estimated from this errs on the low side. */
#define ELEMENTS_PER_NS 10

static int count_threads(const cpu_device *device, const rms_call *call) {
    const int64_t elements = call->rows * call->width;
    if (elements < 2 * device->min_elements_per_thread) return 1;
    return (int)min(elements / device->min_elements_per_thread, team_size());
}

/* --- What each thread of a team runs --- */

static void compute_on_thread(const void *plan, int share_index) {
    const float_mode previous = enter_ieee_mode();
    compute_share(plan, share_index);
    leave_ieee_mode(previous);
}

static void finish_on_thread(const void *plan, int share_index) {
    const float_mode previous = enter_ieee_mode();
    finish_dweight(plan, share_index);
    leave_ieee_mode(previous);
}

static void sum_columns_on_thread(const void *state, int share_index) {
    const float_mode previous = enter_ieee_mode();
    sum_own_columns((shared_tile *)state, share_index);
    leave_ieee_mode(previous);
}

static void write_columns_on_thread(const void *state, int share_index) {
    const float_mode previous = enter_ieee_mode();
    write_own_columns((shared_tile *)state, share_index);
    leave_ieee_mode(previous);
}

/* --- The calling thread --- */

/* Where threads are not to be had, the calling thread computes one share after another. */
static void run_task(const cpu_device *device, const parallel_task *task) {
    if (task->shares > 1 && device->try_on_threads(task)) return;
    for (int i = 0; i < task->shares; i++) task->compute(task->context, i);
    for (int i = 0; task->finish && i < task->shares; i++) task->finish(task->context, i);
}

OUT_OF_LINE void run_by_columns(const cpu_device *device, const cpu_plan *plan) {
    const float_mode previous = enter_ieee_mode();
    shared_tile state;
    begin_by_columns(plan, &state);
    parallel_task task = {.context = &state, .shares = plan->shares};
    for (int64_t row = 0; row < plan->call->rows; row += state.tile.norm.rows) {
        go_to_shared_tile(&state, row);
        task.min_serial_ns = state.tile.norm.rows * plan->width / (2L * ELEMENTS_PER_NS);
        task.compute = sum_columns_on_thread;
        run_task(device, &task);
        task.compute = write_columns_on_thread;
        if (join_sums_of_spans(&state)) run_task(device, &task);
    }
    if (plan->call->dweight) {
        task = (parallel_task){.compute = finish_on_thread,
                               .context = plan,
                               .shares = plan->shares,
                               .min_serial_ns = plan->width / ELEMENTS_PER_NS};
        run_task(device, &task);
    }
    leave_ieee_mode(previous);
}

INLINE void run_plan(const cpu_device *device, const cpu_plan *plan) {
    const rms_call *call = plan->call;
    if (plan->division == BY_COLUMNS) {
        run_by_columns(device, plan);
        return;
    }
    const bool ends_sums = has_reduced_output(call) && call->rows_after == 0;
    const parallel_task task = {.compute = compute_on_thread,
                                .finish = ends_sums ? finish_on_thread : NULL,
                                .context = plan,
                                .shares = plan->shares,
                                .min_serial_ns = call->rows * call->width / ELEMENTS_PER_NS};
    run_task(device, &task);
}

/* --- A call that runs by samples ---
 *
 * If there are enough samples, each thread takes some of them, and has a scratch of its own.
 * Otherwise there is one share of samples, and all threads work on each sample in turn. */

typedef struct samples_task {
    const cpu_device *device;
    const rms_call *call;
    int64_t samples;
    int shares, threads_per_sample;
} samples_task;

static samples_task divide_samples(const cpu_device *device, const rms_call *call) {
    samples_task task = {device, call, .samples = call->rows / call->sample_rows, .shares = 1};
    const int threads = count_threads(device, call);
    const int64_t sample_elements = call->sample_rows * call->width;
    task.threads_per_sample =
        (int)min(threads, max(sample_elements / device->min_elements_per_thread, 1));
    /* In turn, the samples take samples / threads_per_sample times as long as one does alone. */
    const int64_t most_in_a_share = divide_rounding_up(task.samples, threads);
    if (!leaves_threads_idle(task.samples, threads) ||
        most_in_a_share * task.threads_per_sample < task.samples) {
        task.shares = (int)min(threads, task.samples);
        task.threads_per_sample = 1;
    }
    return task;
}

static void plan_sample(const samples_task *task, sample_call *sample, cpu_plan *plan) {
    const cpu_device *device = task->device;
    describe_first_sample(task->call, sample);
    /* All samples pass through the cache, so each is planned for its part of that. With one row,
     * the weight and the reduced outputs take as much of it as the other operands do. */
    const int64_t parts = sample->call.rows == 1 ? 2 * task->samples : task->samples;
    const cache_sizes caches = {.first = device->caches.first, .last = device->caches.last / parts};
    make_plan(&sample->call, device->kernels, caches, task->threads_per_sample, plan);
    plan->is_one_of_many = task->threads_per_sample == 1;
}

static void compute_samples(const void *context, int share_index) {
    const samples_task *task = context;
    sample_call sample;
    cpu_plan plan;
    plan_sample(task, &sample, &plan);
    sample.call.scratch.offset += share_index * plan.scratch.total_bytes;
    const range own = nth_part(task->samples, share_index, task->shares);
    for (int64_t index = own.start; index < own.end; index++) {
        go_to_sample(task->call, index, &sample);
        run_plan(task->device, &plan);
    }
    if (plan.exceeds_cache) plan.kernels->end_streaming();
}

/* --- Any call --- */

int64_t scratch_bytes_for_call(const cpu_device *device, const rms_call *call) {
    const int threads = count_threads(device, call);
    if (threads == 1 && plainly_needs_no_scratch(call)) return 0;
    cpu_plan plan;
    if (runs_by_samples(call)) {
        const samples_task task = divide_samples(device, call);
        sample_call sample;
        plan_sample(&task, &sample, &plan);
        return task.shares * plan.scratch.total_bytes;
    }
    make_plan(call, device->kernels, device->caches, threads, &plan);
    return plan.scratch.total_bytes;
}

OUT_OF_LINE void run_by_samples(const cpu_device *device, const rms_call *call) {
    const samples_task samples = divide_samples(device, call);
    const parallel_task task = {.compute = compute_samples,
                                .context = &samples,
                                .shares = samples.shares,
                                .min_serial_ns = call->rows * call->width / ELEMENTS_PER_NS};
    run_task(device, &task);
}

OUT_OF_LINE void run_whole(const cpu_device *device, const rms_call *call) {
    cpu_plan plan;
    make_plan(call, device->kernels, device->caches, count_threads(device, call), &plan);
    run_plan(device, &plan);
}

void run_call(const cpu_device *device, const rms_call *call) {
    if (runs_by_samples(call)) {
        run_by_samples(device, call);
    } else {
        run_whole(device, call);
    }
}
