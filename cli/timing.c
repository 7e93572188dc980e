#include "timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "host_copy.h"

#define MOST_ROUNDS 41
#define LEAST_ROUNDS 9
#define TURN_SECONDS 2e-3
#define TOTAL_SECONDS 0.6
#define RANDOM_ELEMENTS (1 << 20)

enum { CALL, COPY, STREAMING_COPY, SIDES };
enum { X, WEIGHT, ADDEND, DY, OUT, SUM, DWEIGHT, TENSORS };

typedef struct rig {
    rms_device *device;
    bool is_host, is_backward;
    rms_tensor *tensors[TENSORS];
    rms_forward_args forward;
    rms_backward_args backward;
    int64_t bytes; /* of x */
} rig;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Drawing a large tensor would take longer than timing it, so one random block is repeated. */
static rms_status fill_random(rms_tensor *tensor, uint64_t seed) {
    const int64_t count = rms_tensor_count(tensor);
    rms_tensor *block = NULL;
    rms_status status = rms_tensor_randn(
        rms_tensor_device(tensor), rms_tensor_dtype(tensor),
        RMS_SHAPE(count < RANDOM_ELEMENTS ? count : RANDOM_ELEMENTS), seed, &block);
    for (int64_t at = 0; !status && at < count; at += RANDOM_ELEMENTS) {
        const rms_shape part =
            RMS_SHAPE(count - at < RANDOM_ELEMENTS ? count - at : RANDOM_ELEMENTS);
        rms_tensor *from = NULL, *to = NULL;
        status = rms_tensor_view(block, part, NULL, 0, &from);
        if (!status) status = rms_tensor_view(tensor, part, NULL, at, &to);
        if (!status) status = rms_tensor_copy(to, from, NULL);
        rms_tensor_release(from);
        rms_tensor_release(to);
    }
    rms_tensor_release(block);
    return status;
}

static rms_status set_up(rig *r, const workload *load) {
    const rms_dtype dtypes[TENSORS] = {
        [X] = load->dtype,
        [WEIGHT] = load->weight_dtype ? load->weight_dtype : load->dtype,
        [ADDEND] = load->residual ? load->dtype : RMS_DTYPE_NONE,
        [DY] = load->backward ? load->dtype : RMS_DTYPE_NONE,
        [OUT] = load->dtype,
        [SUM] = load->residual && !load->backward ? load->dtype : RMS_DTYPE_NONE,
        [DWEIGHT] = load->backward ? RMS_F32 : RMS_DTYPE_NONE,
    };
    const rms_shape row = RMS_SHAPE(load->shape.dims[load->shape.rank - 1]);
    rms_tensor **t = r->tensors;
    for (int i = 0; i < TENSORS; i++) {
        if (!dtypes[i]) continue;
        const rms_shape shape = i == WEIGHT || i == DWEIGHT ? row : load->shape;
        rms_status status = rms_tensor_empty(r->device, dtypes[i], shape, &t[i]);
        if (!status && i < OUT) status = fill_random(t[i], (uint64_t)i);
        if (status) return status;
    }
    r->bytes = rms_tensor_count(t[X]) * rms_dtype_size(load->dtype);
    r->forward = rms_forward_defaults(t[X], t[WEIGHT], t[OUT]);
    r->backward = rms_backward_defaults(t[X], t[WEIGHT], t[DY], t[OUT], t[DWEIGHT]);
    r->forward.weight_offset = r->backward.weight_offset = load->weight_offset;
    r->forward.early_rounding = load->early_rounding ? load->dtype : RMS_DTYPE_NONE;
    r->forward.residual = r->backward.dsum = t[ADDEND];
    r->forward.sum = t[SUM];
    return RMS_OK;
}

static rms_status run_once(const rig *r, int side) {
    if (side == CALL) return r->is_backward ? rms_backward(&r->backward) : rms_forward(&r->forward);
    if (!r->is_host) return rms_tensor_copy(r->tensors[OUT], r->tensors[X], NULL);
    copy_on_threads(rms_tensor_data(r->tensors[OUT]), rms_tensor_data(r->tensors[X]), r->bytes,
                    side == STREAMING_COPY);
    return RMS_OK;
}

static rms_status time_turn(const rig *r, int side, int64_t repeats, double *seconds) {
    rms_status status = RMS_OK;
    const double start = now();
    for (int64_t i = 0; !status && i < repeats; i++) status = run_once(r, side);
    if (!status) status = rms_device_synchronize(r->device, NULL);
    *seconds = (now() - start) / (double)repeats;
    return status;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static rms_status take_turns(const rig *r, double seconds[SIDES][MOST_ROUNDS], int *rounds) {
    const int sides = r->is_host ? SIDES : STREAMING_COPY;
    const double start = now();
    for (*rounds = 0; *rounds < MOST_ROUNDS; ++*rounds) {
        if (*rounds >= LEAST_ROUNDS && now() - start > TOTAL_SECONDS) break;
        for (int side = 0; side < sides; side++) {
            /* An untimed call undoes what the other sides did to the cache, and sizes the turn. */
            double once;
            rms_status status = time_turn(r, side, 1, &once);
            const int64_t repeats = 1 + (int64_t)(TURN_SECONDS / fmax(once, 1e-7));
            if (!status) status = time_turn(r, side, repeats, &seconds[side][*rounds]);
            if (status) return status;
        }
    }
    for (int side = 0; side < sides; side++)
        qsort(seconds[side], (size_t)*rounds, sizeof **seconds, ascending);
    return RMS_OK;
}

rms_status time_workload(rms_device *device, const workload *load, timing *result) {
    rig r = {.device = device,
             .is_host = rms_device_location(device).memory == RMS_MEMORY_HOST,
             .is_backward = load->backward};
    double seconds[SIDES][MOST_ROUNDS];
    int rounds = 0;
    rms_status status = set_up(&r, load);
    if (!status) status = take_turns(&r, seconds, &rounds);
    for (int i = 0; i < TENSORS; i++) rms_tensor_release(r.tensors[i]);
    if (status) return status;

    const int middle = rounds / 2;
    const double copy =
        fmin(seconds[COPY][middle], seconds[r.is_host ? STREAMING_COPY : COPY][middle]);
    const int passes = load->residual ? 4 : load->backward ? 3 : 2;
    *result = (timing){.seconds = seconds[CALL][middle],
                       .low = seconds[CALL][rounds / 4],
                       .high = seconds[CALL][rounds * 3 / 4],
                       .rate = passes * (double)r.bytes / seconds[CALL][middle],
                       .copy_rate = 2 * (double)r.bytes / copy};
    return RMS_OK;
}
