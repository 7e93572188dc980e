/* Backward. dweight is defined as a sum over "row blocks", runs of consecutive rows. A team walks
 * down one row block, and makes dx and the row block's partial row of dweight in one pass. The
 * scale and the partial row stay in registers. */
#include <utility>

#include "gate.cuh"
#include "staging.cuh"
#include "statistic.cuh"

namespace {

/* Stores into one row of an f32 matrix in scratch. */
template <class T>
DEVICE void store_scratch(const norm_job &job, void *matrix, uint32_t row, Columns columns,
                          const Values<T> &values) {
    int64_t offset = (row * job.full_width + in_whole_row(job, columns.first)) * size_of(RMS_F32);
    make_opaque(offset); /* or the compiler splits the first vector's store into four */
    const ElementPointer target = {static_cast<char *>(matrix) + offset, RMS_F32};
    store_values<typename T::template WithDtype<RMS_F32>>(target, columns, values);
}

/* A thread's work on the current row, for the elements that the tiling `SubTiling` holds from one
 * link on. `scale` and `partial` point to as many values. T is the tiling of all the thread's
 * elements.
 */
template <class T, class SubTiling> class BackwardWork {
  public:
    DEVICE BackwardWork(const norm_job &norm, const RowWalk<T> &rows, int first_link,
                        const float *scales)
        : job(norm), walk(rows), link(first_link), scale(scales) {
        if constexpr (T::gated) {
            Values<SubTiling> z;
            read(Input::gate, z);
            gate.compute(job, z);
        }
        if (keeps_inputs) read_norm_inputs();
    }

    template <class Term> DEVICE void add_to(Chains<T::lanes, Term> &chains) {
        if (!keeps_inputs) read_norm_inputs();
        chains.add(x, g);
    }

    DEVICE void finish(row_statistic statistic, float *partial) {
        if (!keeps_inputs) read_norm_inputs();
        Values<SubTiling> xhat, dx;
        differentiate(statistic, xhat, dx);
#pragma unroll
        for (int i = 0; i < SubTiling::elements; i++) {
            partial[i] = fmaf(dy[i], xhat[i], partial[i]);
            make_opaque(partial[i]); /* or the compiler may put this off, and hold both factors */
        }

        const Columns columns = walk.columns().from_link(link);
        const RowColumn position(job, walk.row(), columns.first);
        if (RARELY(job.terms)) {
            store_scratch<SubTiling>(job, job.terms, 2 * walk.row(), columns, dy);
            store_scratch<SubTiling>(job, job.terms, 2 * walk.row() + 1, columns, xhat);
        }
        if constexpr (T::gated) {
            Values<SubTiling> dgate;
            pass_gate(xhat, dx, dgate);
            if (job.dgate.data) store_values<SubTiling>(position.in<T>(job.dgate), columns, dgate);
        }
        if (job.dx.data) store_values<SubTiling>(position.in<T>(job.dx), columns, dx);
    }

  private:
    /* A thread that works link by link has no registers to keep x and dy, and reads them again. */
    static constexpr bool keeps_inputs = SubTiling::links == T::links;

    const norm_job &job;
    const RowWalk<T> &walk;
    int link;
    const float *scale;
    Values<SubTiling> x, dy, g; /* as the norm sees them, with the gate applied */
    Activation<SubTiling> gate;

    DEVICE void read(Input input, Values<SubTiling> &values) const {
        walk.template read<SubTiling>(input, link, values);
    }

    DEVICE void read_norm_inputs() {
        read(Input::x, x);
        read(Input::dy, dy);
        if (has_gate<T>(job, RMS_GATE_BEFORE)) multiply(x, gate.value);
        if (has_gate<T>(job, RMS_GATE_AFTER)) multiply(dy, gate.value);
#pragma unroll
        for (int i = 0; i < SubTiling::elements; i++) g[i] = dy[i] * scale[i];
    }

    /* Sets result[i] to first[i] * second(i), plus dsum if `adds_dsum`, rounded once. */
    template <class Real, class Second>
    DEVICE void multiply_add_dsum(const Real (&first)[SubTiling::elements], Second second,
                                  bool adds_dsum, Values<SubTiling> &result) const {
        if (adds_dsum && job.dsum.data) {
            Values<SubTiling> dsum;
            read(Input::dsum, dsum);
#pragma unroll
            for (int i = 0; i < SubTiling::elements; i++)
                result[i] = static_cast<float>(fma(first[i], second(i), Real{dsum[i]}));
        } else {
#pragma unroll
            for (int i = 0; i < SubTiling::elements; i++)
                result[i] = static_cast<float>(first[i] * second(i));
        }
    }

    /* The norm's own gradient. An ordinary row takes it in f32, and a rescued one in f64. */
    template <class Real>
    DEVICE void differentiate_in(row_statistic statistic, Values<SubTiling> &xhat,
                                 Values<SubTiling> &dx) const {
        const auto rstd = static_cast<Real>(statistic.rstd);
        const auto mean_g_xhat = static_cast<Real>(statistic.mean_g_xhat);
        Real g_minus_projection[SubTiling::elements];
#pragma unroll
        for (int i = 0; i < SubTiling::elements; i++) {
            const Real normalized = x[i] * rstd;
            g_minus_projection[i] = fma(-normalized, mean_g_xhat, Real{g[i]});
            xhat[i] = static_cast<float>(normalized);
        }
        const bool adds_dsum = !has_gate<T>(job, RMS_GATE_BEFORE);
        multiply_add_dsum(
            g_minus_projection, [&](int) { return rstd; }, adds_dsum, dx);
    }

    DEVICE void differentiate(row_statistic statistic, Values<SubTiling> &xhat,
                              Values<SubTiling> &dx) const {
        if (statistic.rescued) return differentiate_in<double>(statistic, xhat, dx);
        differentiate_in<float>(statistic, xhat, dx);
    }

    /* Makes dgate, and turns the norm's dx into the call's. */
    DEVICE void pass_gate(const Values<SubTiling> &xhat, Values<SubTiling> &dx,
                          Values<SubTiling> &dgate) const {
        Values<SubTiling> ungated;
        if (job.gate_order == RMS_GATE_BEFORE) {
            read(Input::x, ungated);
#pragma unroll
            for (int i = 0; i < SubTiling::elements; i++)
                dgate[i] = dx[i] * (ungated[i] * gate.slope[i]);
            multiply_add_dsum(
                dx, [&](int i) { return gate.value[i]; }, true, dx);
        } else {
            read(Input::dy, ungated);
#pragma unroll
            for (int i = 0; i < SubTiling::elements; i++)
                dgate[i] = (xhat[i] * scale[i]) * (ungated[i] * gate.slope[i]);
        }
    }
};

/* A thread's walk down its team's rows, with what it keeps from one row to the next. */
template <class T> class BackwardThread {
  public:
    DEVICE explicit BackwardThread(const norm_job &norm)
        : job(norm), team(job.grid), index(job.grid), walk(job, index) {}

    DEVICE void run() {
        wait_for_earlier_kernels();
        walk.start();
        load_scale<T>(job, walk.columns(), scale);
        team.wait_for_cluster();
        for (; any_in_warp(walk.has_row()); walk.advance()) {
            walk.wait_for_row();
            if (RARELY(!do_ordinary_row())) do_any_row();
        }
        team.finish_sums();
        if (job.dweight.data && !job.terms) store_partial_row();
        team.wait_before_exit();
    }

  private:
    using Link = BackwardWork<T, typename T::OneLink>;

    const norm_job &job;
    Team<T, MAX_BACKWARD_BARRIERS> team;
    GridIndex<T> index;
    RowWalk<T> walk;
    Values<T> scale, partial = {};

    /* Does an ordinary row. For any other it stores nothing, and returns false. It takes all of the
     * thread's elements at once if there are registers for that, and else link by link. */
    DEVICE bool do_ordinary_row() {
        if constexpr (T::elements <= 16 && !T::gated) {
            return do_ordinary_row_in_parts<T>(std::integer_sequence<int, 0>{});
        } else {
            using Links = std::make_integer_sequence<int, T::links>;
            return do_ordinary_row_in_parts<typename T::OneLink>(Links{});
        }
    }

    template <class SubTiling, int... FirstLink>
    DEVICE bool do_ordinary_row_in_parts(std::integer_sequence<int, FirstLink...>) {
        BackwardWork<T, SubTiling> parts[] = {
            {job, walk, FirstLink, &scale[FirstLink * T::lanes]}...};
        const auto dot = [&](auto term) {
            Chains<T::lanes, decltype(term)> chains;
            (parts[FirstLink].add_to(chains), ...);
            /* A narrow sum has no barrier, so the compiler would keep what it has just read. */
            if (T::narrow && T::gated) sync_warp();
            return team.sum(chains.totals);
        };
        row_statistic statistic;
        if (!find_ordinary_statistic<T, RMS_BACKWARD>(job, walk.row(), dot, statistic))
            return false;
        statistic.rescued = 0;
        if (walk.has_row())
            (parts[FirstLink].finish(statistic, &partial[FirstLink * T::lanes]), ...);
        return true;
    }

    /* Does any row, one link at a time in a real loop, so that f64 needs no more registers than an
     * ordinary row does. It borrows the scale's registers too. Such a loop cannot index registers,
     * so it rotates those of the partial row instead. */
    DEVICE void do_any_row() {
        const auto for_each_link = [&](auto action) {
#pragma unroll 1
            for (int link = 0; link < T::links; link++) {
                Values<typename T::OneLink> link_scale;
                load_scale<typename T::OneLink>(job, walk.columns().from_link(link), link_scale);
                Link part(job, walk, link, link_scale);
                action(part);
            }
        };
        const auto dot = [&](auto term) {
            Chains<T::lanes, decltype(term)> chains;
            for_each_link([&](Link &part) { part.add_to(chains); });
            return team.sum(chains.totals);
        };
        const row_statistic statistic = find_any_statistic<T, RMS_BACKWARD>(job, walk.row(), dot);
        if (walk.has_row()) {
            for_each_link([&](Link &part) {
                part.finish(statistic, partial);
                rotate_one_link(partial);
            });
        }
        load_scale<T>(job, walk.columns(), scale);
    }

    DEVICE static void rotate_one_link(Values<T> &values) {
        Values<T> old;
        memcpy(old, values, sizeof old);
#pragma unroll
        for (int i = 0; i < T::elements; i++) values[i] = old[(i + T::lanes) % T::elements];
    }

    /* Adds the partial rows of the block's teams. If the block took every row, that is dweight. */
    DEVICE void store_partial_row() {
        if (blockDim.y > 1) sync_block(); /* the table lies over the staged rows */
        pairs_across_block(partial, reinterpret_cast<float *>(shared_memory() + job.table_bytes));
        if (threadIdx.y > 0) return;
        const Columns columns = walk.columns();
        if (job.partials)
            return store_scratch<T>(job, job.partials, index.row_tile, columns, partial);

        using Any = typename T::template WithDtype<ANY_DTYPE>;
        const ElementPointer dweight =
            RowColumn(job, 0, columns.first).in_only_row<Any>(job.dweight);
        Values<T> old = {};
        add_to(partial, old); /* adding 0.0 erases the sign of a zero */
        if (job.accumulate) {
            load_values<Any>(dweight, columns, old);
            add_to(partial, old);
        }
        store_values<Any>(dweight, columns, partial);
    }
};

template <class T>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    backward_rows(const __grid_constant__ kernel_job launch) {
    BackwardThread<T>(launch.norm).run();
}

} // namespace

/* 16 elements to a thread are fastest. The wide kernels take 32, to fit wider rows on the chip. */
#define ENTRY(...) TILED_KERNEL(backward_rows, MAX_THREADS, __VA_ARGS__)

const kernel rms_cuda_backward_rows[] = {
    /* name, lanes, links, run, dtype, weight's dtype, abilities */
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
    ENTRY("GatedMixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, GATED | GENERAL),
    ENTRY("GatedUnaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, GATED | GENERAL),
    {}};
