#include "plan.h"

#include <fenv.h>

/* Tuned on an H100 and an H200. */
enum {
    /* Threads in a block, wherever the width leaves a choice. */
    SMALL_BLOCK = 128,
    /* Threads on one slice of a row. With more, too few blocks share a multiprocessor to overlap.
     */
    LARGE_SLICE = 256,
    MAX_TEAM_ROWS_WITHOUT_DWEIGHT = 8,
    /* The loads that a multiprocessor needs in flight to keep memory busy. */
    BYTES_IN_FLIGHT = 32 << 10,
    /* Up to this many elements for each multiprocessor, backward gives each row its own team. */
    FEW_ELEMENTS = 8192,
    /* The most threads on one multiprocessor. */
    RESIDENT_THREADS = 2048
};

/* Whether operands start at multiples of VECTOR_BYTES. */
typedef struct alignment {
    bool rows;    /* each group in each row of every operand but dweight */
    bool dweight; /* likewise */
} alignment;

/* How a step deals rows to threads. */
typedef struct team_layout {
    const kernel *kernel;
    int32_t threads, teams; /* of one team, and of one block */
    grid_shape grid;
} team_layout;

typedef struct planner {
    const limits *device;
    const rms_call *call;
    alignment aligned;
    norm_job job; /* each step takes a copy of it as it then is */
    plan *result;
} planner;

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int32_t log2_up(int64_t n) { return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0; }

static int64_t group_width(const rms_call *call) { return call->width / call->groups; }
static int32_t thread_elements(const kernel *tiled) {
    return tiled->tiling.lanes * tiled->tiling.links;
}

static bool has_ability(const kernel *tiled, int32_t ability) {
    return tiled->tiling.abilities & ability;
}

/* Every operand but dweight, for an initializer. Those that the call lacks are NULL. */
#define ROW_OPERANDS(call)                                                                         \
    (call)->x, (call)->weight, (call)->residual, (call)->sum, (call)->y, (call)->dy, (call)->dsum, \
        (call)->dx, (call)->gate, (call)->dgate

/* Unless `placed`, the operand's buffer is not final yet, and is taken to be aligned. */
static bool is_aligned(const rms_call *call, const rms_operand *operand, bool placed) {
    if (!operand) return true;
    int64_t elements = group_width(call);
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        if (call->outer[axis] > 1) elements |= operand->strides[axis];
    const int64_t address = placed ? (intptr_t)rms_address(operand->buffer) : 0;
    return ((address | elements * rms_dtype_size(operand->dtype)) & (VECTOR_BYTES - 1)) == 0;
}

static bool rows_are_aligned(const rms_call *call, bool placed) {
    const rms_operand *const operands[] = {ROW_OPERANDS(call)};
    for (size_t i = 0; i < sizeof operands / sizeof operands[0]; i++)
        if (!is_aligned(call, operands[i], placed)) return false;
    return true;
}

static bool suits(const planner *p, const kernel *tiled) {
    const rms_call *call = p->call;
    const tiling *kind = &tiled->tiling;
    const int64_t width = p->job.width;
    if (has_ability(tiled, GATED) != (call->gate != NULL)) return false;
    if (!has_ability(tiled, OUTER_AXES) && call->outer[2] != call->rows) return false;
    if (kind->run > 1 && !p->aligned.rows) return false;
    if (kind->links < CHAIN_LINKS && width > (int64_t)kind->links * SEGMENT_LANES) return false;
    const rms_operand *const operands[] = {ROW_OPERANDS(call)};
    for (size_t i = 0; i < sizeof operands / sizeof operands[0]; i++) {
        const rms_dtype needed = operands[i] == call->weight ? kind->weight_dtype : kind->dtype;
        if (operands[i] && needed != ANY_DTYPE && operands[i]->dtype != needed) return false;
    }
    return true;
}

/* Each list ends with kernels for slices that suit any call. */
static const kernel *first_for_slices(const planner *p, const kernel *list) {
    while (!has_ability(list, SLICES) || !suits(p, list)) list++;
    return list;
}

static view view_of(const rms_call *call, const rms_operand *operand) {
    if (!operand) return (view){0};
    view result = {.data = operand->buffer.handle ? rms_address(operand->buffer) : NULL,
                   .dtype = operand->dtype};
    int64_t inner_span = 0;
    for (int axis = RMS_OUTER_RANK - 1; axis >= 0; axis--) {
        const int64_t stride = operand->strides[axis] * rms_dtype_size(operand->dtype);
        result.stride_deltas[axis] = stride - inner_span;
        inner_span = stride * call->outer[axis];
    }
    return result;
}

/* Granlund and Montgomery's multiplier, which is exact for numbers under 2^31. */
static divisor divisor_of(int64_t length) {
    const int32_t shift = 31 + log2_up(length);
    return (divisor){(uint32_t)divide_up(INT64_C(1) << shift, length), (uint32_t)shift};
}

/* Rounded to nearest, whatever the calling thread's mode is. */
static double inverse(int64_t width) {
    const int mode = fegetround();
    if (mode != FE_TONEAREST) (void)fesetround(FE_TONEAREST);
    volatile double count = (double)width, quotient = 1 / count;
    if (mode != FE_TONEAREST) (void)fesetround(mode);
    return quotient;
}

static norm_job job_of(const rms_call *call) {
    norm_job job = {.rows = (uint32_t)call->rows,
                    .inner_axis = divisor_of(call->outer[2]),
                    .middle_axis = divisor_of(call->outer[1]),
                    .width = group_width(call),
                    .full_width = call->width,
                    .eps = call->eps,
                    .inverse_width = inverse(group_width(call)),
                    .early_rounding = call->early_rounding,
                    .gate_rounding = call->gate_rounding,
                    .gate_order = call->gate_order,
                    .gate_activation = call->gate_activation,
                    .x = view_of(call, call->x),
                    .weight = view_of(call, call->weight),
                    .y = view_of(call, call->y),
                    .residual = view_of(call, call->residual),
                    .sum = view_of(call, call->sum),
                    .gate = view_of(call, call->gate),
                    .dy = view_of(call, call->dy),
                    .dx = view_of(call, call->dx),
                    .dsum = view_of(call, call->dsum),
                    .dgate = view_of(call, call->dgate),
                    .accumulate = call->accumulate,
                    .dweight = view_of(call, call->dweight)};
    const double offset = call->weight_offset == 0 ? -0.0 : call->weight_offset;
    rms_store(&job.weight_offset, RMS_F32, 0, call->weight ? offset : 1);
    return job;
}

static void *reserve_scratch(const planner *p, int64_t bytes) {
    rms_buffer buffer = p->call->scratch;
    buffer.offset += p->result->scratch_bytes;
    p->result->scratch_bytes += divide_up(bytes, RMS_SCRATCH_ALIGNMENT) * RMS_SCRATCH_ALIGNMENT;
    return buffer.handle ? rms_address(buffer) : NULL;
}

static int64_t row_tiles_of(const planner *p, team_layout layout) {
    return divide_up(p->call->rows, (int64_t)layout.teams * layout.grid.team_rows);
}

/* The mbarriers and the tables of team.cuh. */
static int32_t table_bytes(team_layout layout) {
    const int32_t entries = 2 * layout.teams * (layout.threads / WARP + layout.grid.cluster);
    return layout.threads > WARP ? (1 + entries) * TABLE_ENTRY_BYTES : 0;
}

/* What one thread keeps in shared memory for one of backward's rows. With runs of 1 nothing is
 * staged, but pairs_across_block needs that room for the thread's part of dweight. */
static int32_t staged_bytes(const planner *p, const kernel *tiled) {
    if (p->call->direction == RMS_FORWARD) return 0;
    if (tiled->tiling.run == 1) return thread_elements(tiled) * (int32_t)sizeof(float);
    const view *const inputs[] = {&p->job.x, &p->job.dy, &p->job.gate, &p->job.dsum};
    int64_t bytes = 0;
    for (size_t i = 0; i < sizeof inputs / sizeof inputs[0]; i++)
        if (inputs[i]->dtype) bytes += rms_dtype_size(inputs[i]->dtype);
    return (int32_t)bytes * thread_elements(tiled);
}

/* Whether a block can run, with that many rows of each team in shared memory. */
static bool has_room(const planner *p, team_layout layout, int64_t staged_rows) {
    const int64_t threads = (int64_t)layout.threads * layout.teams;
    const int64_t bytes =
        table_bytes(layout) + staged_rows * threads * staged_bytes(p, layout.kernel);
    return threads <= layout.kernel->max_threads && bytes <= p->device->block_shared_bytes;
}

/* Blocks of one team, as many of them side by side as a row needs. */
static team_layout in_slices(const planner *p, const kernel *tiled, int64_t threads,
                             int64_t team_rows) {
    const int64_t slices = divide_up(p->job.width, threads * thread_elements(tiled));
    return (team_layout){
        .kernel = tiled,
        .threads = (int32_t)threads,
        .teams = 1,
        .grid = {.cluster = 1, .team_rows = (uint32_t)team_rows, .slices = slices}};
}

/* Teams share a block where they are small, or where that lets it add their partial rows, for as
 * long as nearly every multiprocessor still gets a block. */
static team_layout with_more_teams(const planner *p, team_layout layout) {
    const bool adds_partials = p->call->dweight && layout.grid.team_rows > 1;
    const int64_t barriers =
        p->call->direction == RMS_FORWARD ? MAX_FORWARD_BARRIERS : MAX_BACKWARD_BARRIERS;
    int64_t most = (adds_partials ? MAX_THREADS : SMALL_BLOCK) / layout.threads;
    if (layout.threads > WARP) most = min(most, barriers);
    for (team_layout larger = layout;; layout = larger) {
        larger.teams *= 2;
        if (larger.teams > most || !has_room(p, larger, 2) || row_tiles_of(p, layout) == 1 ||
            row_tiles_of(p, larger) * p->call->groups < p->device->multiprocessors * 7 / 8)
            return layout;
    }
}

/* A team is whole warps, or else a power of two of threads, so that teams fill a warp. */
static bool fit_in_block(const planner *p, const kernel *tiled, int64_t team_rows,
                         team_layout *layout) {
    const int64_t segments = divide_up(p->job.width, SEGMENT);
    const int64_t segment_threads = SEGMENT_LANES / tiled->tiling.lanes;
    if (segments * segment_threads > MAX_THREADS) return false;
    const int64_t threads = segments * segment_threads > WARP
                                ? divide_up(segments * segment_threads, WARP) * WARP
                                : segment_threads << log2_up(segments);
    *layout = in_slices(p, tiled, threads, team_rows);
    layout->teams = (int32_t)max(WARP / threads, 1);
    if (!has_room(p, *layout, has_ability(tiled, SLICES) ? 1 : 2)) return false;
    *layout = with_more_teams(p, *layout);
    return true;
}

/* The order of a sum needs slices whose width is a power of two. Small ones leave the last block
 * less idle, so they grow only until the cluster is small enough. */
static bool fit_in_cluster(const planner *p, const kernel *tiled, int64_t team_rows,
                           team_layout *layout) {
    bool found = false;
    for (int64_t threads = SMALL_BLOCK;; threads *= 2) {
        team_layout spread = in_slices(p, tiled, threads, team_rows);
        spread.grid.cluster = (int32_t)min(spread.grid.slices, MAX_CLUSTER);
        if (!has_room(p, spread, 1)) return found;
        /* Each of a block's segments sends the block's sums to one block of the cluster. */
        const int64_t senders = threads * thread_elements(tiled) / SEGMENT;
        if (spread.grid.slices > min(p->device->cluster, senders)) continue;
        *layout = spread;
        found = true;
        if (spread.grid.cluster <= PORTABLE_CLUSTER || threads >= LARGE_SLICE) return true;
    }
}

/* Adds a step with the job as it now is, and as many tiles of rows as its rows need. */
static step *add_step(const planner *p, team_layout layout) {
    step *added = &p->result->steps[p->result->count++];
    *added = (step){.kernel = layout.kernel,
                    .job.norm = p->job,
                    .grid_width = row_tiles_of(p, layout) * layout.grid.cluster,
                    .grid_height = layout.grid.cluster > 1 ? 1 : layout.grid.slices,
                    .grid_depth = p->call->groups,
                    .threads = layout.threads,
                    .teams = layout.teams,
                    .cluster = layout.grid.cluster,
                    .shared_bytes = table_bytes(layout)};
    added->job.norm.grid = layout.grid;
    added->job.norm.table_bytes = added->shared_bytes;
    return added;
}

/* The two steps that find the statistics of rows that are too wide for the chip. */
static void add_statistics(planner *p) {
    team_layout layout = in_slices(p, first_for_slices(p, rms_cuda_sum_slices), HELPER_THREADS, 1);
    const int64_t count = p->call->rows * p->call->groups;
    p->job.sums = reserve_scratch(p, count * layout.grid.slices * (int64_t)sizeof(slice_sums));
    p->job.statistics = reserve_scratch(p, count * (int64_t)sizeof(row_statistic));
    add_step(p, layout);
    layout.kernel = first_for_slices(p, rms_cuda_finish_rows);
    add_step(p, layout)->grid_height = 1;
}

/* Whether a block of backward is as large as it can be, and yet has too few loads in flight. */
static bool starves_memory(const planner *p, team_layout layout) {
    const tiling *kind = &layout.kernel->tiling;
    if (!p->call->dweight || kind->abilities != PLAIN) return false;
    const int64_t element_bytes = staged_bytes(p, layout.kernel) / thread_elements(layout.kernel);
    return 2 * layout.threads * layout.teams > MAX_THREADS &&
           layout.teams * p->job.width * element_bytes < BYTES_IN_FLIGHT;
}

/* Takes a later kernel of the list, if that fits more rows into a block. */
static team_layout with_most_teams(const planner *p, team_layout best) {
    team_layout other;
    for (const kernel *tiled = best.kernel + 1; tiled->name; tiled++) {
        if (suits(p, tiled) && fit_in_block(p, tiled, best.grid.team_rows, &other) &&
            other.teams > best.teams)
            return other;
    }
    return best;
}

/* Chooses a kernel from the list, and its teams. If no kernel can hold a row on the chip, this adds
 * the steps that must come first. */
static team_layout lay_out_rows(planner *p, const kernel *list, int64_t team_rows) {
    team_layout layout;
    for (const kernel *tiled = list; tiled->name; tiled++) {
        if (!suits(p, tiled)) continue;
        if (fit_in_block(p, tiled, team_rows, &layout))
            return starves_memory(p, layout) ? with_most_teams(p, layout) : layout;
        if (!has_ability(tiled, SLICES)) continue;
        if (fit_in_cluster(p, tiled, team_rows, &layout)) return layout;
        if (tiled->tiling.dtype == ANY_DTYPE) break; /* the rest are slower, and hold no more */
    }
    add_statistics(p);
    const kernel *tiled = first_for_slices(p, list);
    layout = in_slices(p, tiled, LARGE_SLICE, team_rows);
    return has_room(p, layout, 1) ? layout : in_slices(p, tiled, SMALL_BLOCK, team_rows);
}

static void plan_forward(planner *p) {
    const team_layout layout = lay_out_rows(p, rms_cuda_forward_rows, 1);
    if (layout.grid.cluster > 1 && layout.threads >= LARGE_SLICE) {
        const int64_t row_bytes = p->job.width * rms_dtype_size(p->job.x.dtype);
        p->job.prefetch_distance =
            (uint32_t)divide_up((int64_t)p->device->multiprocessors * BYTES_IN_FLIGHT, row_bytes);
    }
    add_step(p, layout);
}

static void add_backward_rows(const planner *p, team_layout layout) {
    step *rows = add_step(p, layout);
    norm_job *job = &rows->job.norm;
    const bool is_staged = layout.kernel->tiling.run > 1;
    job->staged_bytes = staged_bytes(p, layout.kernel);
    job->buffers = is_staged && has_room(p, layout, 2) ? 2 : 1;
    rows->shared_bytes += job->buffers * layout.threads * layout.teams * job->staged_bytes;
}

/* Threads share a column until each has one round of loads, or until they fill the GPU. */
static void add_partials(planner *p, int64_t count, int64_t at_once) {
    enum { MIN_COLUMNS = 8 }; /* one 32-byte sector */
    const int64_t width = p->call->width;
    const int64_t resident = (int64_t)p->device->multiprocessors * RESIDENT_THREADS;
    int32_t threads_per_column = 1;
    while (threads_per_column < HELPER_THREADS / MIN_COLUMNS &&
           threads_per_column * at_once < count && threads_per_column * width < resident)
        threads_per_column *= 2;
    p->job.partial_count = (int32_t)count;
    p->job.thread_partials = 1 << log2_up(divide_up(count, threads_per_column));
    p->result->steps[p->result->count++] =
        (step){.kernel = rms_cuda_add_partials,
               .job.norm = p->job,
               .grid_width = divide_up(width, HELPER_THREADS / threads_per_column),
               .grid_height = 1,
               .grid_depth = 1,
               .threads = HELPER_THREADS / threads_per_column,
               .teams = threads_per_column,
               .cluster = 1,
               .shared_bytes = HELPER_THREADS * sizeof(float)};
}

/* The rows in one row block of dweight, as docs/numerics.md defines them. */
static int64_t row_block_rows(const rms_call *call) {
    int64_t cap = 8192;
    while (cap > 256 && group_width(call) > (1 << 21) / cap) cap /= 2;
    return max(ROW_BLOCK_MIN_ROWS, divide_up(call->rows, cap));
}

/* With so few rows, walking down row blocks would leave most of the GPU idle. Each row then
 * gets its own team, which leaves dweight's terms in scratch that is small enough to stay in cache.
 */
static bool has_few_rows(const planner *p) {
    const int64_t rows = p->call->rows, multiprocessors = p->device->multiprocessors;
    /* Rows that are wider than that take the wide kernels, whose walk is slower. */
    const int64_t few_elements = p->job.width > FEW_ELEMENTS ? 2 * FEW_ELEMENTS : FEW_ELEMENTS;
    return rows > 2 && rows * p->call->groups <= 4 * multiprocessors &&
           row_block_rows(p->call) == ROW_BLOCK_MIN_ROWS &&
           rows * p->call->width <= multiprocessors * few_elements;
}

/* Without dweight, a team may take any number of rows. It takes more than one as soon as the GPU is
 * full, so that one row travels while it works on another. */
static int64_t team_rows_without_dweight(const planner *p) {
    enum { THREAD_ELEMENTS = 16 };
    const int64_t wave = (int64_t)p->device->multiprocessors * MAX_THREADS * THREAD_ELEMENTS;
    const int64_t waves = divide_up(p->call->rows * p->call->width, wave);
    return min(min(waves, p->call->rows), MAX_TEAM_ROWS_WITHOUT_DWEIGHT);
}

static void plan_backward(planner *p) {
    const rms_call *call = p->call;
    if (!call->dweight) {
        add_backward_rows(p, lay_out_rows(p, rms_cuda_backward_rows, team_rows_without_dweight(p)));
        return;
    }
    const int64_t row_bytes = call->width * (int64_t)sizeof(float);
    const bool leaves_terms = has_few_rows(p);
    const team_layout layout =
        lay_out_rows(p, rms_cuda_backward_rows, leaves_terms ? 1 : row_block_rows(call));
    const int64_t row_tiles = row_tiles_of(p, layout);
    if (leaves_terms) {
        p->job.terms = reserve_scratch(p, 2 * call->rows * row_bytes);
        add_backward_rows(p, layout);
        add_partials(p, divide_up(call->rows, ROW_BLOCK_MIN_ROWS), 1);
    } else if (row_tiles > 1 || !p->aligned.dweight) {
        p->job.partials = reserve_scratch(p, row_tiles * row_bytes);
        add_backward_rows(p, layout);
        add_partials(p, row_tiles, PARTIALS_AT_ONCE);
    } else {
        add_backward_rows(p, layout);
    }
}

static void plan_for(const limits *device, const rms_call *call, alignment aligned, plan *result) {
    planner p = {device, call, aligned, job_of(call), result};
    result->count = 0;
    result->scratch_bytes = 0;
    if (call->direction == RMS_BACKWARD) {
        plan_backward(&p);
    } else {
        plan_forward(&p);
    }
}

void rms_cuda_plan_call(const limits *device, const rms_call *call, plan *result) {
    const alignment aligned = {rows_are_aligned(call, true), is_aligned(call, call->dweight, true)};
    plan_for(device, call, aligned, result);
}

/* Buffers are not placed yet, so the answer must hold whether or not they will be aligned. */
int64_t rms_cuda_scratch_size(const limits *device, const rms_call *call) {
    plan best, worst;
    plan_for(device, call, (alignment){rows_are_aligned(call, false), false}, &best);
    plan_for(device, call, (alignment){false, false}, &worst);
    return max(best.scratch_bytes, worst.scratch_bytes);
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
    return (step){.kernel = rms_cuda_copy_elements,
                  .job.copy = job,
                  .grid_width = divide_up(job.count, (int64_t)HELPER_THREADS * COPIES_PER_THREAD),
                  .grid_height = 1,
                  .grid_depth = 1,
                  .threads = HELPER_THREADS,
                  .teams = 1,
                  .cluster = 1};
}

step rms_cuda_launch_of(const step *whole, int64_t slice, int64_t group, const limits *device) {
    step part = *whole;
    norm_job *job = &part.job.norm;
    const int64_t slice_width = (int64_t)whole->threads * thread_elements(whole->kernel);
    const int64_t skipped = slice * slice_width;
    const int64_t column = group * job->width + skipped;
    part.grid_height = min(whole->grid_height - slice, device->grid_height);
    /* The kernels count a launch's columns in 32 bits. */
    part.grid_depth =
        min(min(whole->grid_depth - group, device->grid_depth), max(INT32_MAX / job->width, 1));
    job->grid.columns =
        (int32_t)min(job->width - skipped, part.grid_height * part.cluster * slice_width);

    view *const views[] = {&job->x,  &job->weight, &job->y,      &job->residual,
                           &job->dx, &job->dsum,   &job->sum,    &job->gate,
                           &job->dy, &job->dgate,  &job->dweight};
    for (size_t i = 0; i < sizeof views / sizeof views[0]; i++)
        if (views[i]->data) views[i]->data += column * rms_dtype_size(views[i]->dtype);
    if (job->sums) job->sums += group * job->rows * job->grid.slices + slice;
    if (job->statistics) job->statistics += group * job->rows;
    if (job->partials) job->partials += column;
    if (job->terms) job->terms += column;
    return part;
}
