/* Plans a call, and runs its shares on threads or alone. */
#include "machine.h"

#define ELEMENTS_PER_NS 10        /* about the most that one core does */
#define BATCH_ELEMENTS 4096       /* a batch of several rows has fewer than twice this many */
#define WIDEST_PREPARED (1 << 20) /* keeps the scratch small */

/* B of docs/numerics.md. A call that comes in pieces is one share, whose stack of partial rows
 * waits in the scratch between them. */
static void plan_dweight(cpu_job *job) {
    const rms_call *call = job->call;
    const int64_t rows = rms_rows_before(call) + call->rows + rms_rows_after(call);
    int cap_bits = 13;
    while (cap_bits > 8 && call->width > 1 << (21 - cap_bits)) cap_bits--;
    job->block_rows = max(8, ((rows - 1) >> cap_bits) + 1);
    job->blocks = rows <= 8 ? 1 : (rows - 1) / job->block_rows + 1;
    job->shares = rows > call->rows ? 1 : (int)min(job->shares, job->blocks);
    job->partial_bytes = round_up(call->width, CHAIN_STRIDE) * (job->in_f64 ? 16 : 4);
    /* Subtrees grow from a share's start and shrink towards its end: two of each size at most. */
    const int levels =
        64 - __builtin_clzll(
                 (uint64_t)(job->shares == 1 ? job->blocks : (job->blocks - 1) / job->shares + 1));
    job->stack_bytes = (job->shares == 1 ? levels : 2 * levels - 1) * job->partial_bytes;
}

/* The passes of formats.h read a weight that is f32 or, for a few rows, has the outputs' dtype.
 * More rows repay converting it ahead, and bf16 rows need an f32 one reordered. */
static bool prepares_scale(const rms_call *call) {
    const rms_dtype x = dtype_of(call->sum ? call->sum : call->x), weight = dtype_of(call->weight);
    const rms_dtype out = dtype_of(call->y ? call->y : call->dx);
    const bool one_dtype = out == x && (call->y || call->dy->dtype == x);
    if (call->weight_offset != 0) return true;
    if (weight == RMS_F32) return one_dtype && x == RMS_BF16;
    return weight != out || (call->dy && !one_dtype) || call->rows >= 4;
}

/* With one share, a job needs no more scratch than with several. */
void schedule_plan(const machine *host, const rms_call *call, int shares, cpu_job *job) {
    *job = (cpu_job){.call = call, .shares = shares, .batch_rows = 1};
    const rms_operand *const operands[] = {call->x,  call->y,  call->residual, call->sum,
                                           call->dy, call->dx, call->dsum};
    int64_t bytes = 0, sizes = rms_dtype_size(dtype_of(call->weight)) |
                               rms_dtype_size(dtype_of(call->dweight));
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++) {
        if (!operands[i]) continue;
        sizes |= rms_dtype_size(operands[i]->dtype);
        bytes += rms_dtype_size(operands[i]->dtype);
    }
    job->in_f64 = sizes & sizeof(double);
    job->from_memory = call->rows * call->width * bytes >= host->cache_bytes;
    while (job->batch_rows < min(MOST_BATCH_ROWS, call->rows) &&
           job->batch_rows * call->width < BATCH_ELEMENTS)
        job->batch_rows *= 2;
    if (call->dweight) plan_dweight(job);
    if (job->in_f64 || call->width > WIDEST_PREPARED) return;
    const int64_t row_bytes = round_up(call->width, LANES) * (int64_t)sizeof(float);
    if (prepares_scale(call)) job->scale_bytes = row_bytes;
    if (call->sum && job->from_memory) job->copy_bytes = 2 * job->batch_rows * row_bytes;
}

static int worthwhile_shares(const machine *host, const rms_call *call) {
    const int64_t elements = call->rows * call->width;
    if (elements < 2 * host->thread_elements) return 1;
    return (int)min(min(call->rows, elements / host->thread_elements), team_size());
}

int64_t schedule_scratch_size(const machine *host, const rms_call *call) {
    cpu_job job;
    schedule_plan(host, call, worthwhile_shares(host, call), &job);
    return job.shares * (job.stack_bytes + job.scale_bytes + job.copy_bytes);
}

typedef struct assignment {
    const kernels *kernels;
    cpu_job job;
} assignment;

static void compute_share(const void *context, int index) {
    const assignment *work = context;
    const float_mode callers = ieee_enter();
    work->kernels->compute_share(&work->job, index);
    ieee_leave(callers);
}

static void finish_dweight(const void *context, int index) {
    const assignment *work = context;
    const float_mode callers = ieee_enter();
    work->kernels->finish_dweight(&work->job, index);
    ieee_leave(callers);
}

void schedule_run(const machine *host, const rms_call *call) {
    assignment work;
    work.kernels = host->kernels;
    schedule_plan(host, call, worthwhile_shares(host, call), &work.job);
    const bool finishes = call->dweight && rms_rows_after(call) == 0;
    if (work.job.shares > 1) {
        const task shared = {{compute_share, finishes ? finish_dweight : NULL},
                             &work,
                             work.job.shares,
                             call->rows * call->width / ELEMENTS_PER_NS};
        if (host->run_on_team(&shared)) return;
        schedule_plan(host, call, 1, &work.job);
    }
    compute_share(&work, 0);
    if (finishes) finish_dweight(&work, 0);
}
