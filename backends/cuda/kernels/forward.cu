/* Forward. A row is read once into registers, and every step after that works on it in place. */
#include "statistic.cuh"

namespace {

template <class L>
DEVICE void weigh_and_store(const norm_job &job, Cursor y, Columns<L> columns,
                            float (&xhat)[L::count]) {
    if (job.early_rounding != RMS_DTYPE_NONE) round_to(job.early_rounding, xhat);
    if (job.weight.data) read_scale(job, columns, [&](int i, float scale) { xhat[i] *= scale; });
    write_row(y, columns, xhat);
}

/* For a warp with a rescued row. f64 needs the registers that held the row, so this reads it again,
 * a link of the chains at a time. */
template <class L>
DEVICE void rescue(const norm_job &job, Team<L, FORWARD_THREADS> &team, uint32_t index,
                   Columns<L> columns) {
    const view &input = job.residual.data ? job.sum : job.x;
    const auto dot = [&](auto term) {
        Chains<decltype(term)> chains;
#pragma unroll 1
        for (int k = 0; k < L::count / 8; k++) {
            const auto link = columns.link(k);
            read_row(Row(job, index, link.first).in(input), link,
                     [&](int e, float x) { chains.add(e, x, 0); });
        }
        return team.sum(chains.lanes);
    };
    const row_statistic statistic =
        job.statistics ? load<row_statistic>(job.statistics + index) : forward_statistic(job, dot);
#pragma unroll 1
    for (int k = 0; k < L::count / 8; k++) {
        const auto link = columns.link(k);
        const Row row(job, index, link.first);
        float xhat[8];
        read_row(row.in(input), link, [&](int e, float x) { xhat[e] = x; });
        normalize(xhat, statistic);
        weigh_and_store(job, row.in(job.y), link, xhat);
    }
}

template <class L>
__global__ void __launch_bounds__((most_threads<L, FORWARD_THREADS>), 1)
    forward_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    Team<L, FORWARD_THREADS> team(job.grid);
    const Place<L> place(job.grid);
    const uint32_t index = place.group * job.grid.teams + team.index();
    const auto columns = Columns<L>::of(team.member(), place.slice_start, job.grid.columns)
                             .only_if(index < job.rows);
    const Row row(job, index, columns.first);

    float values[L::count];
    read_input(job, row, columns, values);

    row_statistic statistic;
    if (job.statistics) {
        statistic = load<row_statistic>(job.statistics + index);
    } else {
        Chains<Squares<float>> chains;
#pragma unroll
        for (int i = 0; i < L::count; i++) chains.add(i, values[i], 0);
        const double m = mean_square(job, team.sum(chains.lanes));
        statistic = {1 / sqrt(m), 0, out_of_range(m)};
    }
    if (any_in_warp(statistic.rescued)) return rescue(job, team, index, columns);

#pragma unroll
    for (int i = 0; i < L::count; i++) values[i] *= static_cast<float>(statistic.r);
    weigh_and_store(job, row.in(job.y), columns, values);
}

template <class L> constexpr kernel entry(const char *name) {
    return {name, forward_rows<L>, most_threads<L, FORWARD_THREADS>};
}

} // namespace

const kernel rms_cuda_forward_rows[] = {
    entry<RunsOf8>("forward_rows<RunsOf8>"),
    entry<RunsOf4>("forward_rows<RunsOf4>"),
    entry<RunsOf1>("forward_rows<RunsOf1>"),
    entry<NarrowRunsOf8>("forward_rows<NarrowRunsOf8>"),
    entry<NarrowRunsOf4>("forward_rows<NarrowRunsOf4>"),
};
