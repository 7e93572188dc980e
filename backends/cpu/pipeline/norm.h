/* Runs the norm's stages on a tile, in whichever layout it has. */
#ifndef CPU_PIPELINE_NORM_H
#define CPU_PIPELINE_NORM_H

#include "tile.h"

INLINE range all_columns(const share *self) { return (range){0, self->plan->width}; }

/* Whether a forward's tile still has its input once it has been written. */
INLINE bool can_write_again(const norm_tile *norm) { return norm->out.address != norm->x.address; }

/* Sums a tile with this stage, or with the one for channels-first tiles. */
void sum_rows(const share *self, sum_stage *stage, const norm_tile *norm);

/* Computes the share's row values from the sums that it holds, and marks the rows to rescue. */
void finish_sums(share *self, const norm_tile *norm);

/* Writes some columns of a tile that has no rescued row, and moves `stack` past its rows. */
void write_columns(const share *self, const tile *written, range columns, partial_stack *stack);

/* Writes all of a tile that has rescued rows. */
void write_with_rescues(share *self, const tile *written);

/* Sums and writes all of a tile of a call in f64. */
void compute_in_f64(share *self, const tile *computed);

/* Stores x_hat alone, for the rescued rows of a forward's tile, or for all rows in a call in f64.
 */
void write_x_hat_in_f64(const share *self, norm_tile norm, lines x_hat);

#endif
