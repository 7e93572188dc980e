/* The forward kernel, which computes y = x * rstd * scale, or else takes x * rstd through the whole
 * epilogue. kernels/sizes.h defines the words.
 *
 * The threads of a row load it into registers, sum its squares, and store the result. Many blocks
 * share a multiprocessor, so that some load while others compute.
 *
 * A row first tries the fast path, which estimates its rstd. The rare row for which that could
 * change a bit starts over on the exact path: see reduce/row_stats.cuh. Read forward_rows first. */
#include "kernels/operands/epilogue.cuh"
#include "kernels/operands/prologue.cuh"
#include "kernels/operands/weight.cuh"
#include "kernels/reduce/row_reducer.cuh"
#include "kernels/reduce/row_stats.cuh"

namespace {

/* A thread's work on its elements of one row. Constructing it starts all of the loads. */
template <class Tiling> class ForwardElements {
  public:
    DEVICE ForwardElements(const norm_params &norm, uint32_t row, Columns own_columns)
        : params(norm), columns(own_columns), position(params, row, columns.first),
          prologue(params, position, columns),
          weight(load_broadcast<Tiling>(params, params.weight, row, columns)) {
        if (Tiling::has_epilogue) bias = load_broadcast<Tiling>(params, params.bias, row, columns);
        prologue.finish(params);
    }

    template <class Term> DEVICE void accumulate_into(Chains<Tiling::chains, Term> &chains) const {
        Values<Tiling> x;
        prologue.get_norm_input(params, x);
        chains.add(x, x);
    }

    /* Stores y, and the sum if there is a residual. */
    DEVICE void store_outputs(row_stats stats) {
        prologue.forget_widened();
        if (params.residual.data) prologue.store_sum(position.in<Tiling>(params.sum), columns);
        /* This branches on the dtype of the early rounding once, around all the steps. The compiler
         * can then finish some elements before it starts others, which saves registers. */
        with_format(params.early_rounding, [&](auto early_format) {
            Values<Tiling> y;
            prologue.get_norm_input(params, y);
            normalize(y, stats);
            if constexpr (Tiling::has_epilogue) {
                apply_epilogue(params, early_format, *this, y);
            } else {
                apply_scale_and_gate(early_format, y);
            }
            store_values<Tiling>(position.in<Tiling>(params.y), columns, y);
        });
    }

    DEVICE void get_scale(Values<Tiling> &scale) const {
        weight.widen(scale);
#pragma unroll
        for (float &value : scale) value += params.weight_offset;
    }

    DEVICE void get_bias(Values<Tiling> &values) const { bias.widen(values); }

  private:
    const norm_params &params;
    Columns columns;
    Position position;
    Prologue<Tiling> prologue;
    Fragment<typename Tiling::Weight> weight, bias;

    /* Turns x_hat into y, in a kernel that lacks the rest of the epilogue. */
    template <class EarlyFormat>
    DEVICE void apply_scale_and_gate(EarlyFormat early_format, Values<Tiling> &values) const {
        Values<Tiling> scale;
        round_to(early_format, values);
        get_scale(scale);
        multiply(values, scale);
        if (has_gate<Tiling>(params, RMS_GATE_AFTER)) {
            /* Where there is a gate rounding, it is to the dtype of the early rounding. */
            if (params.gate_rounding) round_to(early_format, values);
            multiply(values, prologue.gate.value);
        }
    }
};

template <class Tiling> using ForwardReducer = RowReducer<Tiling, MAX_FORWARD_BARRIERS>;

/* The blocks of a large cluster all wait for each other, which leaves memory idle in between. So
 * they prefetch a row that a later cluster will take. */
template <class Tiling>
DEVICE void prefetch_later_row(const norm_params &params, uint32_t row, Columns columns) {
    const uint32_t later = row + params.prefetch_distance;
    if (Tiling::has_slices && later != row && later < params.rows)
        prefetch_segment<Tiling>(Position(params, later, columns.first).in<Tiling>(params.x),
                                 columns);
}

/* If the row needs exact stats, this stores nothing and returns false. */
template <class Tiling>
DEVICE bool try_fast_path(const norm_params &params, ForwardReducer<Tiling> &reducer, uint32_t row,
                          Columns columns) {
    ForwardElements<Tiling> elements(params, row, columns);
    reducer.wait_until_ready();
    const auto row_sum = [&](auto term) {
        Chains<Tiling::chains, decltype(term)> chains;
        elements.accumulate_into(chains);
        prefetch_later_row<Tiling>(params, row, columns);
        return reducer.sum(chains.totals);
    };
    row_stats stats;
    if (!try_fast_stats<Tiling, RMS_FORWARD>(params, row, row_sum, stats)) return false;
    reducer.finish_sums();
    elements.store_outputs(
        {stats.rstd, 0, false}); /* the constant removes the code for rescued rows */
    return true;
}

/* Handles any row, rescued or not. It holds only one link at a time, and so reads the row again for
 * each sum and for the output. That way f64 needs no more registers than the fast path does. */
template <class Tiling>
DEVICE void take_exact_path(const norm_params &params, ForwardReducer<Tiling> &reducer,
                            uint32_t row, Columns columns) {
    using Link = ForwardElements<typename Tiling::OneLink>;
    const auto row_sum = [&](auto term) {
        Chains<Tiling::chains, decltype(term)> chains;
#pragma unroll 1
        for (int link = 0; link < Tiling::links; link++)
            Link(params, row, columns.from_link(link)).accumulate_into(chains);
        return reducer.sum(chains.totals);
    };
    const row_stats stats = exact_stats<Tiling, RMS_FORWARD>(params, row, row_sum);
    reducer.finish_sums();
#pragma unroll 1
    for (int link = 0; link < Tiling::links; link++)
        Link(params, row, columns.from_link(link)).store_outputs(stats);
}

/* With 64 registers to a thread, a multiprocessor holds two of the largest blocks. The kernels that
 * get more here would otherwise spill on some architecture. */
template <class Tiling> constexpr int max_registers() {
    if (Tiling::dtype == ANY_DTYPE)
        return Tiling::gated || Tiling::has_epilogue || Tiling::vector_size == 1 ? 128 : 64;
    const bool has_32_f32_weights = Tiling::elements == 32 && Tiling::weight_dtype == RMS_F32;
    if (has_32_f32_weights) return Tiling::dtype == RMS_F32 ? 128 : 80;
    return Tiling::narrow && Tiling::gated ? 80 : 64;
}

template <class Tiling>
__global__ void __maxnreg__(max_registers<Tiling>())
    forward_rows(const __grid_constant__ kernel_params argument) {
    const norm_params &params = argument.norm;
    ForwardReducer<Tiling> reducer(params.grid);
    const GridIndex<Tiling> index(params.grid);
    const uint32_t row = index.global_y();
    const Columns columns = index.columns(params.grid).only_if(row < params.rows);
    wait_for_earlier_kernels();
    if (RARELY(!try_fast_path<Tiling>(params, reducer, row, columns)))
        take_exact_path<Tiling>(params, reducer, row, columns);
    reducer.wait_before_exit();
}

} // namespace

#define ENTRY(...) TILED_KERNEL(forward_rows, MAX_BLOCK_THREADS, __VA_ARGS__)

/* A call takes the first entry that suits it. A thread holds chains * links elements. In most of
 * these tilings that is about 64 bytes to load, which keeps memory busy. */
const kernel rms_cuda_forward_rows[] = {
    /* name, chains, links, vector size, dtype, weight's dtype, capabilities */
    ENTRY("NarrowBf16", 8, 2, 8, RMS_BF16, RMS_BF16, OUTER_AXES),
    ENTRY("NarrowF16", 8, 2, 8, RMS_F16, RMS_F16, OUTER_AXES),
    ENTRY("NarrowF32", 4, 2, 4, RMS_F32, RMS_F32, OUTER_AXES),
    ENTRY("NarrowMixed", 4, 2, 4, ANY_DTYPE, ANY_DTYPE, OUTER_AXES),
    ENTRY("PlainBf16", 8, 4, 8, RMS_BF16, RMS_BF16, PLAIN),
    ENTRY("PlainBf16WithF32Weight", 8, 4, 8, RMS_BF16, RMS_F32, PLAIN),
    ENTRY("PlainF16", 8, 4, 8, RMS_F16, RMS_F16, PLAIN),
    ENTRY("PlainF32", 4, 4, 4, RMS_F32, RMS_F32, PLAIN),
    ENTRY("F32", 4, 4, 4, RMS_F32, RMS_F32, GENERAL),
    ENTRY("WideBf16", 8, 4, 8, RMS_BF16, RMS_BF16, GENERAL),
    ENTRY("WideF16", 8, 4, 8, RMS_F16, RMS_F16, GENERAL),
    ENTRY("WideF32", 8, 4, 4, RMS_F32, RMS_F32, GENERAL),
    ENTRY("Mixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, GENERAL),
    ENTRY("Unaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, GENERAL),
    ENTRY("GatedNarrowBf16", 8, 2, 8, RMS_BF16, RMS_BF16, GATED | OUTER_AXES),
    ENTRY("GatedPlainBf16", 4, 4, 4, RMS_BF16, RMS_BF16, GATED),
    ENTRY("GatedMixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, GATED | MODULATED | GENERAL),
    ENTRY("GatedUnaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, GATED | MODULATED | GENERAL),
    ENTRY("EpilogueBf16", 4, 4, 4, RMS_BF16, RMS_BF16, EPILOGUE | MODULATED | OUTER_AXES),
    ENTRY("EpilogueMixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, EPILOGUE | MODULATED | GENERAL),
    ENTRY("EpilogueUnaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, EPILOGUE | MODULATED | GENERAL),
    {}};
