/* The statistics of rows that do not fit on the chip. sum_slices adds up each slice of a row, and
 * finish_rows adds the slices. forward_rows or backward_rows then reads the row a second time. */
#include "forward_inputs.cuh"
#include "statistic.cuh"

namespace {

/* A thread's part of one slice, as the norm sees it. In forward, g is 0. */
template <class T> struct Slice {
    Values<T> x, g = {};

    DEVICE Slice(const norm_job &job, uint32_t row, Columns columns) {
        const RowColumn position(job, row, columns.first);
        Fragment<T> dy;
        dy.load(position.in<T>(job.dy), columns.only_if(job.dy.data));
        const ForwardInputs<T> inputs(job, position, columns);
        inputs.get_norm_input(job, x);
        if (!job.dy.data) return;
        Values<T> scale;
        load_scale<T>(job, columns, scale);
        dy.widen(g);
        if (has_gate<T>(job, RMS_GATE_AFTER)) multiply(g, inputs.gate.value);
        multiply(g, scale);
    }

    /* This thread's lane of the sum over the slice. */
    template <class Term> DEVICE typename Term::Sum lane_sum(Team<T> &team, Term) const {
        Chains<T::lanes, Term> chains;
        chains.add(x, g);
        return team.add_segments(team.reduce_segment(chains.totals));
    }
};

template <class T>
__global__ void __launch_bounds__(HELPER_THREADS, 1)
    sum_slices(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    Team<T> team(job.grid);
    const GridIndex<T> index(job.grid);
    wait_for_earlier_kernels();
    const Slice<T> slice(job, index.row_tile, index.columns(job.grid));
    const Two<float> both = slice.lane_sum(team, SquaresAndProducts{});
    const float both_nonzero = job.dy.data ? slice.lane_sum(team, BothNonzero{}) : 0;
    if (threadIdx.x >= FOLD_LANES) return;

    slice_sums *sums =
        job.sums + statistic_index(job, index.row_tile) * job.grid.slices + index.slice;
    store(sums->squares + team.lane(), both.first);
    store(sums->products + team.lane(), both.second);
    store(sums->both_nonzero + team.lane(), both_nonzero);
}

/* dot() for finish_rows. It takes f32 sums from those of the slices, and f64 sums from the row. */
template <class T> class SlicedDot {
  public:
    DEVICE SlicedDot(const norm_job &norm, uint32_t row_index)
        : job(norm), row(row_index), team(job.grid) {}

    DEVICE float operator()(Squares<float>) { return add_slices(offsetof(slice_sums, squares)); }
    DEVICE float operator()(BothNonzero) { return add_slices(offsetof(slice_sums, both_nonzero)); }
    DEVICE Two<float> operator()(SquaresAndProducts) {
        return {(*this)(Squares<float>{}), add_slices(offsetof(slice_sums, products))};
    }

    template <class Term> DEVICE double operator()(Term term) {
        const double lane = long_pairs<1, stack_depth>(job.grid.slices, [&](int64_t slice) {
            const int64_t start = slice * slice_width, rest = job.width - start;
            const auto width = static_cast<int>(rest < slice_width ? rest : slice_width);
            Columns columns = Columns::of<T>(threadIdx.x, 0, width);
            columns.first += start;
            return Slice<T>(job, row, columns).lane_sum(team, term);
        });
        return team.template fold<double>(lane);
    }

  private:
    static constexpr int slice_width = HELPER_THREADS * T::elements;
    static constexpr int stack_depth = 32; /* for more slices than any memory has sums for */
    const norm_job &job;
    uint32_t row;
    Team<T> team;

    /* Adds one array of the row's slice_sums. Each 16 threads take consecutive slices, a power of
     * two of them, as if those were one segment. */
    DEVICE float add_slices(size_t array_offset) {
        int64_t length = 1;
        while (length * (HELPER_THREADS / FOLD_LANES) < job.grid.slices) length *= 2;
        const int64_t first = threadIdx.x / FOLD_LANES * length, rest = job.grid.slices - first;
        const slice_sums *sums = job.sums + statistic_index(job, row) * job.grid.slices + first;
        const float lane =
            long_pairs<8, stack_depth>(rest < length ? rest : length, [&](int64_t i) {
                const char *array = reinterpret_cast<const char *>(sums + i) + array_offset;
                return load<float>(array + team.lane() * sizeof(float));
            });
        return team.template fold<float>(team.add_segments(lane));
    }
};

template <class T>
__global__ void __launch_bounds__(HELPER_THREADS, 1)
    finish_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    const uint32_t row = blockIdx.x;
    wait_for_earlier_kernels();
    SlicedDot<T> sliced(job, row);
    const auto dot = [&](auto term) { return sliced(term); };
    const row_statistic statistic =
        job.dy.data ? exact_backward_statistic(job, dot) : exact_forward_statistic(job, dot);
    if (threadIdx.x == 0) store(job.statistics + statistic_index(job, row), statistic);
}

} // namespace

#define ENTRY(function, name, run, abilities)                                                      \
    TILED_KERNEL(function, HELPER_THREADS, name, 4, 4, run, ANY_DTYPE, ANY_DTYPE, abilities)

const kernel rms_cuda_sum_slices[] = {ENTRY(sum_slices, "Mixed", 4, GENERAL),
                                      ENTRY(sum_slices, "Unaligned", 1, GENERAL),
                                      ENTRY(sum_slices, "GatedUnaligned", 1, GATED | GENERAL),
                                      {}};

const kernel rms_cuda_finish_rows[] = {ENTRY(finish_rows, "Unaligned", 1, GENERAL),
                                       ENTRY(finish_rows, "GatedUnaligned", 1, GATED | GENERAL),
                                       {}};
