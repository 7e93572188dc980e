#include "run.h"

#include "float_mode.h"
#include "plan.h"
#include "threads/team.h"

/* About what one fast core does, so a time that is estimated from this errs on the low side. */
#define ELEMENTS_PER_NS 10

static int worthwhile_threads(const cpu_device *device, const rms_call *call) {
    const int64_t elements = call->rows * call->width;
    if (elements < 2 * device->min_elements_per_thread) return 1;
    const int64_t norm_rows = call->rows * call->groups; /* a row is never split between threads */
    return (int)min(min(elements / device->min_elements_per_thread, norm_rows), team_size());
}

int64_t scratch_bytes_for_call(const cpu_device *device, const rms_call *call) {
    cpu_plan plan;
    make_plan(call, worthwhile_threads(device, call), device->cache_bytes, &plan);
    return plan.shares * scratch_bytes_per_share(&plan);
}

/* What each thread is given. */
typedef struct planned_call {
    const cpu_kernels *kernels;
    cpu_plan plan;
} planned_call;

static void compute_share(const void *context, int share_index) {
    const planned_call *planned = context;
    const float_mode previous = enter_ieee_mode();
    planned->kernels->compute_share(&planned->plan, share_index);
    leave_ieee_mode(previous);
}

static void finish_dweight(const void *context, int share_index) {
    const planned_call *planned = context;
    const float_mode previous = enter_ieee_mode();
    planned->kernels->finish_dweight(&planned->plan, share_index);
    leave_ieee_mode(previous);
}

void run_call(const cpu_device *device, const rms_call *call) {
    planned_call planned;
    planned.kernels = device->kernels;
    make_plan(call, worthwhile_threads(device, call), device->cache_bytes, &planned.plan);
    const bool writes_dweight = call->dweight && call->rows_after == 0;
    if (planned.plan.shares > 1) {
        const parallel_task task = {.compute = compute_share,
                                    .finish = writes_dweight ? finish_dweight : NULL,
                                    .context = &planned,
                                    .shares = planned.plan.shares,
                                    .min_serial_ns = call->rows * call->width / ELEMENTS_PER_NS};
        if (device->try_on_threads(&task)) return;
        make_plan(call, 1, device->cache_bytes, &planned.plan);
    }
    compute_share(&planned, 0);
    if (writes_dweight) finish_dweight(&planned, 0);
}
