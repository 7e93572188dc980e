/* Serves a call in which only some operands are channels-first, such as an image whose result is to
 * be row-major. It also serves any channels-first call in f64.
 *
 * Each thread works through its rows in slabs, which are as many as fit in its own cache. It
 * transposes a slab of each channels-first input into a row-major copy, computes the slab's tiles
 * on the copies, and transposes the copies of the channels-first outputs back. So memory is still
 * read and written only once. */
#ifndef CPU_PIPELINE_TRANSPOSED_H
#define CPU_PIPELINE_TRANSPOSED_H

#include "tile.h"

/* Fills the copies of the inputs with the first slab of these rows, and returns that slab. */
range begin_slab(share *self, range rows);

/* Writes the copies of the outputs to the caller's tensors. */
void end_slab(const share *self, range slab);

#endif
