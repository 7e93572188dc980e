#include "norm.h"

#include <fenv.h>
#include <string.h>

#include "device.h"
#include "errors.h"
#include "kernels/params.h"

_Static_assert(OUTER_RANK == RMS_OUTER_RANK, "kernels/params.h must have the ABI's outer rank");

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* --- dweight's row blocks ---
 *
 * dweight is a sum over all rows, so its bits depend on the order. docs/numerics.md fixes that: the
 * rows are cut into row blocks, each of which makes one partial row, and those are added pairwise.
 * The constants are that page's. They keep the partial rows to about 2^21 elements. */

enum { MIN_ROW_BLOCK_ROWS = 8, LARGEST_CAP = 8192, SMALLEST_CAP = 256, PARTIAL_ELEMENTS = 1 << 21 };

static int64_t row_block_rows(const rms_call *call) {
    if (!call->dweight) return 1; /* then rows are independent, and all can run at once */
    const int64_t group_width = call->width / call->groups;
    int64_t cap = LARGEST_CAP; /* the most row blocks that there can be */
    while (cap > SMALLEST_CAP && cap * group_width > PARTIAL_ELEMENTS) cap /= 2;
    const int64_t rows = ceil_div(call->rows, cap);
    return rows > MIN_ROW_BLOCK_ROWS ? rows : MIN_ROW_BLOCK_ROWS;
}

static int64_t row_block_count(const rms_call *call) {
    return ceil_div(call->rows, row_block_rows(call));
}

/* The scratch holds the partial rows, in f32. */
int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    if (!call->dweight) return 0;
    return row_block_count(call) * call->width * (int64_t)sizeof(float);
}

/* --- From a call to a kernel's arguments --- */

static operand_layout layout_of(const rms_operand *operand) {
    if (!operand) return (operand_layout){.dtype = ABSENT};
    operand_layout layout = {.dtype = kernel_dtype(operand->dtype)};
    layout.offset = operand->buffer.offset / rms_dtype_size(operand->dtype);
    memcpy(layout.strides, operand->strides, sizeof layout.strides);
    return layout;
}

static void *buffer_of(const rms_operand *operand) {
    return operand ? operand->buffer.handle : NULL;
}

static long bits_of(double value) {
    long bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* This is out of line so that the compiler cannot move its arithmetic past a change of mode. */
static __attribute__((noinline)) void set_rounded_fields(norm_params *params,
                                                         const rms_call *call) {
    params->inverse_width_bits = bits_of(1 / (double)params->width);
    params->eps_in_f32 = (float)call->eps;
    params->weight_offset = (float)call->weight_offset;
}

static norm_params params_of(const rms_call *call) {
    norm_params params = {.x = layout_of(call->x),
                          .weight = layout_of(call->weight),
                          .gate = layout_of(call->gate),
                          .residual = layout_of(call->residual),
                          .y = layout_of(call->y),
                          .sum = layout_of(call->sum),
                          .dy = layout_of(call->dy),
                          .dsum = layout_of(call->dsum),
                          .dx = layout_of(call->dx),
                          .dgate = layout_of(call->dgate),
                          .dweight = layout_of(call->dweight),
                          .rows = call->rows,
                          .groups = call->groups,
                          .width = call->width / call->groups,
                          .row_block_rows = row_block_rows(call),
                          .row_blocks = row_block_count(call),
                          .partials_offset = call->scratch.offset / (int64_t)sizeof(float),
                          .early_rounding = kernel_dtype(call->early_rounding),
                          .gate_rounding = kernel_dtype(call->gate_rounding),
                          .gate_is_before = call->gate_order == RMS_GATE_BEFORE,
                          .gate_is_silu = call->gate_activation == RMS_SILU,
                          .accumulate = call->accumulate,
                          .eps_bits = bits_of(call->eps)};
    memcpy(params.outer, call->outer, sizeof params.outer);

    /* The values that the host rounds here affect the bits of the results. So they must not follow
     * the caller's rounding mode, or be flushed to zero. */
    fenv_t callers_modes;
    (void)fegetenv(&callers_modes);
    (void)fesetenv(FE_DFL_ENV);
    set_rounded_fields(&params, call);
    (void)fesetenv(&callers_modes);
    return params;
}

/* --- The slots. Each list of buffers is in the order of its kernel's parameters. --- */

rms_status queue_forward(void *state, const rms_call *call, rms_error *error) {
    opencl_device *device = state;
    const norm_params params = params_of(call);
    void *const buffers[] = {buffer_of(call->x),    buffer_of(call->weight),
                             buffer_of(call->gate), buffer_of(call->residual),
                             buffer_of(call->y),    buffer_of(call->sum)};
    const kernel_launch launch = {.kernel = FORWARD_KERNEL,
                                  .params = &params,
                                  .params_size = sizeof params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = params.rows * params.groups};
    const cl_int result = program_launch(&device->program, queue_of(device, call->stream), &launch);
    return status_of(result, "queue forward", error);
}

static cl_int launch_backward(opencl_device *device, const rms_call *call,
                              const norm_params *params) {
    void *partials = call->dweight ? call->scratch.handle : NULL;
    void *const buffers[] = {
        buffer_of(call->x),    buffer_of(call->weight), buffer_of(call->gate),  buffer_of(call->dy),
        buffer_of(call->dsum), buffer_of(call->dx),     buffer_of(call->dgate), partials};
    const kernel_launch launch = {.kernel = BACKWARD_KERNEL,
                                  .params = params,
                                  .params_size = sizeof *params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = params->row_blocks * params->groups};
    return program_launch(&device->program, queue_of(device, call->stream), &launch);
}

static cl_int launch_finish_dweight(opencl_device *device, const rms_call *call,
                                    const norm_params *params) {
    void *const buffers[] = {call->scratch.handle, buffer_of(call->dweight)};
    const kernel_launch launch = {.kernel = FINISH_DWEIGHT_KERNEL,
                                  .params = params,
                                  .params_size = sizeof *params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = work_groups_for(&device->program, call->width)};
    return program_launch(&device->program, queue_of(device, call->stream), &launch);
}

/* The queue runs in order, so the second kernel sees all of the first one's partial rows. */
rms_status queue_backward(void *state, const rms_call *call, rms_error *error) {
    const norm_params params = params_of(call);
    cl_int result = launch_backward(state, call, &params);
    if (result == CL_SUCCESS && call->dweight) result = launch_finish_dweight(state, call, &params);
    return status_of(result, "queue backward", error);
}
