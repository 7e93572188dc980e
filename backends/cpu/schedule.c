#include "schedule.h"

#include "dweight.h"
#include "wide.h"

#define ELEMENTS_PER_NS 10 /* about the most that one core does */

/* The scratch holds dweight's stacks, then each share's workspace. */
typedef struct job {
    const machine *host;
    const rms_call *call;
    format format;
    int shares;
    block_plan blocks; /* with dweight */
    int64_t stack_bytes, workspace_bytes;
} job;

static rms_dtype dtype_of(const rms_operand *operand) {
    return operand ? operand->dtype : RMS_DTYPE_NONE;
}

static format format_of(const rms_call *call) {
    return (format){
        .x = dtype_of(call->sum ? call->sum : call->x),
        .addends = {dtype_of(call->sum ? call->x : NULL), dtype_of(call->residual)},
        .weight = dtype_of(call->weight),
        .dy = dtype_of(call->dy),
        .dsum = dtype_of(call->dsum),
        .out = dtype_of(call->dy ? call->dx : call->y),
        .early_rounding = call->early_rounding,
        .offset = call->weight_offset != 0,
        .dweight = call->dweight != NULL,
    };
}

static int worthwhile_shares(const machine *host, const rms_call *call) {
    const int64_t elements = call->rows * call->width;
    if (elements < 2 * host->thread_elements) return 1;
    return (int)min(min(call->rows, elements / host->thread_elements), team_size());
}

/* With one share, a job needs no more scratch than with several. */
static void plan_job(const machine *host, const rms_call *call, int shares, job *whole) {
    *whole = (job){.host = host, .call = call, .format = format_of(call), .shares = shares};
    if (call->dweight) {
        whole->blocks = plan_blocks(call, host->kernels, shares);
        whole->shares = whole->blocks.shares;
        whole->stack_bytes = plan_scratch_size(&whole->blocks, call);
    }
    whole->workspace_bytes = workspace_bytes(&whole->format, call->rows, call->width);
}

int64_t schedule_scratch_size(const machine *host, const rms_call *call) {
    const format f = format_of(call);
    if (!call->dweight && workspace_bytes(&f, call->rows, call->width) == 0) return 0;
    job whole;
    plan_job(host, call, worthwhile_shares(host, call), &whole);
    return whole.stack_bytes + whole.shares * whole.workspace_bytes;
}

static bool lies_over(const rms_operand *output, const rms_operand *input) {
    return input && rms_address(output->buffer) == rms_address(input->buffer);
}

/* An ordinary store first reads its line from memory, and a streaming store does not. An output
 * that lies over an input has been read anyway. */
static bool gains_by_streaming(const rms_call *call, const rms_operand *output) {
    if (!output) return false;
    uintptr_t starts = (uintptr_t)rms_address(output->buffer);
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        starts |= (uintptr_t)(output->strides[axis] * rms_dtype_size(output->dtype));
    return starts % 16 == 0 && !lies_over(output, call->x) && !lies_over(output, call->residual) &&
           !lies_over(output, call->dy) && !lies_over(output, call->dsum);
}

/* A load waits for a pending store whose address ends in the same 12 bits. That happens at every
 * step if the output starts just past an input, modulo 4096, as malloc tends to place it. */
static bool aliases(const rms_operand *output, const rms_operand *input) {
    if (!input) return false;
    const uintptr_t gap =
        (uintptr_t)rms_address(output->buffer) - (uintptr_t)rms_address(input->buffer);
    return (gap - 1) % 4096 < 255;
}

/* Out of line, so that none of its arithmetic moves ahead of ieee_enter. */
OUT_OF_LINE void compute_share(const job *whole, int index) {
    const rms_call *call = whole->call;
    const format f = whole->format;
    share work = {
        .call = call,
        .format = f,
        .weight = rms_row(call, call->weight, 0),
        .first = part_start(call->rows, index, whole->shares),
        .end = part_start(call->rows, index + 1, whole->shares),
        .inverse_width = 1 / (double)call->width,
    };
    if (whole->workspace_bytes > 0)
        work.workspace = (float *)((char *)rms_address(call->scratch) + whole->stack_bytes +
                                   index * whole->workspace_bytes);
    const rms_dtype dtypes[] = {f.x, f.addends[0], f.addends[1], f.dy, f.dsum, f.out};
    int64_t bytes = 0;
    work.in_f64 = f.weight == RMS_F64 || dtype_of(call->dweight) == RMS_F64;
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        work.in_f64 |= dtypes[i] == RMS_F64;
        bytes += rms_dtype_size(dtypes[i]);
    }
    if (call->rows * call->width * bytes >= whole->host->cache_bytes) {
        work.prefetch = true;
        const rms_operand *out = call->dy ? call->dx : call->y;
        work.stream_out = gains_by_streaming(call, out);
        work.downwards = work.stream_out && (aliases(out, call->x) || aliases(out, call->dy) ||
                                             aliases(out, call->residual));
        work.stream_sum = gains_by_streaming(call, call->sum);
    }
    partials stack;
    if (call->dweight) {
        stack = partials_begin(&whole->blocks, index, &work);
        work.dweight = &stack;
    }
    (work.in_f64 ? wide_share : whole->host->kernels->run)(&work);
}

static void run_share(const void *whole, int index) {
    const float_mode callers = ieee_enter();
    compute_share(whole, index);
    ieee_leave(callers);
}

static void finish_slice(const void *context, int index) {
    const job *whole = context;
    const float_mode callers = ieee_enter();
    dweight_finish(&whole->blocks, whole->call, index);
    ieee_leave(callers);
}

void schedule_run(const machine *host, const rms_call *call) {
    job whole;
    plan_job(host, call, worthwhile_shares(host, call), &whole);
    if (whole.shares > 1) {
        const task work = {{run_share, call->dweight ? finish_slice : NULL},
                           &whole,
                           whole.shares,
                           call->rows * call->width / ELEMENTS_PER_NS};
        if (host->run_on_team(&work)) return;
        plan_job(host, call, 1, &whole);
    }
    run_share(&whole, 0);
    if (call->dweight) finish_slice(&whole, 0);
}
