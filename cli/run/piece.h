/* Walks a call through its files a piece at a time. A piece is a range of whole rows.
 *
 * Rows are normalized independently, so the outputs of the pieces have the bits of one call on the
 * whole tensor. Reduced outputs are the exception, and this module leaves them to its caller. */
#ifndef CLI_RUN_PIECE_H
#define CLI_RUN_PIECE_H

#include <rmsnorm/args.h>

#include "cli/input/input_call.h"

/* Start from zeros, which is the place before the first piece. */
typedef struct call_piece {
    int64_t first, count; /* its elements, by their row-major index in X */
    rms_shape shape;
    bool is_last;
    rms_args args;                /* the call on these rows */
    rms_tensor *owned[RMS_ROLES]; /* those of its tensors that last only as long as the piece */
} call_piece;

/* Releases the current piece, moves on to the next, and reads that one's inputs. An X without rows
 * has one piece, which is empty. */
rms_status piece_read_next(call_piece *piece, input_call *call);

/* Makes an output a view of these rows of `whole`, which is packed and has X's shape. */
rms_status piece_view_output(call_piece *piece, rms_role output, const rms_tensor *whole);

/* Gives an output memory. `expendable` is RMS_NO_ROLE, or an input that nothing will read after
 * this output is computed. In a very large piece, the output then takes that input's place. */
rms_status piece_allocate_output(call_piece *piece, rms_role output, rms_role expendable);

/* Runs the call. It first allocates the outputs that still lack memory, but for reduced ones. */
rms_status piece_run(call_piece *piece, rms_direction direction);

void piece_release(call_piece *piece);

/* Whether a resolved call has this role among its outputs in this direction. */
bool yields_output(const rms_args *args, rms_direction direction, rms_role role);

#endif
