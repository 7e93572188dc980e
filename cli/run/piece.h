/* A *piece* is the part of a call that belongs to one box of X, which holds whole rows. It has the
 * matching part of every other operand, such as the rows of a modulated weight that it uses.
 *
 * Rows are normalized independently, so the outputs of the pieces have the bits of one call on the
 * whole tensor. A reduced output has them only if the piece holds all rows that it sums.
 *
 * The pieces of a call reuse one buffer for each role. So an operand that was read or allocated
 * lasts only until that is next done for the same role. */
#ifndef CLI_RUN_PIECE_H
#define CLI_RUN_PIECE_H

#include <rmsnorm/args.h>

#include "cli/input/box.h"
#include "cli/input/input_call.h"

typedef struct call_piece {
    input_call *call;
    tensor_box box;               /* of X */
    rms_args args;                /* the call on these rows */
    rms_tensor *owned[RMS_ROLES]; /* the references that the piece releases */
} call_piece;

/* Returns a piece that has the call's options and dtypes, and no tensors yet. */
call_piece piece_of(input_call *call, tensor_box box);

/* This lets a piece be SCOPED. */
void release_call_piece(call_piece *piece);

/* The part of an operand that belongs to the piece. */
tensor_box piece_box(const call_piece *piece, rms_role role);

/* Read one input, or each input of the call that the piece still lacks. */
rms_status piece_read(call_piece *piece, rms_role input);
rms_status piece_read_inputs(call_piece *piece);

/* Gives the piece a view of each tensor that it lacks, and that a larger piece around it has. */
rms_status piece_view_tensors(call_piece *piece, const call_piece *outer);

/* Gives an output memory. `expendable` is RMS_NO_ROLE, or an input that nothing will read after
 * this output is computed. In a very large piece, the output then takes that input's place. */
rms_status piece_allocate_output(call_piece *piece, rms_role output, rms_role expendable);

/* Runs the call. It first allocates the outputs that still lack memory, but for reduced ones. */
rms_status piece_run(call_piece *piece, rms_direction direction);

#endif
