/* Backward. A team walks down one block of rows and makes dx and dweight's partial row in one pass.
 * The scale and the partial row stay in registers, and the rows come through shared memory. */
#include "stages.cuh"
#include "statistic.cuh"

namespace {

template <class L> using Stage = StagedRow<L, RMS_BACKWARD>;

/* -0.0 without dsum, since an fma that adds it is exactly a product. */
template <class L> DEVICE void read_dsum(Stage<L> stage, int k, bool present, float (&dsum)[8]) {
#pragma unroll
    for (int e = 0; e < 8; e++) dsum[e] = -0.0F;
    if (present) stage.addend.read(k, dsum);
}

/* Link k of a row as the norm sees it, with the gate around that. */
template <class L> struct Link {
    const norm_job &job;
    Stage<L> stage;
    int k;
    const Activated *gate;

    DEVICE void read_x(float (&x)[8]) const {
        stage.x.read(k, x);
        if (has_gate<L>(job, RMS_GATE_BEFORE)) apply_gate(x, gate);
    }

    DEVICE void read_dy(float (&dy)[8]) const {
        stage.dy.read(k, dy);
        if (has_gate<L>(job, RMS_GATE_AFTER)) apply_gate(dy, gate);
    }

    DEVICE void start_dx(float (&dx)[8]) const {
        read_dsum(stage, k, job.addend.data && !has_gate<L>(job, RMS_GATE_BEFORE), dx);
    }

    template <class Term> DEVICE void add_to(Chains<Term> &chains, const float *scale) const {
        float x[8], g[8];
        read_dy(g);
#pragma unroll
        for (int e = 0; e < 8; e++) g[e] *= scale[e];
        read_x(x);
#pragma unroll
        for (int e = 0; e < 8; e++) chains.add(e, x[e], g[e]);
    }

    /* Makes dgate, and turns the norm's dx into the call's. */
    DEVICE void pass_gate(const float (&xhat)[8], const float *scale, float (&dx)[8],
                          float (&dgate)[8]) const {
        if (job.gate_order == RMS_GATE_BEFORE) {
            float x[8], dsum[8];
            stage.x.read(k, x);
            read_dsum(stage, k, job.addend.data != nullptr, dsum);
#pragma unroll
            for (int e = 0; e < 8; e++) {
                dgate[e] = dx[e] * (x[e] * gate[e].slope);
                dx[e] = fmaf(dx[e], gate[e].value, dsum[e]);
            }
        } else {
            float dy[8];
            stage.dy.read(k, dy);
#pragma unroll
            for (int e = 0; e < 8; e++) dgate[e] = (xhat[e] * scale[e]) * (dy[e] * gate[e].slope);
        }
    }
};

/* What a thread keeps from row to row. */
template <class L> struct Strip {
    const norm_job &job;
    Columns<L> columns;
    float scale[L::count], partial[L::count] = {};

    DEVICE Strip(const norm_job &norm, Columns<L> mine) : job(norm), columns(mine) {
        load_scale(job, columns, scale);
    }

    /* Sums in f64 are rare. A real loop keeps them small, but cannot index registers. */
    template <class Term>
    DEVICE void add_row(Chains<Term> &chains, Stage<L> stage, const Activated *gate) const {
        if constexpr (std::is_same_v<typename Term::Sum, double>) {
#pragma unroll 1
            for (int k = 0; k < L::count / 8; k++) {
                float link_scale[8];
                load_scale(job, columns.link(k), link_scale);
                Activated link_gate[8] = {};
                stage.activate_gate(job, link_gate, k);
                Link<L>{job, stage, k, link_gate}.add_to(chains, link_scale);
            }
        } else {
#pragma unroll
            for (int k = 0; k < L::count / 8; k++)
                Link<L>{job, stage, k, gate + 8L * k}.add_to(chains, &scale[8 * k]);
        }
    }

    DEVICE void rescue_row(uint32_t index, Stage<L> stage, row_statistic statistic) {
#pragma unroll 1
        for (int k = 0; k < L::count / 8; k++) {
            const auto link = columns.link(k);
            float link_scale[8], x[8], dy[8], dx[8];
            load_scale(job, link, link_scale);
            Activated gate[8] = {};
            stage.activate_gate(job, gate, k);
            const Link<L> inputs{job, stage, k, gate};
            inputs.read_x(x);
            inputs.read_dy(dy);
            inputs.start_dx(dx);
#pragma unroll
            for (int e = 0; e < 8; e++) {
                const double xhat = x[e] * statistic.r;
                const double t = fma(-xhat, statistic.c, double{dy[e] * link_scale[e]});
                dx[e] = static_cast<float>(fma(t, statistic.r, double{dx[e]}));
                x[e] = static_cast<float>(xhat);
#pragma unroll
                for (int i = e; i < L::count; i += 8)
                    partial[i] = i / 8 == k ? fmaf(dy[e], x[e], partial[i]) : partial[i];
            }
            if constexpr (L::gated) {
                float dgate[8];
                inputs.pass_gate(x, link_scale, dx, dgate);
                if (job.dgate.data)
                    write_row(Row(job, index, link.first).in<L>(job.dgate), link, dgate);
            }
            if (job.dx.data) write_row(Row(job, index, link.first).in<L>(job.dx), link, dx);
        }
    }

    DEVICE void store_terms(uint32_t index, Stage<L> stage, row_statistic statistic) const {
#pragma unroll 1
        for (int k = 0; k < L::count / 8; k++) {
            const auto link = columns.link(k);
            float *terms = job.terms + 2 * job.full_width * index + group_start(job) + link.first;
            float xhat[8], dy[8];
            Activated gate[8] = {};
            stage.activate_gate(job, gate, k);
            const Link<L> inputs{job, stage, k, gate};
            inputs.read_dy(dy);
            inputs.read_x(xhat);
            normalize(xhat, statistic);
            write_as<Format<RMS_F32>>(reinterpret_cast<char *>(terms), link, dy);
            write_as<Format<RMS_F32>>(reinterpret_cast<char *>(terms + job.full_width), link, xhat);
        }
    }

    DEVICE void finish_row(uint32_t index, Stage<L> stage, const Activated *gate,
                           row_statistic statistic) {
        const Row row(job, index, columns.first);
        const Cursor dx_row = row.in<L>(job.dx), dgate_row = row.in<L>(job.dgate);
        const auto r = static_cast<float>(statistic.r), c = static_cast<float>(statistic.c);
#pragma unroll
        for (int k = 0; k < L::count / 8; k++) {
            const Link<L> inputs{job, stage, k, gate + 8L * k};
            float xhat[8], dy[8], dx[8];
            inputs.read_x(xhat);
            inputs.read_dy(dy);
            inputs.start_dx(dx);
#pragma unroll
            for (int e = 0; e < 8; e++) {
                xhat[e] *= r;
                partial[8 * k + e] = fmaf(dy[e], xhat[e], partial[8 * k + e]);
                dx[e] = fmaf(fmaf(-xhat[e], c, dy[e] * scale[8 * k + e]), r, dx[e]);
            }
            if constexpr (L::gated) {
                float dgate[8];
                inputs.pass_gate(xhat, &scale[8 * k], dx, dgate);
                if (job.dgate.data) write_row(dgate_row, columns, dgate, 8 * k);
            }
            if (job.dx.data) write_row(dx_row, columns, dx, 8 * k);
        }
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
    const uint32_t thread = thread_in_block();
    auto *table = reinterpret_cast<float *>(shared_memory() + job.table_bytes);
    const uint32_t mine = thread / OCTET * octet_width + thread % OCTET * L::run;
    sync_block();
#pragma unroll
    for (int i = 0; i < L::count; i++)
        (table + mine)[i / L::run * L::step + i % L::run] = partial[i];
    sync_block();

    const uint32_t span = place.slice_width(), end = job.grid.columns;
    for (uint32_t i = thread; i < span && place.slice_start() + i < end;
         i += blockDim.x * blockDim.y) {
        const uint32_t column = group_start(job) + place.slice_start() + i;
        const float sum =
            pairs<MAX_TEAMS>(0U, blockDim.y, [&](uint32_t team) { return table[team * span + i]; });
        if (job.partials) {
            store(job.partials + place.batch * job.full_width + column, sum);
        } else {
            store_dweight(job, column, sum);
        }
    }
}

/* Dtypes that are data, or a gate's values and slopes, take more registers than the largest block
 * leaves. */
template <class L>
constexpr int most_threads = L::dtype == RMS_DTYPE_NONE || L::gated ? MAX_THREADS / 2 : MAX_THREADS;

template <class L>
__global__ void __launch_bounds__(most_threads<L>, 1)
    backward_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    Team<L, true> team(job.grid);
    const Place<L> place(job.grid);
    Ring<L, RMS_BACKWARD> ring(job, place);
    Strip<L> strip(job, ring.columns);
    team.gather();

    for (; any_in_warp(ring.has_row()); ring.advance()) {
        const Stage<L> stage = ring.await_row();
        Activated gate[L::count] = {};
        if (ring.has_row()) stage.activate_gate(job, gate);
        const auto dot = [&](auto term) {
            Chains<decltype(term)> chains;
            if (ring.has_row()) strip.add_row(chains, stage, gate);
            return team.sum(chains.lanes);
        };
        row_statistic statistic =
            job.statistics ? load<row_statistic>(job.statistics + statistic_index(job, ring.row))
                           : backward_statistic(job, dot);
        if (any_in_warp(statistic.rescued)) {
            if (!job.statistics) redo_in_f64(job, dot, statistic);
            if (ring.has_row() && statistic.rescued) strip.rescue_row(ring.row, stage, statistic);
            load_scale(job, strip.columns, strip.scale); /* so that f64 can have its registers */
        }
        if (ring.at_last_row()) team.begin_leaving();
        if (!ring.has_row()) continue;
        if (job.terms) strip.store_terms(ring.row, stage, statistic);
        if (!statistic.rescued) strip.finish_row(ring.row, stage, gate, statistic);
    }
    if (job.dweight && !job.terms) store_partials<L>(job, place, strip.partial);
    team.leave();
}

/* One element of a block's partial row, from the terms that backward_rows left. */
DEVICE float chain_terms(const norm_job &job, int64_t block, int64_t column) {
    float partial = 0;
#pragma unroll
    for (int i = 0; i < MIN_BLOCK_ROWS; i++) {
        const int64_t row = block * MIN_BLOCK_ROWS + i;
        const float *terms = job.terms + 2 * row * job.full_width + column;
        const float dy = row < job.rows ? load<float>(terms) : 0;
        const float xhat = row < job.rows ? load<float>(terms + job.full_width) : 0;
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
    const bool inside = column < job.full_width;
    const Portion portion(inside ? job.partial_count : 0, job.column_threads, thread / span);

    await_earlier_kernels();

    constexpr int depth = 14; /* for the most blocks that there can be */
    auto *table = reinterpret_cast<float *>(shared_memory());
    if (job.terms) {
        table[thread] = long_pairs<float, 1, depth>(
            portion.first, portion.length, [&](int64_t i) { return chain_terms(job, i, column); });
    } else {
        table[thread] = long_pairs<float, PARTIALS_AT_ONCE, depth>(
            portion.first, portion.length,
            [&](int64_t i) { return load<float>(job.partials + i * job.full_width + column); });
    }
    sync_block();
    if (thread >= span || !inside) return;
    store_dweight(job, column, pairs<MAX_COLUMN_THREADS>(0, job.column_threads, [&](int i) {
                      return table[i * span + thread];
                  }));
}

} // namespace

#define ENTRY(L, ...) {"backward_rows<" #L ">", backward_rows<L>, most_threads<L>},
const kernel rms_cuda_backward_rows[] = {TILINGS(ENTRY)};
const kernel rms_cuda_add_partials = {"add_partials", add_partials, HELPER_THREADS};
