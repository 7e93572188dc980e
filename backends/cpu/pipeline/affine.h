/* Takes a tile through "The epilogue" of docs/reference/numerics.md: a factor, a bias and an
 * activation. It also serves a modulated forward, since it can take another weight for each row.
 *
 * Forward has the affine stage in place of the write stage. Backward turns dy into the gradient
 * that a plain norm expects, and adds up dbias, before the norm's own stages run:
 *
 *   forward    x, rstd --affine--> z --SiLU--> y
 *   backward   x, rstd --affine--> z;  dy * slope(z) --> dbias;  that * factor --> the NORM buffer
 *
 * z exists only with an activation, and only for a few lines at a time. Rescued rows and calls in
 * f64 have no rstd in f32. For such a tile, x_hat is first stored in the NORM buffer. Backward
 * overwrites each line there once it has that line's z. */
#ifndef CPU_PIPELINE_AFFINE_H
#define CPU_PIPELINE_AFFINE_H

#include "tile.h"

/* Writes y. Unless the call is in f64, the tile's sums must be finished. */
void write_affine(const share *self, const tile *written);

/* Backward's part, which may overwrite the share's row values. */
void undo_affine(share *self, const tile *in);

#endif
