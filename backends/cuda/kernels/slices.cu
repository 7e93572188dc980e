/* The statistics of rows that do not fit on the chip. forward_rows or backward_rows then reads the
 * row again, a slice to a block. Only `sum` is stored before that, so calls in place stay right.
 * With a gate not even that is, since it may lie over the gate. */
#include "gate.cuh"
#include "statistic.cuh"

namespace {

/* A thread's part of one slice. In forward, g is 0. */
template <class L> struct Slice {
    float x[L::count], g[L::count] = {};

    DEVICE Slice(const norm_job &job, uint32_t index, Columns<L> columns) {
        const Row row(job, index, columns.first);
        read_row(row.in<L>(job.x), columns, [&](int i, float value) { x[i] = value; });
        const bool before = has_gate<L>(job, RMS_GATE_BEFORE);
        const bool after = has_gate<L>(job, RMS_GATE_AFTER) && job.dy.data;
        Activated gate[L::count] = {};
        if (before || after) {
            float z[L::count];
            read_row(row.in<L>(job.gate), columns, [&](int i, float value) { z[i] = value; });
#pragma unroll
            for (int i = 0; i < L::count; i++) gate[i] = activate(job, z[i]);
        }
        if (job.dy.data) {
            load_scale(job, columns, g);
            read_row(row.in<L>(job.dy), columns,
                     [&](int i, float dy) { g[i] *= after ? dy * gate[i].value : dy; });
        } else if (job.addend.data) {
            read_row(row.in<L>(job.addend), columns, [&](int i, float value) { x[i] += value; });
            if constexpr (L::gated) {
                with_format(job.sum.dtype, [&](auto format) { round_to(format, x); });
            } else {
                write_row(row.in<L>(job.sum), columns, x);
            }
        }
        if (before) apply_gate(x, gate);
    }

    template <class Term> DEVICE Two<typename Term::Sum> lanes(Team<L> &team, Term) const {
        Chains<Term> chains;
#pragma unroll
        for (int i = 0; i < L::count; i++) chains.add(i, x[i], g[i]);
        return team.join(team.segment(chains.lanes));
    }
};

template <class L>
__global__ void __launch_bounds__(HELPER_THREADS, L::run == 1 ? 1 : 2)
    sum_slices(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    Team<L> team(job.grid);
    const Place<L> place(job.grid);
    await_earlier_kernels();
    const Slice<L> slice(job, place.batch, place.columns(job.grid));
    const Two<Two<float>> both = slice.lanes(team, SquaresAndProducts{});
    const Two<float> overlap = job.dy.data ? slice.lanes(team, Overlap{}) : Two<float>{};
    if (threadIdx.x >= OCTET) return;

    slice_sums *sums = job.sums + statistic_index(job, place.batch) * job.grid.slices + place.slice;
    const auto keep = [&](float *lanes, float first, float second) {
        store(lanes + team.lane(0), first);
        store(lanes + team.lane(1), second);
    };
    keep(sums->squares, both.first.first, both.second.first);
    keep(sums->products, both.first.second, both.second.second);
    keep(sums->overlap, overlap.first, overlap.second);
}

/* dot() for finish_rows: from the slices' sums in f32, and from the row itself in f64. */
template <class L> class WideDot {
  public:
    DEVICE WideDot(const norm_job &norm, uint32_t index) : job(norm), row(index), team(job.grid) {}

    DEVICE float operator()(Squares<float>) { return add(job.sums->squares); }
    DEVICE float operator()(Overlap) { return add(job.sums->overlap); }
    DEVICE Two<float> operator()(SquaresAndProducts) {
        return {add(job.sums->squares), add(job.sums->products)};
    }

    template <class Term> DEVICE double operator()(Term term) {
        return team.fold(long_pairs<Two<double>, 1, depth>(0, job.grid.slices, [&](int64_t i) {
            const int64_t start = i * slice_width, rest = job.width - start;
            const auto width = static_cast<int>(rest < slice_width ? rest : slice_width);
            auto columns = Columns<L>::of(threadIdx.x, 0, width);
            columns.first += start;
            return Slice<L>(job, row, columns).lanes(team, term);
        }));
    }

  private:
    static constexpr int slice_width = HELPER_THREADS * SHARE;
    static constexpr int depth = 32; /* for more slices than any memory has sums for */
    const norm_job &job;
    uint32_t row;
    Team<L> team;

    /* `member` is one of the arrays of the first slice_sums. */
    DEVICE float add(const float *member) {
        const Portion portion(job.grid.slices, HELPER_THREADS / OCTET,
                              static_cast<int>(threadIdx.x) / OCTET);
        const auto lanes_of = [&](int64_t slice) {
            const float *lanes =
                member + (statistic_index(job, row) * job.grid.slices + slice) * (3L * SUM_LANES);
            return Two<float>{load<float>(lanes + team.lane(0)), load<float>(lanes + team.lane(1))};
        };
        return team.fold(
            team.join(long_pairs<Two<float>, 4, depth>(portion.first, portion.length, lanes_of)));
    }
};

template <class L>
__global__ void __launch_bounds__(HELPER_THREADS, 1)
    finish_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    const uint32_t row = blockIdx.x;
    await_earlier_kernels();
    WideDot<L> wide(job, row);
    const auto dot = [&](auto term) { return wide(term); };
    row_statistic statistic =
        job.dy.data ? backward_statistic(job, dot) : forward_statistic(job, dot);
    if (job.dy.data && statistic.rescued) redo_in_f64(job, dot, statistic);
    if (threadIdx.x == 0) store(job.statistics + statistic_index(job, row), statistic);
}

} // namespace

const kernel rms_cuda_sum_slices[] = {
    {"sum_slices<Mixed>", sum_slices<Mixed>, HELPER_THREADS},
    {"sum_slices<Unaligned>", sum_slices<Unaligned>, HELPER_THREADS},
    {"sum_slices<GatedUnaligned>", sum_slices<GatedUnaligned>, HELPER_THREADS},
};
const kernel rms_cuda_finish_rows[] = {
    {"finish_rows<Unaligned>", finish_rows<Unaligned>, HELPER_THREADS},
    {"finish_rows<GatedUnaligned>", finish_rows<GatedUnaligned>, HELPER_THREADS},
};
