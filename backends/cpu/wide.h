/* Rows computed in f64, one element at a time: the rescued rows of docs/numerics.md, and every row
 * of a call with an f64 operand. They differ only in whether results pass through f32. */
#ifndef CPU_WIDE_H
#define CPU_WIDE_H

#include "kernels.h"

/* Writes a row's y, or its dx and its terms of dweight. A residual's sum is stored already. */
void wide_row(const share *work, int64_t index);

/* All of a share of an f64 call. */
void wide_share(const share *work);

/* Whether g and x are both nonzero anywhere in the row. */
bool row_has_products(const share *work, int64_t index);

#endif
