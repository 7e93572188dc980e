#include "plan.h"

#include <fenv.h>

enum {
    WARP_WIDTH = WARP * SHARE, /* the columns that a warp holds */
    SMALL_BLOCK = 128,         /* threads, wherever the width leaves a choice */
    CLUSTER_WARPS = 16,        /* a block of a cluster; two of forward's fit on a multiprocessor */
    RESIDENT_THREADS = 2048    /* the most on one multiprocessor */
};

typedef struct planner {
    const limits *device;
    const rms_call *call;
    layout layout;
    norm_job job;
    plan *result;
} planner;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int32_t log2_up(int64_t n) { return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0; }

/* B of docs/numerics.md. */
static int64_t block_rows(const rms_call *call) {
    int64_t cap = 8192;
    while (cap > 256 && call->width > (1 << 21) / cap) cap /= 2;
    return max(MIN_BLOCK_ROWS, divide_up(call->rows, cap));
}

static bool is_aligned(const rms_call *call, const rms_operand *operand, bool placed) {
    uint64_t bits = placed ? (uintptr_t)rms_address(operand->buffer) : 0;
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++) {
        if (call->outer[axis] > 1)
            bits |= (uint64_t)(operand->strides[axis] * rms_dtype_size(operand->dtype));
    }
    return bits % 16 == 0;
}

/* Until buffers are `placed`, the best that their places could allow. */
static layout choose_layout(const rms_call *call, bool placed) {
    const rms_operand *const operands[] = {call->x,  call->residual, call->sum, call->y,
                                           call->dy, call->dsum,     call->dx,  call->weight};
    bool all_f32 = true;
    for (size_t i = 0; i < sizeof operands / sizeof operands[0]; i++) {
        if (!operands[i]) continue;
        if (!is_aligned(call, operands[i], placed)) return RUNS_OF_1;
        all_f32 = all_f32 && (operands[i] == call->weight || operands[i]->dtype == RMS_F32);
    }
    if (call->width % (all_f32 ? 4 : 8) != 0) return RUNS_OF_1;
    if (call->width <= NARROW_WIDTH) return all_f32 ? NARROW_RUNS_OF_4 : NARROW_RUNS_OF_8;
    return all_f32 ? RUNS_OF_4 : RUNS_OF_8;
}

static view view_of(const rms_operand *operand) {
    if (!operand) return (view){0};
    view result = {.data = operand->buffer.handle ? rms_address(operand->buffer) : NULL,
                   .dtype = operand->dtype};
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        result.strides[axis] = operand->strides[axis] * rms_dtype_size(operand->dtype);
    return result;
}

/* Rounded to nearest, whatever the calling thread's mode is. */
static double inverse(int64_t width) {
    const int mode = fegetround();
    if (mode != FE_TONEAREST) (void)fesetround(FE_TONEAREST);
    volatile double divisor = (double)width, quotient = 1 / divisor;
    if (mode != FE_TONEAREST) (void)fesetround(mode);
    return quotient;
}

static norm_job job_of(const rms_call *call) {
    norm_job job = {.rows = (uint32_t)call->rows,
                    .width = call->width,
                    .eps = call->eps,
                    .inverse_width = inverse(call->width),
                    .early_rounding = call->early_rounding,
                    .x = view_of(call->x),
                    .weight = view_of(call->weight),
                    .residual = view_of(call->residual),
                    .sum = view_of(call->sum),
                    .y = view_of(call->y),
                    .dy = view_of(call->dy),
                    .dsum = view_of(call->dsum),
                    .dx = view_of(call->dx),
                    .dweight = (float *)view_of(call->dweight).data,
                    .accumulate = call->accumulate};
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++) job.outer[axis] = (uint32_t)call->outer[axis];
    rms_store(&job.weight_offset, RMS_F32, 0,
              call->weight_offset == 0 ? -0.0 : call->weight_offset);
    return job;
}

static void *reserve(const planner *p, int64_t bytes) {
    rms_buffer buffer = p->call->scratch;
    buffer.offset += p->result->scratch_bytes;
    p->result->scratch_bytes += divide_up(bytes, RMS_SCRATCH_ALIGNMENT) * RMS_SCRATCH_ALIGNMENT;
    return buffer.handle ? rms_address(buffer) : NULL;
}

static int32_t threads_of(grid_shape grid) {
    return grid.team_shift == WHOLE_BLOCK ? grid.slice_width / SHARE
                                          : grid.teams << grid.team_shift;
}

/* The mailboxes and the two tables of team.cuh. */
static int32_t table_bytes(int32_t warps, int32_t cluster) {
    return (1 + 2 * (warps + cluster)) * TABLE_ENTRY_BYTES;
}

/* Adds a step with the job as it now is, and as many groups of teams as its rows need. */
static step *add_step(const planner *p, const kernel *chosen, grid_shape grid) {
    step *added = &p->result->steps[p->result->count++];
    const int64_t groups = divide_up(p->call->rows, (int64_t)grid.teams * grid.team_rows);
    const int32_t threads = threads_of(grid);
    *added = (step){.kernel = chosen,
                    .job.norm = p->job,
                    .grid_width = groups * grid.cluster,
                    .grid_height = grid.cluster > 1 ? 1 : grid.slices,
                    .threads = threads,
                    .cluster = grid.cluster};
    if (grid.team_shift == WHOLE_BLOCK)
        added->shared_bytes = table_bytes(threads / WARP, grid.cluster);
    added->job.norm.grid = grid;
    added->job.norm.table_bytes = added->shared_bytes;
    return added;
}

static int32_t share_of(layout kind) {
    return kind < WIDE_LAYOUT_COUNT ? SHARE : NARROW_WIDTH / OCTET;
}

/* What one thread of backward keeps of one row, as stages.cuh lays it out. */
static int32_t stage_bytes(const planner *p) {
    const rms_operand *const staged[] = {p->call->x, p->call->dy, p->call->dsum};
    int64_t bytes = 0;
    for (int i = 0; i < 3 && staged[i]; i++)
        bytes += p->layout == RUNS_OF_1 ? 4 : rms_dtype_size(staged[i]->dtype);
    return (int32_t)bytes * share_of(p->layout);
}

static bool is_bf16(const rms_operand *operand) { return !operand || operand->dtype == RMS_BF16; }

static const kernel *rows_kernel(const planner *p) {
    const rms_call *call = p->call;
    if (call->direction == RMS_FORWARD) return &rms_cuda_forward_rows[p->layout];
    const bool bf16 =
        is_bf16(call->x) && is_bf16(call->dy) && is_bf16(call->dsum) && is_bf16(call->dx);
    return bf16 && p->layout != RUNS_OF_1 ? &rms_cuda_backward_bf16[p->layout == NARROW_RUNS_OF_8]
                                          : &rms_cuda_backward_rows[p->layout];
}

/* The largest block that registers and shared memory allow. A power of two. */
static int32_t most_warps(const planner *p) {
    const bool forward = p->call->direction == RMS_FORWARD;
    int32_t warps = rows_kernel(p)->most_threads / WARP;
    while (!forward && table_bytes(warps, p->device->cluster) + warps * WARP * stage_bytes(p) >
                           p->device->block_shared_bytes)
        warps /= 2;
    return warps;
}

static grid_shape in_slices(const planner *p, int64_t warps, int64_t team_rows) {
    return (grid_shape){.teams = 1,
                        .team_shift = WHOLE_BLOCK,
                        .cluster = 1,
                        .slice_width = (int32_t)warps * WARP_WIDTH,
                        .team_rows = (uint32_t)team_rows,
                        .slices = divide_up(p->call->width, warps * WARP_WIDTH)};
}

/* Several rows to a block, each on 8, 16 or 32 threads. */
static grid_shape in_warps(const planner *p, int64_t team_rows) {
    const int32_t shift = log2_up(OCTET * divide_up(p->call->width, SEGMENT));
    const int64_t warps = divide_up(divide_up(p->call->rows, team_rows) << shift, WARP);
    return (grid_shape){.teams = (int32_t)min(warps * WARP, SMALL_BLOCK) >> shift,
                        .team_shift = shift,
                        .cluster = 1,
                        .slice_width = share_of(p->layout) << shift,
                        .team_rows = (uint32_t)team_rows,
                        .slices = 1};
}

/* False if no block or cluster holds a row. */
static bool fit_on_chip(const planner *p, int64_t team_rows, grid_shape *grid) {
    const int64_t warps = divide_up(p->call->width, WARP_WIDTH), most = most_warps(p);
    if (warps == 1) {
        *grid = in_warps(p, team_rows);
        return true;
    }
    *grid = in_slices(p, min(min(warps, most), CLUSTER_WARPS), team_rows);
    if (grid->slices > p->device->cluster) {
        *grid = in_slices(p, min(warps, most), team_rows);
        return grid->slices == 1;
    }
    grid->cluster_shift = log2_up(grid->slices);
    grid->cluster = 1 << grid->cluster_shift;
    return true;
}

/* The grid for forward_rows or backward_rows, after the steps that measure rows too wide for it. */
static grid_shape prepare_rows(planner *p, int64_t team_rows) {
    grid_shape grid;
    if (fit_on_chip(p, team_rows, &grid)) return grid;

    grid = in_slices(p, HELPER_THREADS / WARP, 1);
    p->job.sums = reserve(p, p->call->rows * grid.slices * (int64_t)sizeof(slice_sums));
    p->job.statistics = reserve(p, p->call->rows * (int64_t)sizeof(row_statistic));
    add_step(p, &rms_cuda_sum_slices[p->layout], grid);
    if (p->call->residual) p->job.x = p->job.sum;
    p->job.residual = (view){0};
    add_step(p, &rms_cuda_finish_rows, grid)->grid_height = 1;
    return in_slices(p, SMALL_BLOCK / WARP, team_rows);
}

/* As many stages as fit beside the other blocks that the registers leave room for. */
static void add_stages(const planner *p, step *rows) {
    const limits *device = p->device;
    norm_job *job = &rows->job.norm;
    const int64_t neighbours = BACKWARD_THREADS / rows->threads;
    const int64_t budget =
        min(device->multiprocessor_shared_bytes / neighbours - device->reserved_shared_bytes,
            device->block_shared_bytes);
    job->stage_bytes = stage_bytes(p);
    const int32_t one_stage = rows->threads * job->stage_bytes;
    const int64_t fitting = max((budget - job->table_bytes) / one_stage, 1);
    job->stages = (int32_t)min(min(fitting, MAX_STAGES), min(job->grid.team_rows, job->rows));
    rows->shared_bytes += job->stages * one_stage;
}

static void add_partials(planner *p, int64_t count, int64_t at_once) {
    const int64_t width = p->call->width;
    const int64_t resident = (int64_t)p->device->multiprocessors * RESIDENT_THREADS;
    int32_t threads = 1;
    while (threads < MAX_COLUMN_THREADS && threads * at_once < count && threads * width < resident)
        threads *= 2;
    p->job.partial_count = (int32_t)count;
    p->job.column_threads = threads;
    p->result->steps[p->result->count++] =
        (step){.kernel = &rms_cuda_add_partials,
               .job.norm = p->job,
               .grid_width = divide_up(width, HELPER_THREADS / threads),
               .grid_height = 1,
               .threads = HELPER_THREADS,
               .cluster = 1,
               .shared_bytes = HELPER_THREADS * sizeof(float)};
}

/* With so few rows, walking down blocks of them would leave most of the GPU idle. Each row then
 * gets its own team, which leaves dweight's terms in scratch that is small enough to stay in cache.
 */
static bool has_few_rows(const planner *p) {
    const int64_t rows = p->call->rows, multiprocessors = p->device->multiprocessors;
    return rows > 2 && rows <= 4 * multiprocessors && block_rows(p->call) == MIN_BLOCK_ROWS &&
           rows * p->call->width <= multiprocessors * BACKWARD_THREADS * SHARE;
}

/* Without dweight, the rows that a team takes are free: up to 8, while that leaves 8 waves. */
static int64_t free_team_rows(const planner *p) {
    const int64_t wave = (int64_t)p->device->multiprocessors * BACKWARD_THREADS * SHARE;
    return min(max(p->call->rows * p->call->width / (8 * wave), 1), 8);
}

static void plan_backward(planner *p) {
    const rms_call *call = p->call;
    const int64_t row_bytes = call->width * (int64_t)sizeof(float);
    const bool terms = call->dweight && has_few_rows(p);
    const int64_t team_rows = terms ? 1 : call->dweight ? block_rows(call) : free_team_rows(p);
    const grid_shape grid = prepare_rows(p, team_rows);
    const int64_t groups = divide_up(call->rows, grid.teams * team_rows);
    const bool partials = call->dweight && !terms && groups > 1;

    if (terms) p->job.terms = reserve(p, 2 * call->rows * row_bytes);
    if (partials) p->job.partials = reserve(p, groups * row_bytes);
    add_stages(p, add_step(p, rows_kernel(p), grid));
    if (terms) add_partials(p, divide_up(call->rows, MIN_BLOCK_ROWS), 1);
    if (partials) add_partials(p, groups, PARTIALS_AT_ONCE);
}

static void plan_with(const limits *device, const rms_call *call, layout kind, plan *result) {
    planner p = {device, call, kind, job_of(call), result};
    result->count = 0;
    result->scratch_bytes = 0;
    if (call->direction == RMS_BACKWARD) {
        plan_backward(&p);
    } else {
        add_step(&p, rows_kernel(&p), prepare_rows(&p, 1));
    }
}

void rms_cuda_plan_call(const limits *device, const rms_call *call, plan *result) {
    plan_with(device, call, choose_layout(call, true), result);
}

int64_t rms_cuda_scratch_size(const limits *device, const rms_call *call) {
    plan aligned, misaligned;
    plan_with(device, call, choose_layout(call, false), &aligned);
    plan_with(device, call, RUNS_OF_1, &misaligned);
    return max(aligned.scratch_bytes, misaligned.scratch_bytes);
}

static copy_side side_of(const rms_strided *strided, int32_t rank) {
    copy_side side = {.data = rms_address(strided->buffer), .dtype = strided->dtype};
    for (int axis = 0; axis < rank; axis++)
        side.strides[axis] = strided->strides[axis] * rms_dtype_size(strided->dtype);
    return side;
}

step rms_cuda_plan_copy(const rms_copy *copy) {
    copy_job job = {.rank = copy->rank,
                    .count = 1,
                    .source = side_of(&copy->source, copy->rank),
                    .target = side_of(&copy->target, copy->rank)};
    for (int axis = 0; axis < copy->rank; axis++) job.count *= job.shape[axis] = copy->shape[axis];
    return (step){.kernel = &rms_cuda_copy_elements,
                  .job.copy = job,
                  .grid_width = divide_up(job.count, (int64_t)HELPER_THREADS * COPIES_PER_THREAD),
                  .grid_height = 1,
                  .threads = HELPER_THREADS,
                  .cluster = 1};
}

step rms_cuda_part_of(const step *whole, int64_t first, const limits *device) {
    step part = *whole;
    norm_job *job = &part.job.norm;
    const int64_t column = first * job->grid.slice_width;
    part.grid_height = min(whole->grid_height - first, device->grid_height);
    job->grid.columns =
        (int32_t)min(job->width - column, part.grid_height * part.cluster * job->grid.slice_width);

    view *const views[] = {&job->x, &job->weight, &job->residual, &job->sum,
                           &job->y, &job->dy,     &job->dsum,     &job->dx};
    for (size_t i = 0; i < sizeof views / sizeof views[0]; i++)
        if (views[i]->data) views[i]->data += column * rms_dtype_size(views[i]->dtype);
    if (job->sums) job->sums += first;
    if (job->dweight) job->dweight += column;
    if (job->partials) job->partials += column;
    if (job->terms) job->terms += column;
    return part;
}
