/* Brings backward's inputs from global memory, one row ahead of the arithmetic.
 *
 * A stage is a buffer in shared memory for one row of every input. While the threads work on the
 * row in one stage, the next row is copied asynchronously into the other. More than two stages
 * would lower the bandwidth. Where only one fits, the next row is prefetched into L2 instead.
 *
 * The threads of a segment copy that segment and nobody else reads it, so they need to synchronize
 * only their warp. Unaligned rows cannot be copied asynchronously, and are read where they lie. */
#ifndef CUDA_KERNELS_OPERANDS_ROW_PIPELINE_CUH
#define CUDA_KERNELS_OPERANDS_ROW_PIPELINE_CUH

#include "kernels/tile/fragment.cuh"

/* A stage holds the inputs that the call has, in this order. */
enum class Input { x, dy, gate, dsum };

/* Takes a thread through its consecutive rows:
 *
 *     for (pipeline.start(); any_in_warp(pipeline.has_row()); pipeline.advance()) {
 *         pipeline.wait_for_row();
 *         pipeline.read<Tiling>(Input::x, 0, values);
 *     }
 */
template <class Tiling> class RowPipeline {
  public:
    DEVICE RowPipeline(const norm_params &norm, GridIndex<Tiling> index)
        : params(norm), own_columns(index.columns(params.grid)) {
        if constexpr (Tiling::modulated) {
            const TileInSample tile(params.samples, index.tile);
            take_rows(tile.index * blockDim.y + threadIdx.y, params.samples.rows);
            current_row += tile.sample_start;
        } else {
            take_rows(index.global_y(), params.rows);
        }

        /* Each segment of the block has its stages side by side. */
        const int segment_bytes = params.stage_bytes * Tiling::segment_threads;
        const int segment = static_cast<int>(thread_in_block() / Tiling::segment_threads);
        stage = shared_memory() + (params.tables_bytes + segment * params.stages * segment_bytes);
        to_other_stage = (params.stages - 1) * segment_bytes;
    }

    /* Starts to copy the current row. */
    DEVICE void start() const {
        if (is_staged && has_row()) copy_row(current_row, stage);
    }

    /* A thread without a row goes on for as long as another thread of its warp has one, since it
     * must take part in the shuffles. What it reads then means nothing. */
    DEVICE bool has_row() const { return rows_left > 0; }
    /* A thread without a row gets a number past the call's last row, and not the next sample's. */
    DEVICE uint32_t row() const {
        return Tiling::modulated && !has_row() ? params.rows : current_row;
    }
    DEVICE Columns columns() const { return own_columns; }

    /* Waits for the current row, and starts the next one on its way. */
    DEVICE void wait_for_row() const {
        if (!is_staged) return;
        wait_for_async_copies();
        sync_warp();
        if (rows_left <= 1) return;
        if (has_two_stages()) {
            copy_row(current_row + 1, stage + to_other_stage);
        } else {
            const Position next(params, current_row + 1, own_columns.first);
            for_each_input([&](Input input) {
                prefetch_segment<Tiling>(next.in<Tiling>(operand(input)), own_columns);
            });
        }
    }

    DEVICE void advance() {
        current_row++;
        rows_left--;
        stage += to_other_stage;
        to_other_stage = -to_other_stage;
        if (is_staged && !has_two_stages()) {
            sync_warp(); /* the whole warp must have read the only stage before it is refilled */
            start();
        }
    }

    /* Reads the current row's elements from `link` on, as many as the tiling `Part` holds. */
    template <class Part> DEVICE void read(Input input, int link, Values<Part> &values) const {
        const Columns wanted = own_columns.from_link(link);
        if constexpr (is_staged) {
            const rms_dtype dtype = Tiling::dtype_of(operand(input));
            const int first = link * SEGMENT_CHAINS + thread_in_segment() * Tiling::vector_size;
            const ElementPointer source = {stage + offset_in_stage(input) + first * size_of(dtype),
                                           dtype};
            load_values<Part, Memory::shared>(source, wanted, values);
        } else {
            const ElementPointer source =
                Position(params, current_row, wanted.first).in<Tiling>(operand(input));
            load_values<Part>(source, wanted.only_if(has_row()), values);
        }
    }

  private:
    static constexpr bool is_staged = Tiling::vector_size > 1;
    /* Less than SEGMENT_ELEMENTS in a narrow tiling. */
    static constexpr int segment_width = Tiling::segment_threads * Tiling::elements;

    const norm_params &params;
    Columns own_columns;
    uint32_t current_row;
    int rows_left;
    char *stage;        /* holds this thread's segment of the current row */
    int to_other_stage; /* in bytes; 0 if there is only one */

    /* Cuts a sample's rows into runs, one for each thread along y, and takes the run given. */
    DEVICE void take_rows(uint32_t run, uint32_t sample_rows) {
        const uint32_t most = params.grid.rows_per_thread;
        current_row = run * most;
        const uint32_t rest = current_row < sample_rows ? sample_rows - current_row : 0;
        rows_left = static_cast<int>(rest < most ? rest : most);
    }

    /* The planner gives a single stage only to kernels that take slices. In all others this is a
     * constant, and the code for a single stage is compiled away. */
    DEVICE bool has_two_stages() const { return !Tiling::has_slices || to_other_stage != 0; }

    DEVICE static int thread_in_segment() {
        return static_cast<int>(threadIdx.x % Tiling::segment_threads);
    }

    DEVICE const tensor_ref &operand(Input input) const {
        if (input == Input::x) return params.x;
        if (input == Input::dy) return params.dy;
        return input == Input::gate ? params.gate : params.dsum;
    }

    template <class Action> DEVICE void for_each_input(Action action) const {
        action(Input::x);
        action(Input::dy);
        if (Tiling::gated) action(Input::gate);
        if (params.dsum.data) action(Input::dsum);
    }

    DEVICE int offset_in_stage(Input input) const {
        const auto bytes_if_earlier = [&](Input other) {
            return other < input ? segment_width * size_of(Tiling::dtype_of(operand(other))) : 0;
        };
        return bytes_if_earlier(Input::x) + bytes_if_earlier(Input::dy) +
               (Tiling::gated ? bytes_if_earlier(Input::gate) : 0);
    }

    DEVICE void copy_row(uint32_t source_row, char *target_stage) const {
        const int columns_into_segment = thread_in_segment() * Tiling::vector_size;
        const Position segment(params, source_row, own_columns.first - columns_into_segment);
        for_each_input([&](Input input) {
            copy_segment(segment.in<Tiling>(operand(input)),
                         own_columns.remaining + columns_into_segment,
                         target_stage + offset_in_stage(input));
        });
    }

    /* The segment's threads take turns to copy 16 bytes each. `width` is the number of columns from
     * the segment's start to the row's end, past which they write zeros. */
    DEVICE static void copy_segment(ElementPointer source, int width, char *target) {
        with_size<Tiling::dtype>(source.dtype, [&](auto format) {
            constexpr int size = decltype(format)::size;
            constexpr int round_bytes = Tiling::segment_threads * VECTOR_BYTES;
            const int own_offset = thread_in_segment() * VECTOR_BYTES;
            const char *first = source.address + own_offset;
#pragma unroll
            for (int at = 0; at < segment_width * size; at += round_bytes) {
                const bool is_in_row = at / size < width - own_offset / size;
                copy_async(target + own_offset + at, first + at, is_in_row);
            }
        });
    }
};

#endif
