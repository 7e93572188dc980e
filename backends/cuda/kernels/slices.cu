/* The stats of rows that do not fit on the chip, in either direction. sum_slices adds up each slice
 * of a row, and finish_rows adds the slices. forward_rows or backward_rows then reads the row a
 * second time. These two kernels take backward's stats if they are given a dy. */
#include "kernels/operands/epilogue.cuh"
#include "kernels/operands/prologue.cuh"
#include "kernels/operands/weight.cuh"
#include "kernels/reduce/row_reducer.cuh"
#include "kernels/reduce/row_stats.cuh"

namespace {

/* A thread's elements of one slice, as the norm sees them. In forward, g is 0. */
template <class Tiling> struct SliceElements {
    Values<Tiling> x, g = {};

    DEVICE SliceElements(const norm_params &params, uint32_t row, Columns columns) {
        const Position position(params, row, columns.first);
        Fragment<Tiling> dy;
        dy.load(position.in<Tiling>(params.dy), columns.only_if(params.dy.data));
        Prologue<Tiling> prologue(params, position, columns);
        prologue.finish(params);
        prologue.get_norm_input(params, x);
        if (!params.dy.data) return;
        Values<Tiling> scale;
        load_scale<Tiling>(params, row, columns, scale);
        dy.widen(g);
        if (has_gate<Tiling>(params, RMS_GATE_AFTER)) multiply(g, prologue.gate.value);
        if constexpr (Tiling::has_epilogue) undo_epilogue(params, row, columns, scale);
        multiply(g, scale);
    }

    DEVICE void undo_epilogue(const norm_params &params, uint32_t row, Columns columns,
                              const Values<Tiling> &scale) {
        if (params.activation) {
            Values<Tiling> x_hat, bias;
            memcpy(x_hat, x, sizeof x_hat);
            normalize(x_hat, load<row_stats>(params.forward_stats + stats_index(params, row)));
            load_broadcast<Tiling>(params, params.bias, row, columns).widen(bias);
            differentiate_activation(params, x_hat, scale, bias, g);
        }
        multiply(g, params.factor);
    }

    /* This thread's subtotal of the whole slice. */
    template <class Term>
    DEVICE typename Term::Sum subtotal(RowReducer<Tiling> &reducer, Term) const {
        Chains<Tiling::chains, Term> chains;
        chains.add(x, g);
        return reducer.add_segments(reducer.reduce_segment(chains.totals));
    }
};

/* A block takes one slice of one row. */
template <class Tiling>
__global__ void __launch_bounds__(HELPER_BLOCK_THREADS, 1)
    sum_slices(const __grid_constant__ kernel_params argument) {
    const norm_params &params = argument.norm;
    RowReducer<Tiling> reducer(params.grid);
    const GridIndex<Tiling> index(params.grid);
    const uint32_t row = index.tile;
    wait_for_earlier_kernels();
    const SliceElements<Tiling> elements(params, row, index.columns(params.grid));
    const Two<float> squares_and_products = elements.subtotal(reducer, SquaresAndProducts{});
    const float both_nonzero = params.dy.data ? elements.subtotal(reducer, BothNonzero{}) : 0;
    if (threadIdx.x >= SUBTOTALS) return;

    slice_sums *sums = params.sums + stats_index(params, row) * params.grid.slices + index.slice;
    store(sums->squares + reducer.subtotal_index(), squares_and_products.first);
    store(sums->products + reducer.subtotal_index(), squares_and_products.second);
    store(sums->both_nonzero + reducer.subtotal_index(), both_nonzero);
}

/* The row_sum of row_stats.cuh, for finish_rows. It takes f32 sums from those of the slices. Only a
 * rescued row asks for f64 sums, and then this one block reads the whole row again. */
template <class Tiling> class SlicedRowSum {
  public:
    DEVICE SlicedRowSum(const norm_params &norm, uint32_t row_index)
        : params(norm), row(row_index), reducer(params.grid) {}

    DEVICE float operator()(Squares<float>) { return add_slices(offsetof(slice_sums, squares)); }
    DEVICE float operator()(BothNonzero) { return add_slices(offsetof(slice_sums, both_nonzero)); }
    DEVICE Two<float> operator()(SquaresAndProducts) {
        return {(*this)(Squares<float>{}), add_slices(offsetof(slice_sums, products))};
    }

    template <class TermInF64> DEVICE double operator()(TermInF64 term) {
        const auto subtotal_of_slice = [&](int64_t slice) {
            const int64_t start = slice * slice_width, rest = params.width - start;
            const auto width = static_cast<int>(rest < slice_width ? rest : slice_width);
            Columns columns = Columns::of<Tiling>(threadIdx.x, 0, width);
            columns.first += start;
            return SliceElements<Tiling>(params, row, columns).subtotal(reducer, term);
        };
        const double subtotal =
            streaming_pairwise_sum<1, stack_depth>(params.grid.slices, subtotal_of_slice);
        return reducer.template fold<double>(subtotal);
    }

  private:
    static constexpr int slice_width = HELPER_BLOCK_THREADS * Tiling::elements;
    static constexpr int stack_depth = 32; /* for more slices than any memory has sums for */
    static constexpr int loads_in_flight = 8;
    const norm_params &params;
    uint32_t row;
    RowReducer<Tiling> reducer;

    /* Adds one member of slice_sums over all of the row's slices. Each set of 16 threads, one for
     * each subtotal, adds a run of consecutive slices whose length is a power of two. The reducer
     * then adds those runs as it would add segments. */
    DEVICE float add_slices(size_t array_offset) {
        int64_t length = 1;
        while (length * (HELPER_BLOCK_THREADS / SUBTOTALS) < params.grid.slices) length *= 2;
        const int64_t first = threadIdx.x / SUBTOTALS * length, rest = params.grid.slices - first;
        const slice_sums *sums =
            params.sums + stats_index(params, row) * params.grid.slices + first;
        const auto subtotal_of_slice = [&](int64_t i) {
            const char *array = reinterpret_cast<const char *>(sums + i) + array_offset;
            return load<float>(array + reducer.subtotal_index() * sizeof(float));
        };
        const float subtotal = streaming_pairwise_sum<loads_in_flight, stack_depth>(
            rest < length ? rest : length, subtotal_of_slice);
        return reducer.template fold<float>(reducer.add_segments(subtotal));
    }
};

/* A block takes one row. */
template <class Tiling>
__global__ void __launch_bounds__(HELPER_BLOCK_THREADS, 1)
    finish_rows(const __grid_constant__ kernel_params argument) {
    const norm_params &params = argument.norm;
    const uint32_t row = blockIdx.x;
    wait_for_earlier_kernels();
    /* Callables are passed by value, and the reducer's state must not be copied. */
    SlicedRowSum<Tiling> sliced(params, row);
    const auto row_sum = [&](auto term) { return sliced(term); };
    const row_stats stats = params.dy.data ? exact_backward_stats(params, row_sum)
                                           : exact_forward_stats(params, row_sum);
    row_stats *stored = stored_stats(params, params.dy.data ? RMS_BACKWARD : RMS_FORWARD);
    if (threadIdx.x == 0) store(stored + stats_index(params, row), stats);
}

} // namespace

/* All of these give a thread 4 chains of 4 links, so their slices have the same width. */
#define ENTRY(function, name, vector_size, capabilities)                                           \
    TILED_KERNEL(function, HELPER_BLOCK_THREADS, name, 4, 4, vector_size, ANY_DTYPE, ANY_DTYPE,    \
                 capabilities)

const kernel rms_cuda_sum_slices[] = {
    ENTRY(sum_slices, "Mixed", 4, GENERAL),
    ENTRY(sum_slices, "Unaligned", 1, GENERAL),
    ENTRY(sum_slices, "GatedUnaligned", 1, GATED | MODULATED | GENERAL),
    ENTRY(sum_slices, "EpilogueUnaligned", 1, EPILOGUE | MODULATED | GENERAL),
    {}};

/* These read the operands only for a rescued row, so one serves all calls without a gate. */
const kernel rms_cuda_finish_rows[] = {
    ENTRY(finish_rows, "EpilogueUnaligned", 1, EPILOGUE | MODULATED | GENERAL),
    ENTRY(finish_rows, "GatedUnaligned", 1, GATED | MODULATED | GENERAL),
    {}};
