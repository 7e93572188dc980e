/* Plans a call, and runs its shares on threads or alone. */
#include "device.h"

#define ELEMENTS_PER_NS 10        /* about what one fast core does */
#define BATCH_ELEMENTS 4096       /* a batch of several rows has fewer than twice this many */
#define GATED_BATCH_ELEMENTS 1024 /* so that the planes stay in the first cache */
#define WIDEST_PREPARED (1 << 20) /* keeps the scratch small */

/* B of docs/numerics.md. A call that comes in pieces is one share, whose stack of partial rows
 * waits in the scratch between them. */
static void plan_dweight(cpu_job *job) {
    const rms_call *call = job->call;
    const int64_t groups = job->whole->groups,
                  rows = call->rows_before + call->rows + call->rows_after;
    const int64_t whole_rows = job->whole->rows_before + job->whole->rows + job->whole->rows_after;
    int cap_bits = 13;
    while (cap_bits > 8 && call->width > 1 << (21 - cap_bits)) cap_bits--;
    job->block_rows = max(8, ((whole_rows - 1) >> cap_bits) + 1) * groups;
    job->blocks = whole_rows <= 8 ? 1 : (rows - 1) / job->block_rows + 1;
    job->shares = rows > call->rows ? 1 : (int)min(job->shares, job->blocks);
    job->group_bytes =
        job->in_f64 ? round_up(call->width, CHAIN_STRIDE) * 16 : round_up(call->width, LANES) * 4;
    job->partial_bytes = groups * job->group_bytes;
    /* Subtrees grow from a share's start and shrink towards its end: two of each size at most. */
    const int levels =
        64 - __builtin_clzll(
                 (uint64_t)(job->shares == 1 ? job->blocks : (job->blocks - 1) / job->shares + 1));
    job->stack_bytes = (job->shares == 1 ? levels : 2 * levels - 1) * job->partial_bytes;
}

/* The passes of formats.h read a weight that is f32 or, for a few rows, has the outputs' dtype.
 * More rows repay converting it ahead, and bf16 rows need an f32 one reordered. */
static bool prepares_scale(const cpu_job *job) {
    const rms_call *call = job->call;
    const rms_dtype x = dtype_of(call->sum ? call->sum : call->x), weight = dtype_of(call->weight);
    const rms_dtype out = dtype_of(call->y ? call->y : call->dx);
    const bool one_dtype = out == x && (call->y || call->dy->dtype == x);
    if (call->weight_offset != 0) return true;
    if (weight == RMS_F32) return one_dtype && x == RMS_BF16;
    return weight != out || (call->dy && !one_dtype) || job->whole->rows >= 4;
}

static const rms_operand *plane(cpu_job *job, int which, rms_dtype dtype) {
    job->planes[which] = (rms_operand){.dtype = dtype ? dtype : job->in_f64 ? RMS_F64 : RMS_F32};
    return &job->planes[which];
}

/* gate.h fills the planes that the norm reads, and finishes those that it writes. */
static void plan_gate(cpu_job *job) {
    const rms_call *whole = job->whole;
    rms_call *norm = &job->norm;
    if (whole->gate_order == RMS_GATE_BEFORE) {
        norm->x = plane(job, GATED, RMS_DTYPE_NONE);
        norm->dx = whole->dy ? norm->x : NULL;
        norm->residual = norm->sum = norm->dsum = NULL;
    } else if (whole->y) {
        norm->y = plane(job, GATED, whole->gate_rounding);
    } else {
        norm->dy = plane(job, GATED, RMS_DTYPE_NONE);
        if (whole->dgate) job->weighted = plane(job, ACTIVATION, RMS_DTYPE_NONE);
    }
}

/* Writing an unwanted dx into a plane takes less time than the general pass would. */
static bool discards_dx(const cpu_job *job) {
    return job->whole->dy && !job->whole->dx && job->whole->width <= WIDEST_PREPARED;
}

static void plan_norm_within(cpu_job *job, bool rows_adjoin) {
    const rms_call *whole = job->whole;
    job->norm = *whole;
    job->call = &job->norm;
    job->norm.width /= whole->groups;
    job->norm.rows *= whole->groups;
    job->norm.rows_before *= whole->groups;
    job->norm.rows_after *= whole->groups;
    if (whole->groups > 1) job->even_rows = whole->groups * (rows_adjoin ? job->even_rows : 1);
    if (whole->gate) {
        plan_gate(job);
    } else if (discards_dx(job)) {
        job->norm.dx = plane(job, GATED, whole->x->dtype);
    } else {
        return;
    }
    job->plane_pitch = job->in_f64 ? round_up(job->norm.width, CHAIN_STRIDE) * 8
                                   : round_up(job->norm.width, LANES) * 4;
}

/* With one share, a job needs no more scratch than with several. */
void schedule_plan(const machine *host, const rms_call *whole, int shares, cpu_job *job) {
    memset(job, 0, offsetof(cpu_job, norm));
    job->whole = job->call = whole;
    job->shares = shares;
    job->even_rows = whole->outer[RMS_OUTER_RANK - 1];
    const rms_operand *const operands[] = {whole->x,   whole->y,    whole->residual,
                                           whole->sum, whole->gate, whole->dy,
                                           whole->dx,  whole->dsum, whole->dgate};
    int64_t bytes = 0, sizes = rms_dtype_size(dtype_of(whole->weight)) |
                               rms_dtype_size(dtype_of(whole->dweight));
    bool rows_adjoin = true;
#pragma GCC unroll 9
    for (size_t i = 0; i < sizeof operands / sizeof(void *); i++) {
        if (!operands[i]) continue;
        sizes |= rms_dtype_size(operands[i]->dtype);
        bytes += rms_dtype_size(operands[i]->dtype);
        rows_adjoin &= operands[i]->strides[RMS_OUTER_RANK - 1] == whole->width;
    }
    job->in_f64 = sizes & sizeof(double);
    job->from_memory = whole->rows * whole->width * bytes >= host->cache_bytes;
    if (whole->gate || whole->groups > 1 || discards_dx(job)) plan_norm_within(job, rows_adjoin);

    const rms_call *call = job->call;
    const int64_t batch_elements = whole->gate ? GATED_BATCH_ELEMENTS : BATCH_ELEMENTS;
    for (job->batch_rows = 1; job->batch_rows < min(MOST_BATCH_ROWS, call->rows) &&
                              job->batch_rows * call->width < batch_elements;)
        job->batch_rows = min(2 * job->batch_rows, MOST_BATCH_ROWS);
    job->plane_bytes = 2L * (whole->gate ? PLANES : 1) * job->batch_rows * job->plane_pitch;
    if (call->dweight) plan_dweight(job);
    if (job->in_f64 || whole->width > WIDEST_PREPARED) return;
    const int64_t row_bytes = round_up(call->width, LANES) * (int64_t)sizeof(float);
    if (prepares_scale(job)) job->scale_bytes = whole->groups * row_bytes;
    if (call->sum && job->from_memory) job->copy_bytes = 2 * job->batch_rows * row_bytes;
}

static int worthwhile_shares(const machine *host, const rms_call *call) {
    const int64_t elements = call->rows * call->width;
    if (elements < 2 * host->thread_elements) return 1;
    return (int)min(min(call->rows * call->groups, elements / host->thread_elements), team_size());
}

int64_t schedule_scratch_size(const machine *host, const rms_call *call) {
    cpu_job job;
    schedule_plan(host, call, worthwhile_shares(host, call), &job);
    return job.shares * share_bytes(&job);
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
    const bool finishes = call->dweight && call->rows_after == 0;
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
