/* Forward. A team loads one row into registers, sums its squares, and stores the result. Many
 * blocks share a multiprocessor, so that some load while others compute. */
#include "forward_inputs.cuh"
#include "statistic.cuh"

namespace {

/* Turns x into xhat. */
template <int N> DEVICE void normalize(float (&x)[N], row_statistic statistic) {
#pragma unroll
    for (float &value : x) {
        value = statistic.rescued ? static_cast<float>(value * statistic.rstd)
                                  : value * static_cast<float>(statistic.rstd);
    }
}

/* A thread's work on the elements of one row that the tiling T holds. */
template <class T> class ForwardWork {
  public:
    DEVICE ForwardWork(const norm_job &norm, uint32_t row, Columns held)
        : job(norm), columns(held), position(job, row, columns.first),
          inputs(job, position, columns), weight(load_weight<T>(job, columns)) {}

    template <class Term> DEVICE void add_to(Chains<T::lanes, Term> &chains) const {
        Values<T> values;
        inputs.get_norm_input(job, values);
        chains.add(values, values);
    }

    DEVICE void finish(row_statistic statistic) {
        inputs.x.forget_widened();
        if (job.residual.data) inputs.x.store(position.in<T>(job.sum), columns);
        /* Without early rounding this takes f32, and rounding to that changes nothing. One branch
         * around all the steps lets the compiler finish some elements before it starts others. */
        with_format(job.early_rounding, [&](auto early_format) {
            Values<T> y, factors;
            inputs.get_norm_input(job, y);
            normalize(y, statistic);
            round_to(early_format, y);
            weight.widen(factors);
#pragma unroll
            for (int i = 0; i < T::elements; i++) y[i] *= factors[i] + job.weight_offset;
            if (has_gate<T>(job, RMS_GATE_AFTER)) {
                if (job.gate_rounding) round_to(early_format, y); /* the two are the same */
                multiply(y, inputs.gate.value);
            }
            store_values<T>(position.in<T>(job.y), columns, y);
        });
    }

  private:
    const norm_job &job;
    Columns columns;
    RowColumn position;
    ForwardInputs<T> inputs;
    Fragment<typename T::Weight> weight;
};

template <class T> using ForwardTeam = Team<T, MAX_FORWARD_BARRIERS>;

/* The blocks of a large cluster all wait for each other, which leaves memory idle in between. So
 * they prefetch a row that a later cluster will take. */
template <class T>
DEVICE void prefetch_later_row(const norm_job &job, uint32_t row, Columns columns) {
    const uint32_t later = row + job.prefetch_distance;
    if (T::has_slices && later != row && later < job.rows)
        prefetch_segment<T>(RowColumn(job, later, columns.first).in<T>(job.x), columns);
}

/* Does an ordinary row. For any other it stores nothing, and returns false. */
template <class T>
DEVICE bool do_ordinary_row(const norm_job &job, ForwardTeam<T> &team, uint32_t row,
                            Columns columns) {
    ForwardWork<T> work(job, row, columns);
    team.wait_for_cluster();
    const auto dot = [&](auto term) {
        Chains<T::lanes, decltype(term)> chains;
        work.add_to(chains);
        prefetch_later_row<T>(job, row, columns);
        return team.sum(chains.totals);
    };
    row_statistic statistic;
    if (!find_ordinary_statistic<T, RMS_FORWARD>(job, row, dot, statistic)) return false;
    team.finish_sums();
    work.finish({statistic.rstd, 0, 0});
    return true;
}

/* Does any row. It loads one link at a time, again for each sum, so that f64 needs no more
 * registers than an ordinary row does. */
template <class T>
DEVICE void do_any_row(const norm_job &job, ForwardTeam<T> &team, uint32_t row, Columns columns) {
    using Work = ForwardWork<typename T::OneLink>;
    const auto dot = [&](auto term) {
        Chains<T::lanes, decltype(term)> chains;
#pragma unroll 1
        for (int link = 0; link < T::links; link++)
            Work(job, row, columns.from_link(link)).add_to(chains);
        return team.sum(chains.totals);
    };
    const row_statistic statistic = find_any_statistic<T, RMS_FORWARD>(job, row, dot);
    team.finish_sums();
#pragma unroll 1
    for (int link = 0; link < T::links; link++)
        Work(job, row, columns.from_link(link)).finish(statistic);
}

/* With 64 registers to a thread, a multiprocessor holds two of the largest blocks. Some kernels
 * need more, or they would spill. */
template <class T> constexpr int forward_registers() {
    const bool has_32_of_f32 = T::elements == 32 && T::weight_dtype == RMS_F32;
    if (T::dtype == ANY_DTYPE) return T::gated || T::run == 1 ? 128 : 64;
    if (has_32_of_f32) return T::dtype == RMS_F32 ? 128 : 80;
    return T::narrow && T::gated ? 80 : 64;
}

template <class T>
__global__ void __maxnreg__(forward_registers<T>())
    forward_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    ForwardTeam<T> team(job.grid);
    const GridIndex<T> index(job.grid);
    const uint32_t row = index.team();
    const Columns columns = index.columns(job.grid).only_if(row < job.rows);
    wait_for_earlier_kernels();
    if (RARELY(!do_ordinary_row<T>(job, team, row, columns)))
        do_any_row<T>(job, team, row, columns);
    team.wait_before_exit();
}

} // namespace

/* A thread loads about 64 bytes, which keeps memory busy. */
#define ENTRY(...) TILED_KERNEL(forward_rows, MAX_THREADS, __VA_ARGS__)

const kernel rms_cuda_forward_rows[] = {
    /* name, lanes, links, run, dtype, weight's dtype, abilities */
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
    ENTRY("GatedMixed", 4, 4, 4, ANY_DTYPE, ANY_DTYPE, GATED | GENERAL),
    ENTRY("GatedUnaligned", 4, 4, 1, ANY_DTYPE, ANY_DTYPE, GATED | GENERAL),
    {}};
