/* Rows of an f64 call whose squares or products could leave f64's range. They are computed in quad.
 */
#ifndef CPU_EXTREME_H
#define CPU_EXTREME_H

#include "kernels.h"

bool is_extreme(const share *work, int64_t index);

/* Writes the row's y, or its dx and its terms of dweight. A residual's sum is stored already. */
void extreme_row(const share *work, int64_t index);

#endif
