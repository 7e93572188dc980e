#include "plan/plan.h"

#include "plan/integers.h"
#include "plan/layout.h"
#include "plan/operands.h"
#include "plan/pixels.h"

typedef struct plan_builder {
    const gpu_limits *limits;
    const rms_call *call;
    call_alignment aligned;
    norm_params params; /* each step takes a copy of these as they then are */
    plan *result;
} plan_builder;

/* Returns NULL if the call has no scratch yet, because only its size is being asked for. */
static void *reserve_scratch(const plan_builder *builder, int64_t bytes) {
    rms_buffer buffer = builder->call->scratch;
    buffer.offset += builder->result->scratch_bytes;
    builder->result->scratch_bytes += round_up(bytes, RMS_SCRATCH_ALIGNMENT);
    return buffer.handle ? rms_address(buffer) : NULL;
}

static layout_request request_for(const plan_builder *builder, int64_t rows_per_thread) {
    return (layout_request){.limits = builder->limits,
                            .call = builder->call,
                            .capabilities = rms_cuda_needed_capabilities(builder->call),
                            .rows_are_aligned = builder->aligned.rows,
                            .rows_per_thread = rows_per_thread,
                            .keeps_to_samples = builder->call->direction == RMS_BACKWARD};
}

static step *next_step(const plan_builder *builder) {
    return &builder->result->steps[builder->result->step_count++];
}

/* For a kernel that knows nothing of slices or groups. */
static step *add_flat_step(const plan_builder *builder, const kernel *chosen,
                           int64_t tiles_per_sample, int32_t block_x) {
    step *added = next_step(builder);
    *added = (step){.kernel = chosen,
                    .params.norm = builder->params,
                    .grid_x = sample_count(builder->call) * tiles_per_sample,
                    .grid_y = 1,
                    .grid_z = 1,
                    .block_x = block_x,
                    .block_y = HELPER_BLOCK_THREADS / block_x,
                    .cluster_blocks = 1};
    added->params.norm.samples = rms_cuda_samples_of(builder->call, tiles_per_sample);
    return added;
}

static step *add_step(const plan_builder *builder, const row_layout *layout) {
    const int32_t cluster_blocks = layout->grid.cluster_blocks;
    step *added = next_step(builder);
    *added = (step){.kernel = layout->kernel,
                    .params.norm = builder->params,
                    .grid_x = rms_cuda_tile_count(layout) * cluster_blocks,
                    .grid_y = cluster_blocks > 1 ? 1 : layout->grid.slices,
                    .grid_z = builder->call->groups,
                    .block_x = layout->threads_per_row,
                    .block_y = layout->concurrent_rows,
                    .cluster_blocks = cluster_blocks,
                    .shared_bytes = rms_cuda_tables_bytes(layout)};
    added->params.norm.grid = layout->grid;
    added->params.norm.tables_bytes = added->shared_bytes;
    return added;
}

static void add_stats_steps(plan_builder *builder, const layout_request *request,
                            rms_direction direction) {
    const row_layout summing = rms_cuda_lay_out_stats(request, rms_cuda_sum_slices);
    const row_layout finishing = rms_cuda_lay_out_stats(request, rms_cuda_finish_rows);
    const int64_t rows = builder->call->rows * builder->call->groups;
    builder->params.sums =
        reserve_scratch(builder, rows * summing.grid.slices * (int64_t)sizeof(slice_sums));
    row_stats **stats =
        direction == RMS_FORWARD ? &builder->params.forward_stats : &builder->params.backward_stats;
    *stats = reserve_scratch(builder, rows * (int64_t)sizeof(row_stats));
    step *sum_slices = add_step(builder, &summing), *finish_rows = add_step(builder, &finishing);
    finish_rows->grid_y = 1; /* one block adds all the slices of a row */
    /* The two kernels tell the directions apart by dy. */
    if (direction == RMS_FORWARD)
        sum_slices->params.norm.dy = finish_rows->params.norm.dy = (tensor_ref){0};
}

/* If the rows do not fit on the chip, this also adds the steps that must come first. */
static row_layout lay_out_main_kernel(plan_builder *builder, const layout_request *request,
                                      const kernel *list) {
    row_layout layout;
    if (rms_cuda_lay_out_on_chip(request, list, &layout)) return layout;
    const rms_call *call = builder->call;
    if (call->direction == RMS_BACKWARD && call->activation)
        add_stats_steps(builder, request, RMS_FORWARD);
    add_stats_steps(builder, request, call->direction);
    return rms_cuda_lay_out_in_slices(request, list);
}

/* --- Forward --- */

static void plan_forward(plan_builder *builder) {
    const rms_call *call = builder->call;
    const layout_request request = request_for(builder, 1);
    const row_layout layout = lay_out_main_kernel(builder, &request, rms_cuda_forward_rows);
    /* Large clusters prefetch just far enough ahead to keep the whole GPU's memory busy. */
    if (layout.grid.cluster_blocks > 1 && layout.threads_per_row >= LARGE_SLICE_THREADS) {
        const int64_t bytes_ahead = (int64_t)builder->limits->multiprocessors * BYTES_IN_FLIGHT;
        const int64_t row_bytes = group_width(call) * rms_dtype_size(call->x->dtype);
        builder->params.prefetch_distance = (uint32_t)ceil_div(bytes_ahead, row_bytes);
    }
    add_step(builder, &layout);
}

/* --- Backward --- */

static void add_backward_rows(const plan_builder *builder, const layout_request *request,
                              const row_layout *layout) {
    const pipeline_plan pipeline = rms_cuda_plan_pipeline(request, layout);
    step *added = add_step(builder, layout);
    added->params.norm.samples =
        rms_cuda_samples_of(builder->call, rms_cuda_tiles_per_sample(layout));
    added->params.norm.stages = pipeline.stages;
    added->params.norm.stage_bytes = pipeline.stage_bytes;
    added->shared_bytes = pipeline.shared_bytes;
}

/* Makes room for this many partial rows in each sample, for each reduced output. */
static void reserve_partials(plan_builder *builder, int64_t partial_count) {
    const rms_call *call = builder->call;
    const int64_t bytes = sample_count(call) * partial_count * call->width * (int64_t)sizeof(float);
    builder->params.partial_count = (int32_t)partial_count;
    if (call->dweight) builder->params.partials = reserve_scratch(builder, bytes);
    if (call->dbias) builder->params.bias_partials = reserve_scratch(builder, bytes);
}

/* Adds the step of add_partials. Its threads each load `batch` partial rows
 * at a time. The threads that share a column are doubled until each has only one batch left to
 * load, or until the grid fills the GPU. */
static void add_partials_step(plan_builder *builder, int64_t batch) {
    enum {
        MIN_BLOCK_COLUMNS = 8, /* one 32-byte sector of f32 */
        MULTIPROCESSOR_THREADS = 2048
    };
    const rms_call *call = builder->call;
    const int64_t partial_count = builder->params.partial_count;
    const int64_t columns = sample_count(call) * call->width;
    const int64_t gpu_threads = (int64_t)builder->limits->multiprocessors * MULTIPROCESSOR_THREADS;
    int32_t threads_per_column = 1;
    while (threads_per_column < HELPER_BLOCK_THREADS / MIN_BLOCK_COLUMNS &&
           threads_per_column * batch < partial_count && threads_per_column * columns < gpu_threads)
        threads_per_column *= 2;
    const int32_t block_columns = HELPER_BLOCK_THREADS / threads_per_column;

    builder->params.partials_per_thread = 1
                                          << ceil_log2(ceil_div(partial_count, threads_per_column));
    step *added = add_flat_step(builder, rms_cuda_add_partials,
                                ceil_div(call->width, block_columns), block_columns);
    added->grid_y = call->dweight && call->dbias ? 2 : 1;
    added->shared_bytes = HELPER_BLOCK_THREADS * sizeof(float);
}

/* The rows in one row block of dweight. docs/reference/numerics.md fixes this and its constants:
 * the partial rows hold at most about 2^21 elements, but there may always be 256 of them. */
static int64_t row_block_rows(const rms_call *call) {
    enum { MOST_ROW_BLOCKS = 8192, ALWAYS_ALLOWED = 256, PARTIAL_ELEMENTS = 1 << 21 };
    int64_t cap = MOST_ROW_BLOCKS;
    while (cap > ALWAYS_ALLOWED && group_width(call) > PARTIAL_ELEMENTS / cap) cap /= 2;
    return max(MIN_ROW_BLOCK_ROWS, ceil_div(call->sample_rows, cap));
}

/* Whether walking down row blocks would leave most of the GPU idle, while dweight's terms are few
 * enough to stay in the cache. The thresholds were tuned on an H100 and an H200. */
static bool has_few_rows(const plan_builder *builder) {
    enum {
        ROWS_PER_MULTIPROCESSOR = 4,
        ELEMENTS_PER_MULTIPROCESSOR = 8192,
        WIDEST_PLAIN_ROW = 8192
    };
    const rms_call *call = builder->call;
    const int64_t multiprocessors = builder->limits->multiprocessors;
    /* The terms have no place for dz, or for samples. */
    if (rms_cuda_needed_capabilities(call) & (EPILOGUE | MODULATED)) return false;
    /* One or two rows are left to a single kernel, which spares the launch of add_partials. */
    if (call->rows <= 2 || row_block_rows(call) != MIN_ROW_BLOCK_ROWS) return false;
    if (call->rows * call->groups > multiprocessors * ROWS_PER_MULTIPROCESSOR) return false;
    int64_t most_elements = multiprocessors * ELEMENTS_PER_MULTIPROCESSOR;
    /* The kernels for wider rows are slower to walk down a row block, so their limit is higher. */
    if (group_width(call) > WIDEST_PLAIN_ROW) most_elements *= 2;
    return call->rows * call->width <= most_elements;
}

/* All rows run in parallel. Each leaves its dy and its x_hat in the scratch, which are its terms of
 * dweight, and add_partials sums their products in the specified order. */
static void plan_backward_of_few_rows(plan_builder *builder) {
    const rms_call *call = builder->call;
    const layout_request request = request_for(builder, 1);
    const row_layout layout = lay_out_main_kernel(builder, &request, rms_cuda_backward_rows);
    builder->params.terms =
        reserve_scratch(builder, call->rows * 2 * call->width * (int64_t)sizeof(float));
    add_backward_rows(builder, &request, &layout);
    builder->params.partial_count = (int32_t)ceil_div(call->rows, MIN_ROW_BLOCK_ROWS);
    add_partials_step(builder, 1);
}

/* Each thread walks down one row block, and each tile yields one partial row. A call with a single
 * tile in each sample needs no second kernel, provided that the first can store the sums. */
static void plan_backward_in_row_blocks(plan_builder *builder) {
    const rms_call *call = builder->call;
    const layout_request request = request_for(builder, row_block_rows(call));
    const row_layout layout = lay_out_main_kernel(builder, &request, rms_cuda_backward_rows);
    const int64_t tiles = rms_cuda_tiles_per_sample(&layout);
    if (tiles == 1 && (builder->aligned.reduced || is_modulated(call))) {
        add_backward_rows(builder, &request, &layout);
        return;
    }
    reserve_partials(builder, tiles);
    add_backward_rows(builder, &request, &layout);
    add_partials_step(builder, PARTIALS_IN_FLIGHT);
}

/* Without a reduced output there are no row blocks, so a thread may take any number of rows. A wave
 * is the work that fills the GPU once. A thread takes one row for each wave of the call, so that
 * its next row is being loaded while it works on the current one. */
static void plan_backward_without_sums(plan_builder *builder) {
    enum { USUAL_ELEMENTS_PER_THREAD = 16, MOST_ROWS_PER_THREAD = 8 };
    const rms_call *call = builder->call;
    const int64_t wave_elements =
        (int64_t)builder->limits->multiprocessors * MAX_BLOCK_THREADS * USUAL_ELEMENTS_PER_THREAD;
    const int64_t waves = ceil_div(call->rows * call->width, wave_elements);
    const layout_request request =
        request_for(builder, min(min(waves, call->sample_rows), MOST_ROWS_PER_THREAD));
    const row_layout layout = lay_out_main_kernel(builder, &request, rms_cuda_backward_rows);
    add_backward_rows(builder, &request, &layout);
}

/* --- Both directions --- */

/* A tile is one panel, unless there are partial rows to make. It then has whole row blocks. */
static void plan_channels_first(plan_builder *builder) {
    const rms_call *call = builder->call;
    const int32_t pixels = rms_cuda_panel_pixels(builder->limits, call);
    int64_t tile_rows = pixels;
    if (has_reduced_output(call)) {
        const int64_t block_rows = row_block_rows(call);
        tile_rows = tile_row_blocks(pixels, block_rows) * block_rows;
        builder->params.row_block_rows = (uint32_t)block_rows;
        reserve_partials(builder, ceil_div(call->sample_rows, tile_rows));
    }
    builder->params.tile_rows = (uint32_t)tile_rows;

    const kernel *chosen =
        call->direction == RMS_FORWARD ? rms_cuda_forward_pixels : rms_cuda_backward_pixels;
    if (!builder->aligned.rows) chosen++; /* the second kernel of each list needs no alignment */
    step *added = add_flat_step(builder, chosen, ceil_div(call->sample_rows, tile_rows),
                                pixels / chosen->tiling.vector_size);
    added->shared_bytes = panels_size(call->direction, (int)call->width, pixels);
    if (has_reduced_output(call)) add_partials_step(builder, PARTIALS_IN_FLIGHT);
}

static void plan_with_alignment(const gpu_limits *limits, const rms_call *call,
                                call_alignment aligned, plan *result) {
    plan_builder builder = {.limits = limits,
                            .call = call,
                            .aligned = aligned,
                            .params = rms_cuda_params_of(call),
                            .result = result};
    result->step_count = 0;
    result->scratch_bytes = 0;
    if (rms_cuda_is_channels_first(call)) {
        plan_channels_first(&builder);
    } else if (call->direction == RMS_FORWARD) {
        plan_forward(&builder);
    } else if (!has_reduced_output(call)) {
        plan_backward_without_sums(&builder);
    } else if (has_few_rows(&builder)) {
        plan_backward_of_few_rows(&builder);
    } else {
        plan_backward_in_row_blocks(&builder);
    }
}

void rms_cuda_plan_call(const gpu_limits *limits, const rms_call *call, plan *result) {
    plan_with_alignment(limits, call, rms_cuda_alignment(call), result);
}

/* The buffers' addresses are not known yet. Unaligned reduced outputs never take less scratch, so
 * this assumes those. Unaligned rows may take either more or less, so it plans for both cases. */
int64_t rms_cuda_plan_scratch_bytes(const gpu_limits *limits, const rms_call *call) {
    const call_alignment at_best = {.rows = rms_cuda_strides_are_aligned(call), .reduced = false};
    const call_alignment at_worst = {.rows = false, .reduced = false};
    plan aligned, unaligned;
    plan_with_alignment(limits, call, at_best, &aligned);
    plan_with_alignment(limits, call, at_worst, &unaligned);
    return max(aligned.scratch_bytes, unaligned.scratch_bytes);
}
