/* The backward kernel. kernels/sizes.h defines the words. For each row, with g = dy * scale:
 *
 *     dx       = (g - x_hat * mean(g * x_hat)) * rstd
 *     partial += dy * x_hat
 *
 * dweight is defined as a sum over row blocks. The threads of a row walk down one row block, and
 * make dx and that row block's partial row of dweight in one pass. The scale and the partial row
 * stay in registers all the way. A call with few rows instead gives each row its own threads, which
 * store dy and x_hat in `params.terms` for dweight.cu to add up.
 *
 * With an epilogue, dy first goes back through that. An activation's slope depends on x_hat, so
 * such a row takes forward's stats before backward's. dbias is summed beside dweight, in the same
 * way.
 *
 * A row first tries the fast path, which estimates its stats. The rare row for which that could
 * change a bit starts over on the exact path: see reduce/row_stats.cuh. Read BackwardThread::run
 * first. */
#include <utility>

#include "kernels/operands/epilogue.cuh"
#include "kernels/operands/row_pipeline.cuh"
#include "kernels/operands/weight.cuh"
#include "kernels/reduce/row_reducer.cuh"
#include "kernels/reduce/row_stats.cuh"

namespace {

/* Stores into one row of an f32 matrix in the scratch, which holds partial rows or terms. */
template <class Tiling>
DEVICE void store_scratch(const norm_params &params, void *matrix, uint32_t row, Columns columns,
                          const Values<Tiling> &values) {
    int64_t offset =
        (row * params.full_width + column_in_whole_row(params, columns.first)) * size_of(RMS_F32);
    make_opaque(offset); /* or the compiler splits the first vector's store into four */
    const ElementPointer target = {static_cast<char *>(matrix) + offset, RMS_F32};
    store_values<typename Tiling::template WithDtype<RMS_F32>>(target, columns, values);
}

/* A thread's work on some of its elements of the current row. `Part` is the tiling of those: either
 * the whole `Tiling`, or one link of it. */
template <class Tiling, class Part> class BackwardElements {
  public:
    /* The elements are those from link `link` on, and `part_scale` points to their scale. */
    DEVICE BackwardElements(const norm_params &norm, const RowPipeline<Tiling> &rows, int link,
                            const float *part_scale)
        : params(norm), pipeline(rows), first_link(link), scale(part_scale) {
        if constexpr (Tiling::gated) {
            Values<Part> z;
            read(Input::gate, z);
            gate.compute(params, z);
        }
        if constexpr (Tiling::has_epilogue) read(Input::dy, dz);
        if (keeps_inputs) read_norm_inputs();
    }

    /* In a call with an activation, this must come before any sum but that of the squares. */
    DEVICE void undo_activation(row_stats forward_stats, uint32_t sample_row) {
        static_assert(!keeps_inputs, "g would have to be computed again");
        Values<Part> x_hat, part_scale, bias;
        read(Input::x, x_hat);
        normalize(x_hat, forward_stats);
        memcpy(part_scale, scale, sizeof part_scale);
        const Columns columns = pipeline.columns().from_link(first_link);
        load_broadcast<Part>(params, params.bias, sample_row, columns).widen(bias);
        differentiate_activation(params, x_hat, part_scale, bias, dz);
    }

    template <class Term> DEVICE void accumulate_into(Chains<Tiling::chains, Term> &chains) {
        if (!keeps_inputs) read_norm_inputs();
        chains.add(x, g);
    }

    /* Stores dx and dgate, and adds this row's terms to these elements of the partial rows. */
    DEVICE void store_outputs(row_stats stats, float *partial, float *bias_partial) {
        if (!keeps_inputs) read_norm_inputs();
        Values<Part> x_hat, dx;
        differentiate_norm(stats, x_hat, dx);
#pragma unroll
        for (int i = 0; i < Part::elements; i++) {
            partial[i] = fmaf(dy[i], x_hat[i], partial[i]);
            make_opaque(partial[i]); /* or the compiler may put this off, and hold both factors */
            if (Tiling::has_epilogue) bias_partial[i] += dz[i];
        }

        const Columns columns = pipeline.columns().from_link(first_link);
        const Position position(params, pipeline.row(), columns.first);
        if (!Tiling::has_epilogue && RARELY(params.terms)) {
            store_scratch<Part>(params, params.terms, 2 * pipeline.row(), columns, dy);
            store_scratch<Part>(params, params.terms, 2 * pipeline.row() + 1, columns, x_hat);
        }
        if constexpr (Tiling::gated) {
            Values<Part> dgate;
            differentiate_gate(x_hat, dx, dgate);
            if (params.dgate.data)
                store_values<Part>(position.in<Tiling>(params.dgate), columns, dgate);
        }
        if (params.dx.data) store_values<Part>(position.in<Tiling>(params.dx), columns, dx);
    }

  private:
    /* A thread that works link by link has no registers to keep x and dy, and reads them again. */
    static constexpr bool keeps_inputs = Part::links == Tiling::links;

    const norm_params &params;
    const RowPipeline<Tiling> &pipeline;
    int first_link;
    const float *scale;
    Values<Part> x, dy; /* as the norm sees them, with the gate or the epilogue applied */
    Values<Part> g;     /* dy times the scale */
    Values<Part> dz;    /* only with an epilogue */
    Gate<Part> gate;

    DEVICE void read(Input input, Values<Part> &values) const {
        pipeline.template read<Part>(input, first_link, values);
    }

    DEVICE void read_norm_inputs() {
        read(Input::x, x);
        if constexpr (Tiling::has_epilogue) {
            memcpy(dy, dz, sizeof dy);
            multiply(dy, params.factor);
        } else {
            read(Input::dy, dy);
        }
        if (has_gate<Tiling>(params, RMS_GATE_BEFORE)) multiply(x, gate.value);
        if (has_gate<Tiling>(params, RMS_GATE_AFTER)) multiply(dy, gate.value);
#pragma unroll
        for (int i = 0; i < Part::elements; i++) g[i] = dy[i] * scale[i];
    }

    /* Sets result[i] to values[i] * factor(i). dx ends with a product by rstd, and then with one by
     * the gate if that comes before the norm. Whichever is last adds dsum too, as one fma. */
    template <class Real, class Factor>
    DEVICE void multiply_toward_dx(const Real (&values)[Part::elements], Factor factor,
                                   bool is_last_product, Values<Part> &result) const {
        if (is_last_product && params.dsum.data) {
            Values<Part> dsum;
            read(Input::dsum, dsum);
#pragma unroll
            for (int i = 0; i < Part::elements; i++)
                result[i] = static_cast<float>(fma(values[i], factor(i), Real{dsum[i]}));
        } else {
#pragma unroll
            for (int i = 0; i < Part::elements; i++)
                result[i] = static_cast<float>(values[i] * factor(i));
        }
    }

    /* dx = (g - x_hat * mean_g_xhat) * rstd */
    template <class Real>
    DEVICE void differentiate_norm_in(row_stats stats, Values<Part> &x_hat,
                                      Values<Part> &dx) const {
        const auto rstd = static_cast<Real>(stats.rstd);
        const auto mean_g_xhat = static_cast<Real>(stats.mean_g_xhat);
        Real projected_g[Part::elements];
#pragma unroll
        for (int i = 0; i < Part::elements; i++) {
            const Real normalized = x[i] * rstd;
            projected_g[i] = fma(-normalized, mean_g_xhat, Real{g[i]});
            x_hat[i] = static_cast<float>(normalized);
        }
        const auto factor = [&](int) { return rstd; };
        const bool is_last_product = !has_gate<Tiling>(params, RMS_GATE_BEFORE);
        multiply_toward_dx(projected_g, factor, is_last_product, dx);
    }

    DEVICE void differentiate_norm(row_stats stats, Values<Part> &x_hat, Values<Part> &dx) const {
        if (stats.rescued) return differentiate_norm_in<double>(stats, x_hat, dx);
        differentiate_norm_in<float>(stats, x_hat, dx);
    }

    /* Computes dgate. If the gate comes before the norm, `dx` arrives as the gradient of x times
     * the gate, and leaves as the gradient of x. */
    DEVICE void differentiate_gate(const Values<Part> &x_hat, Values<Part> &dx,
                                   Values<Part> &dgate) const {
        Values<Part> ungated;
        if (params.gate_order == RMS_GATE_BEFORE) {
            read(Input::x, ungated);
#pragma unroll
            for (int i = 0; i < Part::elements; i++)
                dgate[i] = dx[i] * (ungated[i] * gate.slope[i]);
            const auto factor = [&](int i) { return gate.value[i]; };
            multiply_toward_dx(dx, factor, /*is_last_product=*/true, dx);
        } else {
            read(Input::dy, ungated);
#pragma unroll
            for (int i = 0; i < Part::elements; i++)
                dgate[i] = (x_hat[i] * scale[i]) * (ungated[i] * gate.slope[i]);
        }
    }
};

/* A thread's main loop over its rows, with what it keeps from one row to the next. */
template <class Tiling> class BackwardThread {
  public:
    DEVICE explicit BackwardThread(const norm_params &norm)
        : params(norm), reducer(params.grid), index(params.grid), pipeline(params, index) {}

    DEVICE void run() {
        wait_for_earlier_kernels();
        pipeline.start();
        load_scale<Tiling>(params, sample_row(), pipeline.columns(), scale);
        reducer.wait_until_ready();
        for (; any_in_warp(pipeline.has_row()); pipeline.advance()) {
            pipeline.wait_for_row();
            if (RARELY(!try_fast_path())) take_exact_path();
        }
        reducer.finish_sums();
        if (params.dweight.data && !params.terms)
            store_partial_row(partial, params.partials, params.dweight);
        if (Tiling::has_epilogue && params.dbias.data)
            store_partial_row(bias_partial, params.bias_partials, params.dbias);
        reducer.wait_before_exit();
    }

  private:
    using OneLink = typename Tiling::OneLink;

    const norm_params &params;
    RowReducer<Tiling, MAX_BACKWARD_BARRIERS> reducer;
    GridIndex<Tiling> index;
    RowPipeline<Tiling> pipeline;
    Values<Tiling> scale, partial = {}, bias_partial = {};

    /* A row of this block's sample, which even a thread without rows has. */
    DEVICE uint32_t sample_row() const {
        return Tiling::modulated ? TileInSample(params.samples, index.tile).sample_start : 0;
    }

    /* If the row needs exact stats, this stores nothing and returns false. There are registers to
     * work on 16 elements at once. A thread with more, a gate or an epilogue goes link by link. */
    DEVICE bool try_fast_path() {
        if constexpr (Tiling::elements <= 16 && !Tiling::gated && !Tiling::has_epilogue) {
            return try_fast_path_in_parts<Tiling>(std::integer_sequence<int, 0>{});
        } else {
            return try_fast_path_in_parts<OneLink>(
                std::make_integer_sequence<int, Tiling::links>{});
        }
    }

    /* There is one part for each `FirstLink`. They are a pack, and not a loop, so that every index
     * is a constant and the arrays stay in registers. */
    template <class Part, int... FirstLink>
    DEVICE bool try_fast_path_in_parts(std::integer_sequence<int, FirstLink...>) {
        BackwardElements<Tiling, Part> parts[] = {
            {params, pipeline, FirstLink, &scale[FirstLink * Tiling::chains]}...};
        const auto row_sum = [&](auto term) {
            Chains<Tiling::chains, decltype(term)> chains;
            (parts[FirstLink].accumulate_into(chains), ...);
            /* A narrow row is summed by shuffles alone, with no barrier. Without one here, the
             * compiler would keep in registers what it has read from shared memory, and spill. */
            if (Tiling::narrow && Tiling::gated) sync_warp();
            return reducer.sum(chains.totals);
        };
        row_stats stats;
        if constexpr (Tiling::has_epilogue) {
            if (params.activation) {
                if (!try_fast_stats<Tiling, RMS_FORWARD>(params, pipeline.row(), row_sum, stats))
                    return false;
                (parts[FirstLink].undo_activation({stats.rstd, 0, false}, sample_row()), ...);
            }
        }
        if (!try_fast_stats<Tiling, RMS_BACKWARD>(params, pipeline.row(), row_sum, stats))
            return false;
        stats.rescued = false; /* the constant removes the code for rescued rows */
        if (pipeline.has_row())
            (parts[FirstLink].store_outputs(stats, &partial[FirstLink * Tiling::chains],
                                            &bias_partial[FirstLink * Tiling::chains]),
             ...);
        return true;
    }

    /* Handles any row, rescued or not. It takes one link at a time in a loop that is not unrolled,
     * so that f64 needs no more registers than the fast path does. It also frees the scale's
     * registers, by loading the scale again at its end. Such a loop cannot index registers, so it
     * works on the front of each partial row, and rotates that after each link. */
    DEVICE void take_exact_path() {
        using Link = BackwardElements<Tiling, OneLink>;
        row_stats forward_stats = {};
        bool undoes_activation = false;
        const auto for_each_link = [&](auto action) {
#pragma unroll 1
            for (int link = 0; link < Tiling::links; link++) {
                Values<OneLink> link_scale;
                load_scale<OneLink>(params, sample_row(), pipeline.columns().from_link(link),
                                    link_scale);
                Link part(params, pipeline, link, link_scale);
                if constexpr (Tiling::has_epilogue) {
                    if (undoes_activation) part.undo_activation(forward_stats, sample_row());
                }
                action(part);
            }
        };
        const auto row_sum = [&](auto term) {
            Chains<Tiling::chains, decltype(term)> chains;
            for_each_link([&](Link &part) { part.accumulate_into(chains); });
            return reducer.sum(chains.totals);
        };
        if constexpr (Tiling::has_epilogue) {
            if (params.activation) {
                forward_stats = exact_stats<Tiling, RMS_FORWARD>(params, pipeline.row(), row_sum);
                undoes_activation = true;
            }
        }
        const row_stats stats = exact_stats<Tiling, RMS_BACKWARD>(params, pipeline.row(), row_sum);
        if (pipeline.has_row()) {
            for_each_link([&](Link &part) {
                part.store_outputs(stats, partial, bias_partial);
                rotate_one_link(partial);
                if (Tiling::has_epilogue) rotate_one_link(bias_partial);
            });
        }
        load_scale<Tiling>(params, sample_row(), pipeline.columns(), scale);
    }

    /* Moves the next link's values to the front, and the front ones to the back. */
    DEVICE static void rotate_one_link(Values<Tiling> &values) {
        Values<Tiling> old;
        memcpy(old, values, sizeof old);
#pragma unroll
        for (int i = 0; i < Tiling::elements; i++)
            values[i] = old[(i + Tiling::chains) % Tiling::elements];
    }

    /* Adds the partial rows of the whole tile, and stores the sum in `partials`. A call without
     * those has only one tile in a sample, so the sum is stored as the gradient itself. */
    DEVICE void store_partial_row(Values<Tiling> &sums, float *partials,
                                  const tensor_ref &gradient) {
        if (blockDim.y > 1) sync_block(); /* the sum reuses the pipeline's stages */
        pairwise_sum_along_y(sums,
                             reinterpret_cast<float *>(shared_memory() + params.tables_bytes));
        if (threadIdx.y > 0) return;
        const Columns columns = pipeline.columns();
        if (partials) return store_scratch<Tiling>(params, partials, index.tile, columns, sums);

        using AnyDtype = typename Tiling::template WithDtype<ANY_DTYPE>;
        const ElementPointer target =
            Position(params, sample_row(), columns.first).in_broadcast<AnyDtype>(gradient);
        store_reduced<AnyDtype>(params, target, columns, sums);
    }
};

template <class Tiling>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS, 1)
    backward_rows(const __grid_constant__ kernel_params argument) {
    BackwardThread<Tiling>(argument.norm).run();
}

} // namespace

#define ENTRY(...) TILED_KERNEL(backward_rows, MAX_BLOCK_THREADS, __VA_ARGS__)

/* A call takes the first entry that suits it. A thread holds chains * links elements, and 16 are
 * fastest. The wide kernels take 32, to fit wider rows on the chip. */
const kernel rms_cuda_backward_rows[] = {
    /* name, chains, links, vector size, dtype, weight's dtype, capabilities */
    ENTRY("NarrowBf16", 8, 2, 8, RMS_BF16, ANY_DTYPE, OUTER_AXES),
    ENTRY("NarrowF16", 8, 2, 8, RMS_F16, ANY_DTYPE, OUTER_AXES),
    ENTRY("NarrowF32", 4, 2, 4, RMS_F32, ANY_DTYPE, OUTER_AXES),
    ENTRY("NarrowMixed", 4, 2, 4, ANY_DTYPE, ANY_DTYPE, OUTER_AXES),
    ENTRY("PlainBf16", 4, 4, 4, RMS_BF16, ANY_DTYPE, PLAIN),
    ENTRY("PlainF16", 4, 4, 4, RMS_F16, ANY_DTYPE, PLAIN),
    ENTRY("PlainF32", 4, 4, 4, RMS_F32, ANY_DTYPE, PLAIN),
    ENTRY("F32", 4, 4, 4, RMS_F32, ANY_DTYPE, GENERAL),
    ENTRY("WideBf16", 8, 4, 8, RMS_BF16, ANY_DTYPE, GENERAL),
    ENTRY("WideF16", 8, 4, 8, RMS_F16, ANY_DTYPE, GENERAL),
    ENTRY("WideF32", 8, 4, 4, RMS_F32, ANY_DTYPE, GENERAL),
    ENTRY("Mixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, GENERAL),
    ENTRY("Unaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, GENERAL),
    ENTRY("GatedNarrowBf16", 8, 2, 8, RMS_BF16, ANY_DTYPE, GATED | OUTER_AXES),
    ENTRY("GatedPlainBf16", 4, 4, 4, RMS_BF16, ANY_DTYPE, GATED),
    ENTRY("GatedMixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, GATED | MODULATED | GENERAL),
    ENTRY("GatedUnaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, GATED | MODULATED | GENERAL),
    ENTRY("EpilogueBf16", 4, 4, 4, RMS_BF16, ANY_DTYPE, EPILOGUE | MODULATED | OUTER_AXES),
    ENTRY("EpilogueMixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, EPILOGUE | MODULATED | GENERAL),
    ENTRY("EpilogueUnaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, EPILOGUE | MODULATED | GENERAL),
    {}};
