#include "plan/layout.h"

#include "kernels/tables.h"
#include "plan/integers.h"
#include "plan/operands.h"

/* --- What a layout costs --- */

int64_t rms_cuda_tiles_per_sample(const row_layout *layout) {
    return ceil_div(layout->sample_rows,
                    (int64_t)layout->concurrent_rows * layout->grid.rows_per_thread);
}

int64_t rms_cuda_tile_count(const row_layout *layout) {
    return layout->samples * rms_cuda_tiles_per_sample(layout);
}

static int64_t block_threads(const row_layout *layout) {
    return (int64_t)layout->threads_per_row * layout->concurrent_rows;
}

/* A row within one warp is added by shuffles alone. */
int32_t rms_cuda_tables_bytes(const row_layout *layout) {
    if (layout->threads_per_row <= WARP_SIZE) return 0;
    return tables_size(layout->concurrent_rows, layout->threads_per_row / WARP_SIZE,
                       layout->grid.cluster_blocks);
}

/* The bytes that backward keeps in shared memory for each element of a row. An unaligned kernel
 * stages nothing, but still needs that room to add up the block's partial rows. */
static int32_t stage_bytes_per_element(const rms_call *call, const kernel *chosen) {
    if (call->direction == RMS_FORWARD) return 0;
    if (chosen->tiling.vector_size == 1) return sizeof(float);
    const rms_operand *const inputs[] = {call->x, call->dy, call->gate, call->dsum};
    int64_t bytes = 0;
    for (size_t i = 0; i < sizeof inputs / sizeof inputs[0]; i++) {
        if (inputs[i]) bytes += rms_dtype_size(inputs[i]->dtype);
    }
    return (int32_t)bytes;
}

static int32_t stage_bytes(const rms_call *call, const kernel *chosen) {
    return stage_bytes_per_element(call, chosen) * elements_per_thread(chosen);
}

static int64_t shared_bytes(const rms_call *call, const row_layout *layout, int64_t stages) {
    return rms_cuda_tables_bytes(layout) +
           stages * block_threads(layout) * stage_bytes(call, layout->kernel);
}

/* Whether the GPU can run such a block, with this many stages. */
static bool block_fits(const layout_request *request, const row_layout *layout, int64_t stages) {
    return block_threads(layout) <= layout->kernel->max_threads &&
           shared_bytes(request->call, layout, stages) <= request->limits->block_shared_bytes;
}

pipeline_plan rms_cuda_plan_pipeline(const layout_request *request, const row_layout *layout) {
    const bool copies_ahead = layout->kernel->tiling.vector_size > 1;
    const int32_t stages = copies_ahead && block_fits(request, layout, 2) ? 2 : 1;
    return (pipeline_plan){.stages = stages,
                           .stage_bytes = stage_bytes(request->call, layout->kernel),
                           .shared_bytes = (int32_t)shared_bytes(request->call, layout, stages)};
}

/* --- Layouts for one kernel --- */

/* Blocks that work on one row at a time, as many of them side by side as the row needs. */
static row_layout one_row_per_block(const layout_request *request, const kernel *chosen,
                                    int64_t threads) {
    const rms_call *call = request->call;
    const int64_t slice_width = threads * elements_per_thread(chosen);
    return (row_layout){.kernel = chosen,
                        .threads_per_row = (int32_t)threads,
                        .concurrent_rows = 1,
                        .samples = request->keeps_to_samples ? sample_count(call) : 1,
                        .sample_rows = request->keeps_to_samples ? call->sample_rows : call->rows,
                        .grid = {.cluster_blocks = 1,
                                 .rows_per_thread = (uint32_t)request->rows_per_thread,
                                 .slices = ceil_div(group_width(call), slice_width)}};
}

/* Short rows share a block, up to SMALL_BLOCK_THREADS. A block that makes partial rows grows as
 * large as it can instead, since it adds them up, and so leaves fewer for add_partials. */
static int64_t most_concurrent_rows(const rms_call *call, const row_layout *layout) {
    const bool makes_partial_rows = has_reduced_output(call) && layout->grid.rows_per_thread > 1;
    const int64_t threads = makes_partial_rows ? MAX_BLOCK_THREADS : SMALL_BLOCK_THREADS;
    const int64_t rows = threads / layout->threads_per_row;
    if (layout->threads_per_row <= WARP_SIZE) return rows;
    return min(rows, call->direction == RMS_FORWARD ? MAX_FORWARD_BARRIERS : MAX_BACKWARD_BARRIERS);
}

/* Doubles the rows in a block, for as long as 7 in 8 multiprocessors still get a block. */
static void add_concurrent_rows(const layout_request *request, row_layout *layout) {
    const rms_call *call = request->call;
    const int64_t most_rows = most_concurrent_rows(call, layout);
    const int64_t fewest_blocks = request->limits->multiprocessors * 7 / 8;
    while (rms_cuda_tiles_per_sample(layout) > 1) {
        row_layout larger = *layout;
        larger.concurrent_rows *= 2;
        if (larger.concurrent_rows > most_rows || !block_fits(request, &larger, 2)) return;
        if (rms_cuda_tile_count(&larger) * call->groups < fewest_blocks) return;
        *layout = larger;
    }
}

/* Lays out blocks that hold whole rows. Returns false if a row is too wide for one block. */
static bool fit_in_block(const layout_request *request, const kernel *chosen, row_layout *layout) {
    const int64_t segments = ceil_div(group_width(request->call), SEGMENT_ELEMENTS);
    const int64_t needed = segments * (SEGMENT_CHAINS / chosen->tiling.chains);
    if (needed > MAX_BLOCK_THREADS) return false;
    /* A row gets whole warps. If it needs less than one, its threads are rounded up to a power of
     * two, so that several rows fill a warp exactly. */
    const int64_t threads =
        needed > WARP_SIZE ? round_up(needed, WARP_SIZE) : INT64_C(1) << ceil_log2(needed);
    *layout = one_row_per_block(request, chosen, threads);
    layout->concurrent_rows = (int32_t)max(WARP_SIZE / threads, 1);
    /* Only the kernels that take slices have the code to work with a single stage. */
    const int64_t fewest_stages = has_capability(chosen, SLICES) ? 1 : 2;
    if (!block_fits(request, layout, fewest_stages)) return false;
    add_concurrent_rows(request, layout);
    return true;
}

/* Lays out a cluster for each row, with a slice for each block. Returns false if none can hold it.
 *
 * The order of a sum needs slices whose width is a power of two. Small ones leave less of the last
 * block idle. So this takes the smallest slices that give a cluster of portable size, but once a
 * slice has LARGE_SLICE_THREADS, it accepts any cluster that the GPU can run. */
static bool fit_in_cluster(const layout_request *request, const kernel *chosen,
                           row_layout *layout) {
    bool found = false;
    for (int64_t threads = SMALL_BLOCK_THREADS;; threads *= 2) {
        row_layout candidate = one_row_per_block(request, chosen, threads);
        candidate.grid.cluster_blocks = (int32_t)min(candidate.grid.slices, MAX_CLUSTER_BLOCKS);
        if (!block_fits(request, &candidate, 1)) return found;
        /* Each of a block's segments sends the block's subtotals to one block of the cluster. */
        const int64_t segments = threads * elements_per_thread(chosen) / SEGMENT_ELEMENTS;
        if (candidate.grid.slices > min(request->limits->cluster_blocks, segments)) continue;
        *layout = candidate;
        found = true;
        const bool is_portable = candidate.grid.cluster_blocks <= PORTABLE_CLUSTER_BLOCKS;
        if (is_portable || threads >= LARGE_SLICE_THREADS) return true;
    }
}

/* --- Choosing the kernel --- */

static bool suits_call(const layout_request *request, const kernel *candidate) {
    const rms_call *call = request->call;
    const tiling *wanted = &candidate->tiling;
    const bool is_narrow = wanted->links < CHAIN_LINKS;
    if (request->capabilities & ~wanted->capabilities) return false;
    if (has_capability(candidate, GATED) && !call->gate) return false;
    if (wanted->vector_size > 1 && !request->rows_are_aligned) return false;
    if (is_narrow && group_width(call) > (int64_t)wanted->links * SEGMENT_CHAINS) return false;
    return rms_cuda_dtypes_suit(call, wanted);
}

/* Whether a block of a plain backward kernel cannot take more rows, and yet has too few loads in
 * flight. That happens at widths such as 5120, which fill little more than half of a block. */
static bool starves_memory(const rms_call *call, const row_layout *layout) {
    if (!call->dweight || layout->kernel->tiling.capabilities != PLAIN) return false;
    const int64_t row_bytes = group_width(call) * stage_bytes_per_element(call, layout->kernel);
    return 2 * block_threads(layout) > MAX_BLOCK_THREADS &&
           layout->concurrent_rows * row_bytes < BYTES_IN_FLIGHT;
}

/* Changes to a later kernel of the list, if there is one that fits more rows into a block. */
static void prefer_more_rows(const layout_request *request, row_layout *layout) {
    for (const kernel *later = layout->kernel + 1; later->name; later++) {
        row_layout other;
        if (!suits_call(request, later) || !fit_in_block(request, later, &other)) continue;
        if (other.concurrent_rows <= layout->concurrent_rows) continue;
        *layout = other;
        return;
    }
}

bool rms_cuda_lay_out_on_chip(const layout_request *request, const kernel *list,
                              row_layout *layout) {
    for (const kernel *candidate = list; candidate->name; candidate++) {
        if (!suits_call(request, candidate)) continue;
        if (fit_in_block(request, candidate, layout)) {
            if (starves_memory(request->call, layout)) prefer_more_rows(request, layout);
            return true;
        }
        if (!has_capability(candidate, SLICES)) continue;
        if (fit_in_cluster(request, candidate, layout)) return true;
        /* The kernels after one that takes any dtype are slower, and hold no more. */
        if (candidate->tiling.dtype == ANY_DTYPE) break;
    }
    return false;
}

/* This search ends, since every list has kernels for slices that suit any call. */
static const kernel *first_for_slices(const layout_request *request, const kernel *list) {
    while (!has_capability(list, SLICES) || !suits_call(request, list)) list++;
    return list;
}

row_layout rms_cuda_lay_out_in_slices(const layout_request *request, const kernel *list) {
    const kernel *chosen = first_for_slices(request, list);
    const row_layout large = one_row_per_block(request, chosen, LARGE_SLICE_THREADS);
    if (block_fits(request, &large, 1)) return large;
    return one_row_per_block(request, chosen, SMALL_BLOCK_THREADS);
}

row_layout rms_cuda_lay_out_stats(const layout_request *request, const kernel *list) {
    layout_request row_by_row = *request;
    row_by_row.rows_per_thread = 1;
    return one_row_per_block(&row_by_row, first_for_slices(request, list), HELPER_BLOCK_THREADS);
}
