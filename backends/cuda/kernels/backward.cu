/* Backward. A team walks down one block of rows and makes dx and dweight's partial row in one pass.
 * The scale and the partial row stay in registers, and x and dy come through shared memory. */
#include "stages.cuh"
#include "statistic.cuh"

namespace {

/* 0 past the row's end, so that g is 0 there whatever the offset. */
template <class L>
DEVICE void load_scale(const norm_job &job, Columns<L> columns, float (&scale)[L::count]) {
#pragma unroll
    for (int i = 0; i < L::count; i++) scale[i] = 1;
    if (!job.weight.data) return;
    read_scale(job, columns,
               [&](int i, float value) { scale[i] = columns.has(i / L::run) ? value : 0; });
}

template <class L> DEVICE void read_g(Stage<L> stage, int k, const float *scale, float (&g)[8]) {
    stage.dy.read(k, g);
#pragma unroll
    for (int e = 0; e < 8; e++) g[e] *= scale[e];
}

template <class Term, class L>
DEVICE void add_link(Chains<Term> &chains, Stage<L> stage, int k, const float *scale) {
    float x[8], g[8];
    read_g(stage, k, scale, g);
    stage.x.read(k, x);
#pragma unroll
    for (int e = 0; e < 8; e++) chains.add(e, x[e], g[e]);
}

/* What a thread keeps from row to row. */
template <class L> struct Strip {
    const norm_job &job;
    Columns<L> columns;
    float scale[L::count], partial[L::count] = {};

    DEVICE Strip(const norm_job &norm, Columns<L> mine) : job(norm), columns(mine) {
        load_scale(job, columns, scale);
    }

    DEVICE void add_row(Chains<SquaresAndProducts> &chains, Stage<L> stage) const {
#pragma unroll
        for (int k = 0; k < L::count / 8; k++) add_link(chains, stage, k, &scale[8 * k]);
    }

    /* The other sums are rare. A real loop keeps them small, but cannot index registers. */
    template <class Term> DEVICE void add_row(Chains<Term> &chains, Stage<L> stage) const {
#pragma unroll 1
        for (int k = 0; k < L::count / 8; k++) {
            float link_scale[8];
            load_scale(job, columns.link(k), link_scale);
            add_link(chains, stage, k, link_scale);
        }
    }

    DEVICE void rescue_dx(uint32_t index, Stage<L> stage, row_statistic statistic) const {
#pragma unroll 1
        for (int k = 0; k < L::count / 8; k++) {
            const auto link = columns.link(k);
            float link_scale[8], x[8], g[8], dx[8];
            load_scale(job, link, link_scale);
            read_g(stage, k, link_scale, g);
            stage.x.read(k, x);
            stage.read_dsum(job, k, dx);
#pragma unroll
            for (int e = 0; e < 8; e++) {
                const double t = fma(-(x[e] * statistic.r), statistic.c, double{g[e]});
                dx[e] = static_cast<float>(fma(t, statistic.r, double{dx[e]}));
            }
            write_row(Row(job, index, link.first).in(job.dx), link, dx);
        }
    }

    DEVICE void store_terms(uint32_t index, Stage<L> stage, row_statistic statistic) const {
#pragma unroll 1
        for (int k = 0; k < L::count / 8; k++) {
            const auto link = columns.link(k);
            float *terms = job.terms + 2 * job.width * index + link.first, xhat[8], dy[8];
            stage.dy.read(k, dy);
            stage.x.read(k, xhat);
            normalize(xhat, statistic);
            write_as<Format<RMS_F32>>(reinterpret_cast<char *>(terms), link, dy);
            write_as<Format<RMS_F32>>(reinterpret_cast<char *>(terms + job.width), link, xhat);
        }
    }

    /* Adds the row to the partial row, and calls take(k, xhat, dy) for each link. */
    template <class Take>
    DEVICE void add_terms(Stage<L> stage, row_statistic statistic, Take take) {
#pragma unroll
        for (int k = 0; k < L::count / 8; k++) {
            float xhat[8], dy[8];
            stage.x.read(k, xhat);
            normalize(xhat, statistic);
            stage.dy.read(k, dy);
#pragma unroll
            for (int e = 0; e < 8; e++)
                partial[8 * k + e] = fmaf(dy[e], xhat[e], partial[8 * k + e]);
            take(k, xhat, dy);
        }
    }

    DEVICE void finish_row(uint32_t index, Stage<L> stage, row_statistic statistic) {
        if (job.terms) store_terms(index, stage, statistic);
        if (statistic.rescued || !job.dx.data) {
            if (job.dx.data) rescue_dx(index, stage, statistic);
            return add_terms(stage, statistic, [](int, const float *, const float *) {});
        }
        const Cursor dx_row = Row(job, index, columns.first).in(job.dx);
        const auto r = static_cast<float>(statistic.r), c = static_cast<float>(statistic.c);
        const row_statistic plain = {statistic.r, statistic.c,
                                     0}; /* leaves no branch in the loop */
        add_terms(stage, plain, [&](int k, const float *xhat, const float *dy) {
            float dx[8];
            stage.read_dsum(job, k, dx);
#pragma unroll
            for (int e = 0; e < 8; e++)
                dx[e] = fmaf(fmaf(-xhat[e], c, dy[e] * scale[8 * k + e]), r, dx[e]);
            write_row(dx_row, columns, dx, 8 * k);
        });
    }
};

DEVICE void store_dweight(const norm_job &job, int64_t column, float sum) {
    sum += 0.0F;
    if (job.accumulate) sum += load<float>(job.dweight + column);
    store(job.dweight + column, sum);
}

/* Adds the partial rows of a block's teams in pairs, in the memory that the stages had. */
template <class L>
DEVICE void store_partials(const norm_job &job, Place<L> place, const float (&partial)[L::count]) {
    constexpr int octet_width = OCTET * L::count;
    const uint32_t thread = threadIdx.x;
    auto *table = reinterpret_cast<float *>(shared_memory() + job.table_bytes);
    const uint32_t mine = thread / OCTET * octet_width + thread % OCTET * L::run;
    sync_block();
#pragma unroll
    for (int i = 0; i < L::count; i++)
        (table + mine)[i / L::run * L::step + i % L::run] = partial[i];
    sync_block();

    const uint32_t span = job.grid.slice_width, end = job.grid.columns;
    for (uint32_t i = thread; i < span && place.slice_start + i < end; i += blockDim.x) {
        const uint32_t column = place.slice_start + i;
        const float sum =
            pairs<MAX_TEAMS>(0, job.grid.teams, [&](int team) { return table[team * span + i]; });
        if (job.partials) {
            store(job.partials + place.group * job.width + column, sum);
        } else {
            store_dweight(job, column, sum);
        }
    }
}

template <class L>
__global__ void __launch_bounds__((most_threads<L, BACKWARD_THREADS>), 1)
    backward_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    Team<L, BACKWARD_THREADS> team(job.grid);
    const Place<L> place(job.grid);
    const auto columns = Columns<L>::of(team.member(), place.slice_start, job.grid.columns);
    uint32_t row = (place.group * job.grid.teams + team.index()) * job.grid.team_rows;
    const uint32_t end = row + job.grid.team_rows < job.rows ? row + job.grid.team_rows : job.rows;

    const auto refill = [&](int slot, uint32_t index) {
        if (index < end) Stage<L>(job, slot).fill(job, index, columns);
        end_fetch_group();
    };
#pragma unroll 1
    for (int slot = 0; slot < job.stages; slot++) refill(slot, row + slot);
    Strip<L> strip(job, columns);

    for (int slot = 0; any_in_warp(row < end); row++) {
        await_oldest_stage(job.stages);
        const Stage<L> stage(job, slot);
        const auto dot = [&](auto term) {
            Chains<decltype(term)> chains;
            if (row < end) strip.add_row(chains, stage);
            return team.sum(chains.lanes);
        };
        const row_statistic statistic = job.statistics ? load<row_statistic>(job.statistics + row)
                                                       : backward_statistic(job, dot);
        if (row < end) strip.finish_row(row, stage, statistic);
        refill(slot, row + job.stages);
        slot = slot + 1 < job.stages ? slot + 1 : 0;
    }
    if (job.dweight && !job.terms) store_partials<L>(job, place, strip.partial);
}

/* One element of a block's partial row, from the terms that backward_rows left. */
DEVICE float chain_terms(const norm_job &job, int64_t block, int64_t column) {
    float partial = 0;
#pragma unroll
    for (int i = 0; i < MIN_BLOCK_ROWS; i++) {
        const int64_t row = block * MIN_BLOCK_ROWS + i;
        const float *terms = job.terms + 2 * row * job.width + column;
        const float dy = row < job.rows ? load<float>(terms) : 0;
        const float xhat = row < job.rows ? load<float>(terms + job.width) : 0;
        partial = fmaf(dy, xhat, partial);
    }
    return partial;
}

/* dweight from the partial rows. Several threads may share a column, an aligned run of rows each.
 */
__global__ void __launch_bounds__(HELPER_THREADS)
    add_partials(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    const int thread = static_cast<int>(threadIdx.x), span = HELPER_THREADS / job.column_threads;
    const int64_t column = int64_t{blockIdx.x} * span + thread % span;
    const bool inside = column < job.width;
    const Portion portion(inside ? job.partial_count : 0, job.column_threads, thread / span);

    constexpr int depth = 14; /* for the most blocks that there can be */
    auto *table = reinterpret_cast<float *>(shared_memory());
    if (job.terms) {
        table[thread] = long_pairs<float, 1, depth>(
            portion.first, portion.length, [&](int64_t i) { return chain_terms(job, i, column); });
    } else {
        table[thread] = long_pairs<float, PARTIALS_AT_ONCE, depth>(
            portion.first, portion.length,
            [&](int64_t i) { return load<float>(job.partials + i * job.width + column); });
    }
    sync_block();
    if (thread >= span || !inside) return;
    store_dweight(job, column, pairs<MAX_COLUMN_THREADS>(0, job.column_threads, [&](int i) {
                      return table[i * span + thread];
                  }));
}

template <class L> constexpr kernel entry(const char *name) {
    return {name, backward_rows<L>, most_threads<L, BACKWARD_THREADS>};
}

} // namespace

const kernel rms_cuda_backward_rows[] = {
    entry<RunsOf8>("backward_rows<RunsOf8>"),
    entry<RunsOf4>("backward_rows<RunsOf4>"),
    entry<RunsOf1>("backward_rows<RunsOf1>"),
    entry<NarrowRunsOf8>("backward_rows<NarrowRunsOf8>"),
    entry<NarrowRunsOf4>("backward_rows<NarrowRunsOf4>"),
};
const kernel rms_cuda_backward_bf16[] = {
    entry<Bf16RunsOf8>("backward_rows<Bf16RunsOf8>"),
    entry<NarrowBf16RunsOf8>("backward_rows<NarrowBf16RunsOf8>"),
};
const kernel rms_cuda_add_partials = {"add_partials", add_partials, HELPER_THREADS};
