/* Backward's inputs on their way from global memory: while a team works on one row, its next row
 * is copied into a second buffer in shared memory. Copying further ahead makes memory slower.
 *
 * The threads of a segment copy that segment and nobody else reads it, so they need to synchronize
 * only their warp. Unaligned rows cannot be copied asynchronously, and are read where they lie. */
#ifndef CUDA_STAGING_CUH
#define CUDA_STAGING_CUH

#include "elements.cuh"

/* In the order in which a buffer holds those that the call has. */
enum class Input { x, dy, gate, dsum };

/* A team's walk down its consecutive rows. */
template <class T> class RowWalk {
  public:
    DEVICE RowWalk(const norm_job &norm, GridIndex<T> index)
        : job(norm), all_columns(index.columns(job.grid)),
          current(index.team() * job.grid.team_rows) {
        const uint32_t rest = current < job.rows ? job.rows - current : 0;
        rows_left = static_cast<int>(rest < job.grid.team_rows ? rest : job.grid.team_rows);

        const int buffer_bytes = job.staged_bytes * T::segment_threads;
        const int segment = static_cast<int>(thread_in_block() / T::segment_threads);
        buffer = shared_memory() + (job.table_bytes + segment * job.buffers * buffer_bytes);
        to_other_buffer = (job.buffers - 1) * buffer_bytes;
    }

    /* Starts to copy the first row. */
    DEVICE void start() const {
        if (is_staged && has_row()) copy_row(current, buffer);
    }

    /* A team without a row goes on for as long as another team of its warp has one, since it must
     * take part in the shuffles. What it reads then means nothing. */
    DEVICE bool has_row() const { return rows_left > 0; }
    DEVICE uint32_t row() const { return current; }
    DEVICE Columns columns() const { return all_columns; }

    /* Waits for the current row, and starts to copy the next. */
    DEVICE void wait_for_row() const {
        if (!is_staged) return;
        wait_for_async_copies();
        sync_warp();
        if (rows_left <= 1) return;
        if (has_two_buffers()) {
            copy_row(current + 1, buffer + to_other_buffer);
        } else { /* the next row can come only as far as the L2 cache */
            const RowColumn next(job, current + 1, all_columns.first);
            for_each_input(
                [&](Input input) { prefetch_segment<T>(next.in<T>(operand(input)), all_columns); });
        }
    }

    DEVICE void advance() {
        current++;
        rows_left--;
        buffer += to_other_buffer;
        to_other_buffer = -to_other_buffer;
        if (is_staged && !has_two_buffers()) {
            sync_warp();
            start();
        }
    }

    /* Reads the current row's elements from `link` on, as many as the tiling `SubTiling` holds. */
    template <class SubTiling>
    DEVICE void read(Input input, int link, Values<SubTiling> &values) const {
        const Columns wanted = all_columns.from_link(link);
        if constexpr (is_staged) {
            const rms_dtype dtype = T::dtype_of(operand(input));
            const int first = link * SEGMENT_LANES + member() * T::run;
            const ElementPointer source = {buffer + offset_of(input) + first * size_of(dtype),
                                           dtype};
            load_values<SubTiling, Memory::shared>(source, wanted, values);
        } else {
            const ElementPointer source =
                RowColumn(job, current, wanted.first).in<T>(operand(input));
            load_values<SubTiling>(source, wanted.only_if(has_row()), values);
        }
    }

  private:
    static constexpr bool is_staged = T::run > 1;
    static constexpr int segment_width = T::segment_threads * T::elements;

    const norm_job &job;
    Columns all_columns;
    uint32_t current;
    int rows_left;
    char *buffer;        /* holds this thread's segment of the current row */
    int to_other_buffer; /* in bytes */

    /* The planner gives one buffer only to kernels for slices. */
    DEVICE bool has_two_buffers() const { return !T::has_slices || to_other_buffer != 0; }

    /* This thread's number among those of its segment. */
    DEVICE static int member() { return static_cast<int>(threadIdx.x % T::segment_threads); }

    DEVICE const view &operand(Input input) const {
        if (input == Input::x) return job.x;
        if (input == Input::dy) return job.dy;
        return input == Input::gate ? job.gate : job.dsum;
    }

    template <class Action> DEVICE void for_each_input(Action action) const {
        action(Input::x);
        action(Input::dy);
        if (T::gated) action(Input::gate);
        if (job.dsum.data) action(Input::dsum);
    }

    /* Where an input starts in a buffer. */
    DEVICE int offset_of(Input input) const {
        const auto bytes_of = [&](Input earlier) {
            return earlier < input ? segment_width * size_of(T::dtype_of(operand(earlier))) : 0;
        };
        return bytes_of(Input::x) + bytes_of(Input::dy) + (T::gated ? bytes_of(Input::gate) : 0);
    }

    DEVICE void copy_row(uint32_t source_row, char *into) const {
        const int skipped = member() * T::run;
        const RowColumn segment(job, source_row, all_columns.first - skipped);
        for_each_input([&](Input input) {
            copy_segment(segment.in<T>(operand(input)), all_columns.extent + skipped,
                         into + offset_of(input));
        });
    }

    /* The segment's threads take turns at 16 bytes. Columns from `extent` on become zeros. */
    DEVICE static void copy_segment(ElementPointer source, int extent, char *target) {
        with_size<T::dtype>(source.dtype, [&](auto format) {
            constexpr int size = decltype(format)::size, turn = T::segment_threads * VECTOR_BYTES;
            const int mine = member() * VECTOR_BYTES;
            const char *first = source.address + mine;
#pragma unroll
            for (int at = 0; at < segment_width * size; at += turn)
                copy_async(target + mine + at, first + at, at / size < extent - mine / size);
        });
    }
};

#endif
