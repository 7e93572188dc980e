#include "check/cross_check/given_tensors.h"

#include "check/cross_check/sweep.h"
#include "check/cross_check/whole_sums.h"
#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

typedef struct sweep_run {
    check_tally *tally;
    const call_sweep *sweep;
    bool tallies_forward;
    both_results of_backward; /* The oracle carries its sums from piece to piece in this. */
    /* Each side's reduced outputs from one call on all rows, once a long sum has needed them. */
    host_arrays whole_sums[SIDES];
} sweep_run;

static void release_sweep_run(sweep_run *run) {
    release_both_results(&run->of_backward);
    for (int side = 0; side < SIDES; side++) release_host_arrays(&run->whole_sums[side]);
    run->tally->walk = NULL;
}

/* Both sides' backward gets the sum from the first side, so that they have the same inputs. */
static rms_status run_forward(const sweep_run *run, int64_t first_row, host_arrays *inputs) {
    const call_sweep *sweep = run->sweep;
    if (!run->tallies_forward) {
        if (!is_stored_sum(sweep, RMS_X)) return RMS_OK;
        return compute_stored_sum(sweep, run->tally->devices[0], first_row, inputs);
    }
    const case_spec piece = piece_at(sweep, &sweep->forward, first_row);
    SCOPED(both_results) results = {0};
    TRY(read_inputs(sweep, &piece, inputs));
    TRY(tally_case(run->tally, &piece, inputs, &results));
    use_sum_as_x(inputs, &results.outputs[0]);
    return RMS_OK;
}

static rms_status tally_piece(sweep_run *run, const case_spec *piece) {
    SCOPED(host_arrays) inputs = {0};
    TRY(run_forward(run, piece->first_row, &inputs));
    if (run->tally->report.forward_only) return RMS_OK;
    TRY(read_inputs(run->sweep, piece, &inputs));
    TRY(tally_case(run->tally, piece, &inputs, &run->of_backward));
    for (int side = 0; side < SIDES; side++) release_host_arrays(&run->of_backward.outputs[side]);
    return RMS_OK;
}

/* A long sum is one that spans several pieces. */
static bool ends_long_sum(const case_spec *piece, rms_role role) {
    return is_reduced(role) && continues_sums(piece, role) && ends_sums(piece, role);
}

/* `piece` has ended a long sum, so the oracle now knows what to expect of it. */
static rms_status tally_long_sum(sweep_run *run, const case_spec *piece, rms_role role) {
    if (!run->whole_sums[0].of[role])
        TRY(compute_whole_sums(run->sweep, run->tally->devices, run->whole_sums));
    both_results borrowed = run->of_backward;
    for (int side = 0; side < SIDES; side++) {
        borrowed.outputs[side] =
            arrays_at_row(&run->sweep->backward, &run->whole_sums[side], piece->first_row);
    }
    tally_output(run->tally, piece, role, &borrowed);
    return RMS_OK;
}

static rms_status tally_sweep(check_tally *tally, const call_sweep *sweep, bool tallies_forward) {
    SCOPED(sweep_run) run = {.tally = tally, .sweep = sweep, .tallies_forward = tallies_forward};
    tally->walk = &sweep->walk;
    for (int64_t row = 0; row < row_count(&sweep->backward);) {
        const case_spec piece = piece_at(sweep, &sweep->backward, row);
        TRY(tally_piece(&run, &piece));
        EACH_CASE_OUTPUT (role, &piece) {
            if (ends_long_sum(&piece, role) && !tally->report.forward_only)
                TRY(tally_long_sum(&run, &piece, role));
        }
        row += row_count(&piece);
    }
    return RMS_OK;
}

rms_status tally_given_tensors(check_tally *tally, norm_call call, tensor_source source) {
    call_shape shape;
    TRY(rms_call_resolve(&call, &shape));
    if (shape.rows == 0) {
        return FAIL(RMS_ERROR_ARGUMENT,
                    "x has shape %s, so there is nothing to compare; give it at least one row",
                    SHAPE_TEXT(rms_tensor_shape(call.tensors[RMS_X])));
    }
    TRY(check_row_width(shape.width));
    tally->report.cases = tally->report.forward_only ? 1 : 2; /* Each direction is a case. */

    call_sweep sweep =
        sweep_for(&call, &shape, source, call.tensors[RMS_WEIGHT] ? RMS_DWEIGHT : RMS_DBIAS);
    TRY(tally_sweep(tally, &sweep, true));
    if (tally->report.forward_only) return RMS_OK;
    if (!call.tensors[RMS_BIAS] || has_operand(&sweep.backward, RMS_DBIAS)) return RMS_OK;
    sweep = sweep_for(&call, &shape, source, RMS_DBIAS);
    sweep.backward = with_only_reduced_outputs(sweep.backward);
    return tally_sweep(tally, &sweep, false);
}
