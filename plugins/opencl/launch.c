/* The slots that queue kernels. They neither allocate nor wait. */
#include <fenv.h>
#include <string.h>

#include "device.h"
#include "job.h"

_Static_assert(sizeof(long) == sizeof(cl_long), "job.h needs a long of 64 bits");

enum { MOST_GROUPS = 1 << 20 }; /* a kernel loops over the rest */

static long code_of(rms_dtype dtype) {
    return dtype == RMS_F32 ? F32 : dtype == RMS_BF16 ? BF16 : dtype == RMS_F16 ? F16 : ABSENT;
}

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

typedef struct arguments {
    const void *job;
    size_t job_size;
    void *buffers[OPERANDS + 1];
    cl_uint buffer_count;
} arguments;

static cl_int launch(device *on, void *stream, kernel_name name, const arguments *given,
                     int64_t groups) {
    cl_kernel kernel = on->kernels[name];
    const size_t items = (size_t)(groups < MOST_GROUPS ? groups : MOST_GROUPS) * on->group_size;
    pthread_mutex_lock(&on->launching);
    cl_int result = clSetKernelArg(kernel, 0, given->job_size, given->job);
    for (cl_uint i = 0; i < given->buffer_count && !result; i++)
        result = clSetKernelArg(kernel, 1 + i, sizeof(void *), &given->buffers[i]);
    if (!result)
        result = clEnqueueNDRangeKernel(queue_of(on, stream), kernel, 1, NULL, &items,
                                        &on->group_size, 0, NULL, NULL);
    pthread_mutex_unlock(&on->launching);
    return result ? result : clFlush(queue_of(on, stream));
}

/* B of docs/numerics.md. Without a dweight, each row is a block. */
static int64_t block_rows(const rms_call *call) {
    int64_t cap = 8192;
    while (cap > 256 && cap * (call->width / call->groups) > 1 << 21) cap /= 2;
    return !call->dweight ? 1 : call->rows > 8 * cap ? ceil_div(call->rows, cap) : 8;
}

int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    return call->dweight ? ceil_div(call->rows, block_rows(call)) * call->width * 4 : 0;
}

static long bits_of(double value) {
    long bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Out of line, so that its arithmetic stays between the changes of mode. */
static __attribute__((noinline)) norm_job describe(const rms_call *call,
                                                   void *buffers[OPERANDS + 1]) {
    const int64_t width = call->width / call->groups;
    norm_job job = {.rows = call->rows,
                    .width = width,
                    .groups = call->groups,
                    .block_rows = block_rows(call),
                    .blocks = ceil_div(call->rows, block_rows(call)),
                    .partials = call->scratch.offset / 4,
                    .early_rounding = code_of(call->early_rounding),
                    .gate_rounding = code_of(call->gate_rounding),
                    .gates_before = call->gate_order == RMS_GATE_BEFORE,
                    .is_silu = call->gate_activation == RMS_SILU,
                    .accumulates = call->accumulate,
                    .eps_bits = bits_of(call->eps),
                    .inverse_width_bits = bits_of(1 / (double)width),
                    .eps = (float)call->eps,
                    .weight_offset = (float)call->weight_offset};
    memcpy(job.outer, call->outer, sizeof job.outer);
    const bool forward = call->direction == RMS_FORWARD;
    const rms_operand *const operands[OPERANDS] = {[X] = call->x,
                                                   [WEIGHT] = call->weight,
                                                   [GATE] = call->gate,
                                                   [RESIDUAL] = forward ? call->residual : call->dy,
                                                   [Y] = forward ? call->y : call->dx,
                                                   [SUM] = forward ? call->sum : call->dgate,
                                                   [DSUM] = call->dsum,
                                                   [DWEIGHT] = call->dweight};
    for (int i = 0; i < OPERANDS; i++) {
        const rms_operand *each = operands[i];
        if (!each) continue;
        buffers[i] = each->buffer.handle;
        job.of[i].dtype = code_of(each->dtype);
        job.of[i].offset = each->buffer.offset / rms_dtype_size(each->dtype);
        memcpy(job.of[i].strides, each->strides, sizeof each->strides);
    }
    buffers[OPERANDS] = call->dweight ? call->scratch.handle : NULL;
    return job;
}

rms_status queue_norm(void *state, const rms_call *call, rms_error *error) {
    device *on = state;
    arguments given = {.job_size = sizeof(norm_job), .buffer_count = OPERANDS + 1};
    /* The host's arithmetic counts too: 1 / n must round to nearest, whatever the caller set. */
    fenv_t callers;
    (void)fegetenv(&callers);
    (void)fesetenv(FE_DFL_ENV);
    const norm_job job = describe(call, given.buffers);
    (void)fesetenv(&callers);
    given.job = &job;
    const kernel_name name = call->direction == RMS_FORWARD ? FORWARD : BACKWARD;
    cl_int result = launch(on, call->stream, name, &given, job.blocks * job.groups);
    if (!result && call->dweight)
        result = launch(on, call->stream, FINISH_DWEIGHT, &given,
                        ceil_div(call->width, (int64_t)on->group_size));
    return status_of(result, "queue the norm", error);
}

static strided side_of(const rms_strided *side) {
    strided described = {
        code_of(side->dtype), side->buffer.offset / rms_dtype_size(side->dtype), {0}};
    memcpy(described.strides, side->strides, sizeof described.strides);
    return described;
}

static rms_status queue_elements(device *on, const rms_copy *copy, const float *value,
                                 rms_error *error) {
    copy_job job = {.target = side_of(&copy->target), .rank = copy->rank, .count = 1};
    if (value) job.value = *value;
    if (!value) job.source = side_of(&copy->source);
    for (int axis = 0; axis < copy->rank; axis++) job.count *= job.shape[axis] = copy->shape[axis];
    const arguments given = {
        &job,
        sizeof job,
        {value ? NULL : copy->source.buffer.handle, copy->target.buffer.handle},
        2};
    const int64_t groups = ceil_div(job.count, (int64_t)on->group_size);
    return status_of(launch(on, copy->stream, COPY, &given, groups), "queue a copy", error);
}

rms_status queue_copy(void *state, const rms_copy *copy, rms_error *error) {
    return queue_elements(state, copy, NULL, error);
}

rms_status queue_fill(void *state, const rms_copy *copy, float value, rms_error *error) {
    return queue_elements(state, copy, &value, error);
}
