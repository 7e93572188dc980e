#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "cli/cli.h"
#include "cli/run/plain_copy.h"

#define MOST_ROUNDS 41
#define LEAST_ROUNDS 9
#define TURN_SECONDS 2e-3
#define TOTAL_SECONDS 0.6
#define RANDOM_ELEMENTS (1 << 20)

enum { CALL, COPY, STREAMING_COPY, SIDES };

typedef struct rig {
    rms_device *device;
    bool is_host;
    rms_tensor *tensors[RMS_ROLES], *x, *out;
    rms_args args;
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
    SCOPED(rms_tensor) *block = NULL;
    TRY(rms_tensor_randn(rms_tensor_device(tensor), rms_tensor_dtype(tensor),
                         RMS_SHAPE(count < RANDOM_ELEMENTS ? count : RANDOM_ELEMENTS), seed,
                         &block));
    for (int64_t at = 0; at < count; at += RANDOM_ELEMENTS) {
        const rms_shape part =
            RMS_SHAPE(count - at < RANDOM_ELEMENTS ? count - at : RANDOM_ELEMENTS);
        SCOPED(rms_tensor) *from = NULL, *to = NULL;
        TRY(rms_tensor_view(block, part, NULL, 0, &from));
        TRY(rms_tensor_view(tensor, part, NULL, at, &to));
        TRY(rms_tensor_copy(to, from, NULL));
    }
    return RMS_OK;
}

static rms_status set_up(rig *r, const workload *load) {
    const rms_shape row = RMS_SHAPE(load->shape.dims[load->shape.rank - 1]);
    r->args.direction = load->backward ? RMS_BACKWARD : RMS_FORWARD;
    r->args.options[RMS_WEIGHT_OFFSET] = load->weight_offset;
    r->args.options[RMS_EARLY_ROUNDING] = load->early_rounding ? load->dtype : RMS_DTYPE_NONE;
    r->args.options[RMS_GATE_ORDER] = load->gate_order;
    r->args.options[RMS_GROUPS] = (double)load->groups;
    const uint64_t features =
        (load->residual ? RMS_FEATURE_RESIDUAL : 0) | (load->gate ? RMS_FEATURE_GATE : 0);
    for (rms_role role = RMS_X; role < RMS_ROLES; role++) {
        const rms_role_info *info = &rms_roles[role];
        if (!info->field.in_args[r->args.direction] || info->feature & ~features) continue;
        const rms_dtype own = role == RMS_DWEIGHT  ? RMS_F32
                              : role == RMS_WEIGHT ? load->weight_dtype
                                                   : RMS_DTYPE_NONE;
        TRY(rms_tensor_empty(r->device, own ? own : load->dtype,
                             !info->is_broadcast ? load->shape : row, &r->tensors[role]));
        if (!info->is_output) TRY(fill_random(r->tensors[role], role));
        r->args.tensors[role] = r->tensors[role];
    }
    r->x = r->tensors[RMS_X];
    r->out = r->tensors[load->backward ? RMS_DX : RMS_Y];
    r->bytes = rms_tensor_count(r->x) * rms_dtype_size(load->dtype);
    return RMS_OK;
}

static rms_status run_once(const rig *r, int side) {
    if (side == CALL) return rms_run(&r->args);
    if (!r->is_host) return rms_tensor_copy(r->out, r->x, NULL);
    copy_on_threads(rms_tensor_data(r->out), rms_tensor_data(r->x), r->bytes,
                    side == STREAMING_COPY);
    return RMS_OK;
}

static rms_status time_turn(const rig *r, int side, int64_t repeats, double *seconds) {
    const double start = now();
    for (int64_t i = 0; i < repeats; i++) TRY(run_once(r, side));
    TRY(rms_device_synchronize(r->device, NULL));
    *seconds = (now() - start) / (double)repeats;
    return RMS_OK;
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
            TRY(time_turn(r, side, 1, &once));
            const int64_t repeats = 1 + (int64_t)(TURN_SECONDS / fmax(once, 1e-7));
            TRY(time_turn(r, side, repeats, &seconds[side][*rounds]));
        }
    }
    for (int side = 0; side < sides; side++)
        qsort(seconds[side], (size_t)*rounds, sizeof **seconds, ascending);
    return RMS_OK;
}

rms_status time_workload(rms_device *device, const workload *load, timing *result) {
    rig r = {.device = device,
             .is_host = rms_device_location(device).memory == RMS_MEMORY_HOST,
             .args = rms_args_defaults()};
    double seconds[SIDES][MOST_ROUNDS];
    int rounds = 0;
    rms_status status = set_up(&r, load);
    if (!status) status = take_turns(&r, seconds, &rounds);
    for (int i = 0; i < RMS_ROLES; i++) rms_tensor_release(r.tensors[i]);
    if (status) return status;

    const int middle = rounds / 2;
    const double copy =
        fmin(seconds[COPY][middle], seconds[r.is_host ? STREAMING_COPY : COPY][middle]);
    const int passes =
        (load->residual ? 4 : 2 + load->backward) + load->gate * (1 + load->backward);
    *result = (timing){.is_host = r.is_host,
                       .seconds = seconds[CALL][middle],
                       .low = seconds[CALL][rounds / 4],
                       .high = seconds[CALL][rounds * 3 / 4],
                       .rate = passes * (double)r.bytes / seconds[CALL][middle],
                       .copy_rate = 2 * (double)r.bytes / copy};
    return RMS_OK;
}
