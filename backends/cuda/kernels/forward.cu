/* Forward. The rows travel to shared memory while the weight travels to registers. */
#include "stages.cuh"
#include "statistic.cuh"

namespace {

template <class L> using Stage = StagedRow<L, RMS_FORWARD>;

/* Link k of x or, with a residual, the sum as it is stored. */
template <class L>
DEVICE void read_input(const norm_job &job, Stage<L> stage, int k, float (&x)[8]) {
    stage.x.read(k, x);
    if (!job.addend.data) return;
    float residual[8];
    stage.addend.read(k, residual);
#pragma unroll
    for (int e = 0; e < 8; e++) x[e] += residual[e];
    with_row_format<L>(job.sum.dtype, [&](auto format) { round_to(format, x); });
}

template <class Term, class L>
DEVICE void add_row(const norm_job &job, Chains<Term> &chains, Stage<L> stage,
                    const Activated *gate) {
    constexpr int links = L::count / 8;
    /* Sums in f64 are rare. A real loop keeps them small, but cannot index the gate's registers. */
#pragma unroll(sizeof(typename Term::Sum) == 4 || L::gated ? links : 1)
    for (int k = 0; k < links; k++) {
        float x[8];
        read_input(job, stage, k, x);
        if (has_gate<L>(job, RMS_GATE_BEFORE)) apply_gate(x, gate + 8L * k);
#pragma unroll
        for (int e = 0; e < 8; e++) chains.add(e, x[e], 0);
    }
}

template <class L>
DEVICE void finish_row(const norm_job &job, Row row, Columns<L> columns, Stage<L> stage,
                       const float (&scale)[L::count], const Activated *gate,
                       row_statistic statistic) {
    const Cursor y = row.in<L>(job.y), sum = row.in<L>(job.sum);
#pragma unroll
    for (int k = 0; k < L::count / 8; k++) {
        float values[8];
        read_input(job, stage, k, values);
        if (job.addend.data) write_row(sum, columns, values, 8 * k);
        if (has_gate<L>(job, RMS_GATE_BEFORE)) apply_gate(values, gate + 8L * k);
        normalize(values, statistic);
        if (job.early_rounding)
            with_format(job.early_rounding, [&](auto format) { round_to(format, values); });
#pragma unroll
        for (int e = 0; e < 8; e++) values[e] *= scale[8 * k + e];
        if (has_gate<L>(job, RMS_GATE_AFTER)) {
            if (job.gate_rounding)
                with_format(job.gate_rounding, [&](auto format) { round_to(format, values); });
            apply_gate(values, gate + 8L * k);
        }
        write_row(y, columns, values, 8 * k);
    }
}

template <class L>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    forward_rows(const __grid_constant__ kernel_job launch) {
    const norm_job &job = launch.norm;
    Team<L> team(job.grid);
    Ring<L, RMS_FORWARD> ring(job, Place<L>(job.grid));
    float scale[L::count];
    load_scale(job, ring.columns, scale);
    team.gather();

    for (; any_in_warp(ring.has_row()); ring.advance()) {
        const Stage<L> stage = ring.await_row();
        Activated gate[L::count] = {};
        if (ring.has_row()) stage.activate_gate(job, gate);
        const auto dot = [&](auto term) {
            Chains<decltype(term)> chains;
            if (ring.has_row()) add_row(job, chains, stage, gate);
            return team.sum(chains.lanes);
        };
        const row_statistic statistic =
            job.statistics ? load<row_statistic>(job.statistics + statistic_index(job, ring.row))
                           : forward_statistic(job, dot);
        if (ring.at_last_row()) team.begin_leaving();
        if (ring.has_row())
            finish_row(job, Row(job, ring.row, ring.columns.first), ring.columns, stage, scale,
                       gate, statistic);
    }
    team.leave();
}

} // namespace

#define ENTRY(L, ...) {"forward_rows<" #L ">", forward_rows<L>, MAX_THREADS},
const kernel rms_cuda_forward_rows[] = {TILINGS(ENTRY)};
