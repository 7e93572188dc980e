#include "norm.h"

#include <fenv.h>
#include <string.h>

#include "device.h"
#include "errors.h"
#include "kernels/params.h"

_Static_assert(OUTER_RANK == RMS_OUTER_RANK, "kernels/params.h must have the ABI's outer rank");

/* OpenCL guarantees a kernel only 1024 bytes of arguments, and backward has nine buffers too. */
_Static_assert(sizeof(norm_params) + 9 * sizeof(cl_long) <= 1024, "norm_params is too large");

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

static int64_t sample_count(const rms_call *call) { return call->rows / call->sample_rows; }

/* --- The row blocks of dweight and dbias ---
 *
 * Each is a sum over a sample's rows, so its bits depend on the order. docs/reference/numerics.md
 * fixes that: the rows are cut into row blocks, each of which makes one partial row, and those are
 * added pairwise. The constants are that page's. They keep a sample's partial rows to about 2^21
 * elements.
 *
 * A piece has only some of a sample's rows. Its blocks are still those of the whole sample, and the
 * scratch has room for all of their partial rows. */

enum { MIN_ROW_BLOCK_ROWS = 8, LARGEST_CAP = 8192, SMALLEST_CAP = 256, PARTIAL_ELEMENTS = 1 << 21 };

static bool has_sums(const rms_call *call) { return call->dweight || call->dbias; }

static int64_t row_block_rows(const rms_call *call, int64_t summed_rows) {
    if (!has_sums(call)) return 1; /* then rows are independent, and all can run at once */
    const int64_t group_width = call->width / call->groups;
    int64_t cap = LARGEST_CAP; /* the most row blocks that there can be */
    while (cap > SMALLEST_CAP && cap * group_width > PARTIAL_ELEMENTS) cap /= 2;
    const int64_t rows = ceil_div(summed_rows, cap);
    return rows > MIN_ROW_BLOCK_ROWS ? rows : MIN_ROW_BLOCK_ROWS;
}

static row_blocks row_blocks_of(const rms_call *call) {
    const int64_t end_row = call->rows_before + call->sample_rows;
    const int64_t summed_rows = end_row + call->rows_after;
    const int64_t rows = row_block_rows(call, summed_rows), first = call->rows_before / rows;
    return (row_blocks){.rows = rows,
                        .per_sample = ceil_div(summed_rows, rows),
                        .first_reached = first,
                        .reached = ceil_div(end_row, rows) - first};
}

/* The floats in all partial rows of one sum. */
static int64_t partial_floats(const rms_call *call, const rms_operand *sum) {
    return sum ? sample_count(call) * row_blocks_of(call).per_sample * call->width : 0;
}

/* The scratch holds dweight's partial rows, and then dbias's. */
int64_t scratch_size(void *state, const rms_call *call) {
    (void)state;
    const int64_t floats = partial_floats(call, call->dweight) + partial_floats(call, call->dbias);
    return floats * (int64_t)sizeof(float);
}

/* --- From a call to a kernel's arguments --- */

static operand_layout layout_of(const rms_operand *operand) {
    if (!operand) return (operand_layout){.dtype = ABSENT};
    operand_layout layout = {.dtype = kernel_dtype(operand->dtype),
                             .element_stride = operand->element_stride};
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
    params->eps_in_f32 = (float)call->eps;
    params->weight_offset = (float)call->weight_offset;
    params->factor = call->factor != 0 ? (float)call->factor : 1;
}

static norm_params params_of(const rms_call *call) {
    const int64_t group_width = call->width / call->groups;
    const int64_t scratch_start = call->scratch.offset / (int64_t)sizeof(float);
    norm_params params = {
        .x = layout_of(call->x),
        .weight = layout_of(call->weight),
        .bias = layout_of(call->bias),
        .gate = layout_of(call->gate),
        .residual = layout_of(call->residual),
        .y = layout_of(call->y),
        .sum = layout_of(call->sum),
        .dy = layout_of(call->dy),
        .dsum = layout_of(call->dsum),
        .dx = layout_of(call->dx),
        .dgate = layout_of(call->dgate),
        .dweight = layout_of(call->dweight),
        .dbias = layout_of(call->dbias),
        .samples = sample_count(call),
        .sample_rows = call->sample_rows,
        .rows_before = call->rows_before,
        .groups = call->groups,
        .width = group_width,
        .blocks = row_blocks_of(call),
        .dweight_partials = scratch_start,
        .dbias_partials = scratch_start + partial_floats(call, call->dweight),
        .sum_rounding = call->sum && !call->exact_sum ? kernel_dtype(call->sum->dtype) : ABSENT,
        .early_rounding = kernel_dtype(call->early_rounding),
        .bias_rounding = kernel_dtype(call->bias_rounding),
        .gate_rounding = kernel_dtype(call->gate_rounding),
        .activation_rounding = kernel_dtype(call->activation_rounding),
        .gate_is_before = call->gate_order == RMS_GATE_BEFORE,
        .gate_is_silu = call->gate_activation == RMS_GATE_SILU,
        .has_activation = call->activation == RMS_ACTIVATION_SILU,
        .accumulate = call->accumulate,
        .mean_count = call->statistic == RMS_STATISTIC_RMS ? group_width : 1,
        .eps_clamps = call->statistic == RMS_STATISTIC_L2_CLAMPED,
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
    void *const buffers[] = {buffer_of(call->x),        buffer_of(call->weight),
                             buffer_of(call->bias),     buffer_of(call->gate),
                             buffer_of(call->residual), buffer_of(call->y),
                             buffer_of(call->sum)};
    const kernel_launch launch = {.kernel = FORWARD_KERNEL,
                                  .params = &params,
                                  .params_size = sizeof params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = call->rows * call->groups};
    const cl_int result = program_launch(&device->program, queue_of(device, call->stream), &launch);
    return status_of(result, "queue forward", error);
}

static cl_int launch_backward(opencl_device *device, const rms_call *call,
                              const norm_params *params) {
    void *scratch = has_sums(call) ? call->scratch.handle : NULL;
    void *const buffers[] = {buffer_of(call->x),    buffer_of(call->weight), buffer_of(call->bias),
                             buffer_of(call->gate), buffer_of(call->dy),     buffer_of(call->dsum),
                             buffer_of(call->dx),   buffer_of(call->dgate),  scratch};
    const int64_t tasks = params->samples * params->blocks.reached * params->groups;
    const kernel_launch launch = {.kernel = BACKWARD_KERNEL,
                                  .params = params,
                                  .params_size = sizeof *params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = tasks};
    return program_launch(&device->program, queue_of(device, call->stream), &launch);
}

static cl_int launch_finish_sums(opencl_device *device, const rms_call *call,
                                 const norm_params *params) {
    void *const buffers[] = {call->scratch.handle, buffer_of(call->dweight),
                             buffer_of(call->dbias)};
    const int64_t tasks = params->samples * call->width;
    const kernel_launch launch = {.kernel = FINISH_SUMS_KERNEL,
                                  .params = params,
                                  .params_size = sizeof *params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = work_groups_for(&device->program, tasks)};
    return program_launch(&device->program, queue_of(device, call->stream), &launch);
}

/* The queue runs in order, so the second kernel sees the partial rows of every piece. */
rms_status queue_backward(void *state, const rms_call *call, rms_error *error) {
    const norm_params params = params_of(call);
    cl_int result = launch_backward(state, call, &params);
    if (result == CL_SUCCESS && has_sums(call) && call->rows_after == 0)
        result = launch_finish_sums(state, call, &params);
    return status_of(result, "queue backward", error);
}
