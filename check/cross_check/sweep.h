/* A sweep takes a caller's call through its rows once, in pieces and in the order of a row_walk.
 * This module describes the call as a case in each direction, and gets each piece's inputs. */
#ifndef CHECK_CROSS_CHECK_SWEEP_H
#define CHECK_CROSS_CHECK_SWEEP_H

#include "check/cases/arrays.h"
#include "check/compare/reader.h"
#include "check/cross_check/row_walk.h"

typedef struct call_sweep {
    const norm_call *call; /* This has been resolved, and is borrowed. */
    tensor_source source;
    row_walk walk;
    case_spec forward, backward;
    int64_t rows_per_piece; /* No piece has more. */
} call_sweep;

/* The sums of `reduced_output` come one after the other. Backward lacks any reduced output whose
 * sums are of other rows. */
call_sweep sweep_for(const norm_call *call, const call_shape *shape, tensor_source source,
                     rms_role reduced_output);

static inline case_spec piece_at(const call_sweep *sweep, const case_spec *whole,
                                 int64_t first_row) {
    return piece_of_case(*whole, first_row, sweep->rows_per_piece);
}

/* Reads each input of a piece that the caller gave, and that `inputs` still lacks. */
rms_status read_inputs(const call_sweep *sweep, const case_spec *piece, host_arrays *inputs);

/* Backward takes the sum that forward stored as its x. */
static inline bool is_stored_sum(const call_sweep *sweep, rms_role role) {
    return role == RMS_X && has_operand(&sweep->forward, RMS_SUM);
}

/* Runs the piece of forward that starts at this row on `device`, and leaves its sum in `inputs` as
 * backward's x. */
rms_status compute_stored_sum(const call_sweep *sweep, rms_device *device, int64_t first_row,
                              host_arrays *inputs);

#endif
