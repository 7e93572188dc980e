#include "plan.h"

#include <fenv.h>

enum {
    WARP_WIDTH = WARP * SHARE, /* the columns that a warp holds */
    SMALL_BLOCK = 128,         /* threads, wherever the width leaves a choice */
    PORTABLE_CLUSTER = 8,      /* larger ones wait longer for room */
    RESIDENT_THREADS = 2048    /* the most on one multiprocessor */
};

typedef struct tiling {
    int32_t run, share;
    rms_dtype dtype;
    bool gated;
} tiling;

#define DESCRIBE(name, ...) {__VA_ARGS__},
static const tiling tilings[TILING_COUNT] = {TILINGS(DESCRIBE)};

/* How a launch deals rows to threads. */
typedef struct teaming {
    int32_t threads, teams; /* of one team, and of one block */
    grid_shape grid;
} teaming;

typedef struct planner {
    const limits *device;
    const rms_call *call;
    const tiling *tiling;
    norm_job job;
    plan *result;
} planner;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int32_t log2_up(int64_t n) { return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0; }

static int64_t group_width(const rms_call *call) { return call->width / call->groups; }

/* B of docs/numerics.md. */
static int64_t block_rows(const rms_call *call) {
    int64_t cap = 8192;
    while (cap > 256 && group_width(call) > (1 << 21) / cap) cap /= 2;
    return max(MIN_BLOCK_ROWS, divide_up(call->rows, cap));
}

static bool is_aligned(const rms_call *call, const rms_operand *operand, int32_t run, bool placed) {
    const int64_t size = rms_dtype_size(operand->dtype);
    int64_t bits = placed ? (intptr_t)rms_address(operand->buffer) : 0;
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        if (call->outer[axis] > 1) bits |= operand->strides[axis] * size;
    return (bits & (min(run * size, 16) - 1)) == 0;
}

static bool suits(const tiling *kind, const rms_call *call, bool placed) {
    const rms_operand *const operands[] = {call->x,     call->residual, call->sum, call->y,
                                           call->dy,    call->dsum,     call->dx,  call->gate,
                                           call->dgate, call->weight};
    if (kind->gated != (call->gate != NULL) || group_width(call) % kind->run != 0) return false;
    if (kind->share < SHARE && group_width(call) > (int64_t)kind->share * OCTET) return false;
    for (size_t i = 0; i < sizeof operands / sizeof operands[0]; i++) {
        const rms_operand *each = operands[i];
        if (!each) continue;
        if (kind->dtype && each != call->weight && each->dtype != kind->dtype) return false;
        if (!is_aligned(call, each, kind->run, placed)) return false;
    }
    return true;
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
                    .width = group_width(call),
                    .full_width = call->width,
                    .eps = call->eps,
                    .inverse_width = inverse(group_width(call)),
                    .early_rounding = call->early_rounding,
                    .x = view_of(call->x),
                    .weight = view_of(call->weight),
                    .addend = view_of(call->residual ? call->residual : call->dsum),
                    .sum = view_of(call->sum),
                    .y = view_of(call->y),
                    .dy = view_of(call->dy),
                    .dx = view_of(call->dx),
                    .gate = view_of(call->gate),
                    .dgate = view_of(call->dgate),
                    .gate_order = call->gate_order,
                    .gate_activation = call->gate_activation,
                    .gate_rounding = call->gate_rounding,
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

/* The mailboxes and the tables of team.cuh. */
static int32_t table_bytes(teaming shape) {
    const int32_t entries = 2 * shape.teams * (shape.threads / WARP + shape.grid.cluster);
    return shape.threads > WARP ? (1 + entries) * TABLE_ENTRY_BYTES : 0;
}

static int64_t batches_of(const planner *p, teaming shape) {
    return divide_up(p->call->rows, (int64_t)shape.teams * shape.grid.team_rows);
}

/* Adds a step with the job as it now is, and as many batches of teams as its rows need. */
static step *add_step(const planner *p, const kernel *chosen, teaming shape) {
    step *added = &p->result->steps[p->result->count++];
    *added = (step){.kernel = chosen,
                    .job.norm = p->job,
                    .grid_width = batches_of(p, shape) * shape.grid.cluster,
                    .grid_height = shape.grid.cluster > 1 ? 1 : shape.grid.slices,
                    .grid_depth = p->call->groups,
                    .threads = shape.threads,
                    .teams = shape.teams,
                    .cluster = shape.grid.cluster,
                    .shared_bytes = table_bytes(shape)};
    added->job.norm.grid = shape.grid;
    added->job.norm.table_bytes = added->shared_bytes;
    return added;
}

/* What one thread keeps of one row, as stages.cuh lays it out. */
static int32_t stage_bytes(const planner *p) {
    const view *const staged[] = {&p->job.x, &p->job.dy, &p->job.gate, &p->job.addend};
    int64_t bytes = 0;
    for (size_t i = 0; i < sizeof staged / sizeof staged[0]; i++)
        if (staged[i]->dtype) bytes += p->tiling->run == 1 ? 4 : rms_dtype_size(staged[i]->dtype);
    return (int32_t)bytes * p->tiling->share;
}

static const kernel *rows_kernel(const planner *p) {
    const bool forward = p->call->direction == RMS_FORWARD;
    return &(forward ? rms_cuda_forward_rows : rms_cuda_backward_rows)[p->tiling - tilings];
}

/* How many stages a block has room for, beside `neighbours - 1` others like it. */
static int64_t fitting_stages(const planner *p, teaming shape, int64_t neighbours) {
    const limits *device = p->device;
    const int64_t threads = (int64_t)shape.threads * shape.teams;
    const int64_t budget =
        min(device->multiprocessor_shared_bytes / neighbours - device->reserved_shared_bytes,
            device->block_shared_bytes);
    if (threads > rows_kernel(p)->most_threads) return 0;
    return (budget - table_bytes(shape)) / max(threads * stage_bytes(p), 1);
}

/* Stages beyond the first help only where loads go on without their thread. */
static int64_t useful_stages(const planner *p, int64_t team_rows) {
    const bool asynchronous = p->tiling->run > 1 && p->device->ptx_version >= 80;
    return asynchronous ? min(min(team_rows, p->call->rows), MAX_STAGES) : 1;
}

/* Whether a block has room to load one row while it works on another, if that is of use. */
static bool overlaps(const planner *p, teaming shape) {
    return fitting_stages(p, shape, 1) >= min(useful_stages(p, shape.grid.team_rows), 2);
}

static teaming in_slices(const planner *p, int64_t warps, int64_t team_rows) {
    return (teaming){.threads = (int32_t)warps * WARP,
                     .teams = 1,
                     .grid = {.cluster = 1,
                              .team_rows = (uint32_t)team_rows,
                              .slices = divide_up(p->job.width, warps * WARP_WIDTH)}};
}

/* Teams share a block where they are small, or where that lets it add their partial rows, for as
 * long as nearly every multiprocessor still gets a block. */
static teaming in_one_block(const planner *p, int64_t team_rows) {
    const int64_t width = p->job.width;
    teaming shape = in_slices(p, divide_up(width, WARP_WIDTH), team_rows);
    if (width <= WARP_WIDTH) shape.threads = OCTET << log2_up(divide_up(width, SEGMENT));
    shape.teams = (int32_t)max(WARP / shape.threads, 1);

    const bool partials = p->call->dweight && team_rows > 1;
    const int64_t most_teams = shape.threads <= WARP ? MAX_TEAMS : partials ? MAX_BARRIER_TEAMS : 1;
    const int64_t most = min(most_teams, (partials ? MAX_THREADS : SMALL_BLOCK) / shape.threads);
    for (teaming larger = shape;; shape = larger) {
        larger.teams *= 2;
        if (larger.teams > most || !overlaps(p, larger) || batches_of(p, shape) == 1 ||
            batches_of(p, larger) * p->call->groups < p->device->multiprocessors * 7 / 8)
            return shape;
    }
}

/* The order of a sum needs slices whose width is a power of two. Small ones leave the last block
 * less idle, and a cluster has only as many blocks as there are slices. */
static teaming in_cluster(const planner *p, int64_t team_rows) {
    for (int64_t warps = SMALL_BLOCK / WARP;; warps *= 2) {
        teaming shape = in_slices(p, warps, team_rows);
        const teaming larger = in_slices(p, 2 * warps, team_rows);
        const bool serves = shape.grid.slices <= p->device->cluster;
        if (serves) shape.grid.cluster = (int32_t)shape.grid.slices;
        if (serves && (shape.grid.slices <= PORTABLE_CLUSTER || !overlaps(p, larger))) return shape;
        if (fitting_stages(p, larger, 1) < 1) return shape;
    }
}

/* False if no block or cluster holds a row. */
static bool fit_on_chip(const planner *p, int64_t team_rows, teaming *shape) {
    const bool one_block = p->job.width <= (int64_t)MAX_THREADS * SHARE;
    if (one_block) *shape = in_one_block(p, team_rows);
    if (one_block && overlaps(p, *shape)) return true;
    const teaming spread = in_cluster(p, team_rows);
    if (spread.grid.cluster > 1) *shape = spread;
    return (one_block || spread.grid.cluster > 1) && fitting_stages(p, *shape, 1) >= 1;
}

/* The teams of forward_rows or backward_rows, after the steps that measure rows too wide for them.
 */
static teaming prepare_rows(planner *p, int64_t team_rows) {
    teaming shape;
    if (fit_on_chip(p, team_rows, &shape)) return shape;

    shape = in_slices(p, HELPER_THREADS / WARP, 1);
    const bool gated = p->tiling->gated;
    const int64_t count = p->call->rows * p->call->groups;
    p->job.sums = reserve(p, count * shape.grid.slices * (int64_t)sizeof(slice_sums));
    p->job.statistics = reserve(p, count * (int64_t)sizeof(row_statistic));
    add_step(p, &rms_cuda_sum_slices[gated ? 2 : p->tiling->run == 1], shape);
    if (p->call->residual && !gated) {
        p->job.x = p->job.sum;
        p->job.addend = (view){0};
    }
    add_step(p, &rms_cuda_finish_rows[gated], shape)->grid_height = 1;
    shape = in_slices(p, SMALL_BLOCK / WARP, team_rows);
    /* Four inputs of f32 are too much for 64 KiB. */
    return fitting_stages(p, shape, 1) >= 1 ? shape
                                            : in_slices(p, SMALL_BLOCK / WARP / 2, team_rows);
}

/* As many stages as fit beside the other blocks that a multiprocessor will have, or else two beside
 * fewer blocks. */
static void add_rows(const planner *p, teaming shape) {
    step *rows = add_step(p, rows_kernel(p), shape);
    norm_job *job = &rows->job.norm;
    const int32_t threads = shape.threads * shape.teams;
    const int64_t blocks = rows->grid_width * rows->grid_height * rows->grid_depth;
    const int64_t neighbours =
        min(rows->kernel->most_threads / threads, divide_up(blocks, p->device->multiprocessors));
    const int64_t room = max(fitting_stages(p, shape, neighbours), overlaps(p, shape) ? 2 : 1);
    job->stages = (int32_t)min(room, useful_stages(p, shape.grid.team_rows));
    job->stage_bytes = stage_bytes(p);
    job->prefetch = job->stages == 1;
    rows->shared_bytes += job->stages * threads * job->stage_bytes;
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
               .grid_depth = 1,
               .threads = HELPER_THREADS,
               .teams = 1,
               .cluster = 1,
               .shared_bytes = HELPER_THREADS * sizeof(float)};
}

/* With so few rows, walking down blocks of them would leave most of the GPU idle. Each row then
 * gets its own team, which leaves dweight's terms in scratch that is small enough to stay in cache.
 */
static bool has_few_rows(const planner *p) {
    const int64_t rows = p->call->rows, multiprocessors = p->device->multiprocessors;
    return rows > 2 && rows * p->call->groups <= 4 * multiprocessors &&
           block_rows(p->call) == MIN_BLOCK_ROWS &&
           rows * p->call->width <= multiprocessors * MAX_THREADS * SHARE;
}

/* Without dweight, the rows that a team takes are free. It takes a second as soon as the GPU is
 * full, so that one travels while it works on the other, and more while that leaves 16 waves. */
static int64_t free_team_rows(const planner *p) {
    const int64_t wave = (int64_t)p->device->multiprocessors * MAX_THREADS * p->tiling->share;
    const int64_t waves = divide_up(p->call->rows * p->call->width, wave);
    return min(min(waves, p->call->rows), min(max(waves / 16, 2), 8));
}

static void plan_backward(planner *p) {
    const rms_call *call = p->call;
    const int64_t row_bytes = call->width * (int64_t)sizeof(float);
    const bool terms = call->dweight && has_few_rows(p);
    const int64_t team_rows = terms ? 1 : call->dweight ? block_rows(call) : free_team_rows(p);
    const teaming shape = prepare_rows(p, team_rows);
    const int64_t batches = batches_of(p, shape);
    const bool partials = call->dweight && !terms && batches > 1;

    if (terms) p->job.terms = reserve(p, 2 * call->rows * row_bytes);
    if (partials) p->job.partials = reserve(p, batches * row_bytes);
    add_rows(p, shape);
    if (terms) add_partials(p, divide_up(call->rows, MIN_BLOCK_ROWS), 1);
    if (partials) add_partials(p, batches, PARTIALS_AT_ONCE);
}

static void plan_with(const limits *device, const rms_call *call, const tiling *kind,
                      plan *result) {
    planner p = {device, call, kind, job_of(call), result};
    result->count = 0;
    result->scratch_bytes = 0;
    if (call->direction == RMS_BACKWARD) {
        plan_backward(&p);
    } else {
        add_rows(&p, prepare_rows(&p, free_team_rows(&p)));
    }
}

void rms_cuda_plan_call(const limits *device, const rms_call *call, plan *result) {
    const tiling *kind = tilings;
    while (!suits(kind, call, true)) kind++;
    plan_with(device, call, kind, result);
}

/* Buffers are not placed yet, so any tiling that their places could allow may be taken. */
int64_t rms_cuda_scratch_size(const limits *device, const rms_call *call) {
    int64_t bytes = 0;
    for (const tiling *kind = tilings; kind < tilings + TILING_COUNT; kind++) {
        if (!suits(kind, call, false)) continue;
        plan work;
        plan_with(device, call, kind, &work);
        bytes = max(bytes, work.scratch_bytes);
    }
    return bytes;
}

static copy_side side_of(const rms_strided *strided, int32_t rank) {
    copy_side side = {.data = rms_address(strided->buffer), .dtype = strided->dtype};
    for (int axis = 0; axis < rank; axis++)
        side.strides[axis] = strided->strides[axis] * rms_dtype_size(strided->dtype);
    return side;
}

step rms_cuda_plan_copy(const rms_copy *copy, const float *value) {
    copy_job job = {.rank = copy->rank,
                    .count = 1,
                    .source =
                        value ? (copy_side){.dtype = RMS_F32} : side_of(&copy->source, copy->rank),
                    .target = side_of(&copy->target, copy->rank),
                    .value = value ? *value : 0};
    for (int axis = 0; axis < copy->rank; axis++) job.count *= job.shape[axis] = copy->shape[axis];
    return (step){.kernel = &rms_cuda_copy_elements,
                  .job.copy = job,
                  .grid_width = divide_up(job.count, (int64_t)HELPER_THREADS * COPIES_PER_THREAD),
                  .grid_height = 1,
                  .grid_depth = 1,
                  .threads = HELPER_THREADS,
                  .teams = 1,
                  .cluster = 1};
}

step rms_cuda_part_of(const step *whole, int64_t slice, int64_t group, const limits *device) {
    step part = *whole;
    norm_job *job = &part.job.norm;
    const int64_t slice_width = (int64_t)whole->threads * SHARE, skipped = slice * slice_width;
    const int64_t column = group * job->width + skipped;
    part.grid_height = min(whole->grid_height - slice, device->grid_height);
    /* The kernels count a launch's columns in 32 bits. */
    part.grid_depth =
        min(min(whole->grid_depth - group, device->grid_depth), max(INT32_MAX / job->width, 1));
    job->grid.columns =
        (int32_t)min(job->width - skipped, part.grid_height * part.cluster * slice_width);

    view *const views[] = {&job->x,  &job->weight, &job->addend, &job->sum,  &job->y,
                           &job->dy, &job->dx,     &job->gate,   &job->dgate};
    for (size_t i = 0; i < sizeof views / sizeof views[0]; i++)
        if (views[i]->data) views[i]->data += column * rms_dtype_size(views[i]->dtype);
    if (job->sums) job->sums += group * job->rows * job->grid.slices + slice;
    if (job->statistics) job->statistics += group * job->rows;
    if (job->dweight) job->dweight += column;
    if (job->partials) job->partials += column;
    if (job->terms) job->terms += column;
    return part;
}
