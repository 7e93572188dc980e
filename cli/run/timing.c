#include "cli/run/timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "cli/run/plain_copy.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

/* A round takes one sample of each task. Rounds go on until the time budget is spent, within these
 * limits. Both are one more than a multiple of 4, so at either limit the median and the quartiles
 * fall exactly on samples. In between, a neighbouring sample stands for each. */
enum { MIN_ROUNDS = 9, MAX_ROUNDS = 41 };
static const double budget_seconds = 0.6;

/* A sample repeats its task for about this long, which makes the cost of the clock negligible. */
static const double sample_seconds = 2e-3;
/* A coarse clock may say that a task took no time. It is then assumed to take this long. */
static const double shortest_task_seconds = 1e-7;

/* Drawing a large tensor would take longer than timing it, so a block of this size is repeated. */
enum { RANDOM_BLOCK_ELEMENTS = 1 << 20 };

/* The streaming copy uses non-temporal stores, which bypass the cache. It comes last, since it
 * exists only for host memory. The faster of the two copies is reported. */
typedef enum timed_task { TASK_CALL, TASK_COPY, TASK_STREAMING_COPY, TASK_COUNT } timed_task;

typedef struct timed_call {
    rms_device *device;
    bool is_host_memory;
    rms_args args;
    rms_tensor *tensors[RMS_ROLES]; /* those of `args`, which this owns */
    int64_t x_bytes;
} timed_call;

/* The seconds for one repetition of each task, in each round. */
typedef struct samples {
    double seconds[TASK_COUNT][MAX_ROUNDS];
    int rounds;
} samples;

/* --- Making the operands --- */

static int64_t min_count(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t bytes_of(const rms_tensor *tensor) {
    return rms_tensor_count(tensor) * rms_dtype_size(rms_tensor_dtype(tensor));
}

static rms_status fill_random(rms_tensor *tensor, uint64_t seed) {
    const int64_t count = rms_tensor_count(tensor);
    SCOPED(rms_tensor) *block = NULL;
    TRY(rms_tensor_randn(rms_tensor_device(tensor), rms_tensor_dtype(tensor),
                         RMS_SHAPE(min_count(count, RANDOM_BLOCK_ELEMENTS)), seed, &block));
    for (int64_t first = 0; first < count; first += RANDOM_BLOCK_ELEMENTS) {
        const rms_shape part = RMS_SHAPE(min_count(count - first, RANDOM_BLOCK_ELEMENTS));
        SCOPED(rms_tensor) *source = NULL, *target = NULL;
        TRY(rms_tensor_view(block, part, NULL, 0, &source));
        TRY(rms_tensor_view(tensor, part, NULL, first, &target));
        TRY(rms_tensor_copy(target, source, NULL));
    }
    return RMS_OK;
}

static rms_status make_operands(timed_call *call, timed_shapes shapes) {
    EACH_ROLE (r) {
        const rms_dtype dtype = call->args.dtypes[r];
        if (!dtype || !takes_role(call->args.direction, r)) continue;
        TRY(rms_tensor_empty(call->device, dtype, is_broadcast(r) ? shapes.weight : shapes.x,
                             &call->tensors[r]));
        if (!rms_roles[r].is_output) TRY(fill_random(call->tensors[r], (uint64_t)r));
        call->args.tensors[r] = call->tensors[r];
    }
    call->x_bytes = bytes_of(call->tensors[RMS_X]);
    return RMS_OK;
}

/* --- Measuring --- */

static double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static rms_status run_task(const timed_call *call, timed_task task) {
    if (task == TASK_CALL) return rms_run(&call->args);
    /* The copy goes where the call's main output goes. */
    rms_tensor *source = call->tensors[RMS_X];
    rms_tensor *target = call->tensors[call->args.direction == RMS_FORWARD ? RMS_Y : RMS_DX];
    if (!call->is_host_memory) return rms_tensor_copy(target, source, NULL);
    copy_on_threads(rms_tensor_data(target), rms_tensor_data(source), call->x_bytes,
                    task == TASK_STREAMING_COPY);
    return RMS_OK;
}

static rms_status time_repetitions(const timed_call *call, timed_task task, int64_t repetitions,
                                   double *seconds_each) {
    const double start = seconds_now();
    for (int64_t i = 0; i < repetitions; i++) TRY(run_task(call, task));
    TRY(rms_device_synchronize(call->device, NULL));
    *seconds_each = (seconds_now() - start) / (double)repetitions;
    return RMS_OK;
}

static rms_status take_sample(const timed_call *call, timed_task task, double *seconds) {
    /* A first run undoes what the other tasks did to the cache, and tells how many runs fit. */
    double warm_up_seconds;
    TRY(time_repetitions(call, task, 1, &warm_up_seconds));
    const double runs_that_fit = sample_seconds / fmax(warm_up_seconds, shortest_task_seconds);
    return time_repetitions(call, task, 1 + (int64_t)runs_that_fit, seconds);
}

static int compare_doubles(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    if (a == b) return 0;
    return a < b ? -1 : 1;
}

/* Each task's samples end up sorted. */
static rms_status take_samples(const timed_call *call, samples *taken) {
    const int task_count = call->is_host_memory ? TASK_COUNT : TASK_STREAMING_COPY;
    const double start = seconds_now();
    while (taken->rounds < MAX_ROUNDS) {
        if (taken->rounds >= MIN_ROUNDS && seconds_now() - start > budget_seconds) break;
        for (int task = 0; task < task_count; task++)
            TRY(take_sample(call, (timed_task)task, &taken->seconds[task][taken->rounds]));
        taken->rounds++;
    }
    for (int task = 0; task < task_count; task++)
        qsort(taken->seconds[task], (size_t)taken->rounds, sizeof(double), compare_doubles);
    return RMS_OK;
}

/* A weight or a bias stays in the cache, and does not count, unless it has x's shape. */
static int64_t bytes_moved(const timed_call *call) {
    const rms_shape x = rms_tensor_shape(call->tensors[RMS_X]);
    int64_t bytes = 0;
    EACH_ROLE (r) {
        if (!call->tensors[r]) continue;
        const rms_shape shape = rms_tensor_shape(call->tensors[r]);
        if (shape_equal(&shape, &x)) bytes += bytes_of(call->tensors[r]);
    }
    return bytes;
}

static timing summarize(const timed_call *call, const samples *taken) {
    const int median = taken->rounds / 2;
    const double *call_seconds = taken->seconds[TASK_CALL];
    double copy_seconds = taken->seconds[TASK_COPY][median];
    if (call->is_host_memory)
        copy_seconds = fmin(copy_seconds, taken->seconds[TASK_STREAMING_COPY][median]);
    return (timing){.median_seconds = call_seconds[median],
                    .lower_quartile_seconds = call_seconds[taken->rounds / 4],
                    .upper_quartile_seconds = call_seconds[taken->rounds * 3 / 4],
                    .bytes_per_second = (double)bytes_moved(call) / call_seconds[median],
                    /* A copy reads x once and writes it once. */
                    .copy_bytes_per_second = 2 * (double)call->x_bytes / copy_seconds,
                    .is_host_memory = call->is_host_memory};
}

rms_status time_call(rms_device *device, const rms_args *call, timed_shapes shapes,
                     timing *result) {
    timed_call timed = {.device = device,
                        .is_host_memory = rms_device_location(device).memory == RMS_MEMORY_HOST,
                        .args = *call};
    samples taken = {0};
    rms_status status = make_operands(&timed, shapes);
    if (status == RMS_OK) status = take_samples(&timed, &taken);
    if (status == RMS_OK) *result = summarize(&timed, &taken);
    EACH_ROLE (r) rms_tensor_release(timed.tensors[r]);
    return status;
}
