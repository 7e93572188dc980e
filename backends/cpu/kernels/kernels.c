/* Gathers the stages into one table. The build names the table in KERNELS. */
#include "kernels.h"

#include "affine.h"
#include "channels_first/sum.h"
#include "channels_first/write.h"
#include "dbias.h"
#include "dweight.h"
#include "f64/norm.h"
#include "formats.h"
#include "gate.h"
#include "rescue.h"
#include "residual.h"
#include "rstd.h"
#include "scale.h"
#include "transpose.h"

static void end_streaming(void) { vec_end_stream(); }

const cpu_kernels KERNELS = {
    .choose_stages = choose_stages,
    .add_residual_and_sum = add_residual_and_sum,
    .fold = fold,
    .compute_rstd = compute_rstd,
    .sum_channels_first = sum_channels_first,
    .write_channels_first = write_channels_first,
    .add_residual = add_residual,
    .activate = activate,
    .multiply = multiply,
    .affine = affine,
    .flushing_affine = VEC_FLUSHES_BF16 ? flushing_affine : NULL,
    .add_to_dbias = add_to_dbias,
    .transpose = transpose,
    .prepare_scale = prepare_scale,
    .add_partial = add_partial,
    .write_dweight = write_dweight,
    .needs_rescue = needs_rescue,
    .compute_rescued_row = compute_rescued_row,
    .compute_f64_row = compute_f64_row,
    .has_extreme_scale = has_extreme_scale,
    .end_streaming = end_streaming,
    .forward_prefetch_bytes = VEC_IS_ONE_REGISTER ? 2 * PREFETCH_BYTES : PREFETCH_BYTES,
};
