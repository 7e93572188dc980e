/* The statistics of rows that do not fit on the chip. forward_rows or backward_rows then reads the
 * row again, a slice to a block. Only `sum` is stored before that, so calls in place stay right. */
#include "statistic.cuh"

namespace {

/* A thread's part of one slice. In forward, g is 0. */
template <class L> struct Slice {
    float x[L::count], g[L::count] = {};

    DEVICE Slice(const norm_job &job, uint32_t index, Columns<L> columns) {
        const Row row(job, index, columns.first);
        read_row(row.in<L>(job.x), columns, [&](int i, float value) { x[i] = value; });
        if (job.dy.data) {
            load_scale(job, columns, g);
            read_row(row.in<L>(job.dy), columns, [&](int i, float dy) { g[i] *= dy; });
        } else if (job.addend.data) {
            read_row(row.in<L>(job.addend), columns, [&](int i, float value) { x[i] += value; });
            write_row(row.in<L>(job.sum), columns, x);
        }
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
    const Slice<L> slice(job, place.group, place.columns(job.grid));
    const Two<Two<float>> both = slice.lanes(team, SquaresAndProducts{});
    const Two<float> overlap = job.dy.data ? slice.lanes(team, Overlap{}) : Two<float>{};
    if (threadIdx.x >= OCTET) return;

    slice_sums *sums = job.sums + place.group * job.grid.slices + place.slice;
    const auto keep = [&](float *lanes, float first, float second) {
        store(lanes + team.lane(0), first);
        store(lanes + team.lane(1), second);
    };
    keep(sums->squares, both.first.first, both.second.first);
    keep(sums->products, both.first.second, both.second.second);
    keep(sums->overlap, overlap.first, overlap.second);
}

/* dot() for finish_rows: from the slices' sums in f32, and from the row itself in f64. */
class WideDot {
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
            auto columns = Columns<Unaligned>::of(threadIdx.x, 0, width);
            columns.first += start;
            return Slice<Unaligned>(job, row, columns).lanes(team, term);
        }));
    }

  private:
    static constexpr int slice_width = HELPER_THREADS * SHARE;
    static constexpr int depth = 32; /* for more slices than any memory has sums for */
    const norm_job &job;
    uint32_t row;
    Team<Unaligned> team;

    /* `member` is one of the arrays of the first slice_sums. */
    DEVICE float add(const float *member) {
        const Portion portion(job.grid.slices, HELPER_THREADS / OCTET,
                              static_cast<int>(threadIdx.x) / OCTET);
        const auto lanes_of = [&](int64_t slice) {
            const float *lanes = member + (row * job.grid.slices + slice) * (3L * SUM_LANES);
            return Two<float>{load<float>(lanes + team.lane(0)), load<float>(lanes + team.lane(1))};
        };
        return team.fold(
            team.join(long_pairs<Two<float>, 4, depth>(portion.first, portion.length, lanes_of)));
    }
};

__global__ void __launch_bounds__(HELPER_THREADS, 1)
    finish_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    const uint32_t row = blockIdx.x;
    await_earlier_kernels();
    WideDot wide(job, row);
    const auto dot = [&](auto term) { return wide(term); };
    row_statistic statistic =
        job.dy.data ? backward_statistic(job, dot) : forward_statistic(job, dot);
    if (job.dy.data && statistic.rescued) redo_in_f64(job, dot, statistic);
    if (threadIdx.x == 0) store(job.statistics + row, statistic);
}

} // namespace

const kernel rms_cuda_sum_slices[] = {
    {"sum_slices<Mixed>", sum_slices<Mixed>, HELPER_THREADS},
    {"sum_slices<Unaligned>", sum_slices<Unaligned>, HELPER_THREADS},
};
const kernel rms_cuda_finish_rows = {"finish_rows", finish_rows, HELPER_THREADS};
