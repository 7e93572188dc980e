#include "run.h"

#include "float_mode.h"
#include "pipeline/by_columns.h"
#include "pipeline/by_tiles.h"
#include "pipeline/dweight.h"
#include "threads/team.h"

/* About what one fast core does, so a time that is estimated from this errs on the low side. */
#define ELEMENTS_PER_NS 10

static void plan_for_threads(const cpu_device *device, const rms_call *call, cpu_plan *plan) {
    const int64_t elements = call->rows * call->width;
    int threads = 1;
    if (elements >= 2 * device->min_elements_per_thread)
        threads = (int)min(elements / device->min_elements_per_thread, team_size());
    make_plan(call, device->kernels, device->cache_bytes, threads, plan);
}

int64_t scratch_bytes_for_call(const cpu_device *device, const rms_call *call) {
    cpu_plan plan;
    plan_for_threads(device, call, &plan);
    return plan.scratch.total_bytes;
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

void run_call(const cpu_device *device, const rms_call *call) {
    cpu_plan plan;
    plan_for_threads(device, call, &plan);
    if (plan.division == BY_COLUMNS) {
        run_by_columns(device, &plan);
        return;
    }
    const parallel_task task = {.compute = compute_on_thread,
                                .finish = call->dweight && call->rows_after == 0 ? finish_on_thread
                                                                                 : NULL,
                                .context = &plan,
                                .shares = plan.shares,
                                .min_serial_ns = call->rows * call->width / ELEMENTS_PER_NS};
    run_task(device, &task);
}
