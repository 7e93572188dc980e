/* What a call means, whichever device gets it: whether its options and shapes are valid, how x
 * falls into rows, and which dtypes its outputs have by default. Nothing here reads a device. */
#ifndef CORE_CALL_RESOLVE_H
#define CORE_CALL_RESOLVE_H

#include "common/call.h"

/* Checks the options, and the shapes of the tensors that are present. */
rms_status resolve_shape(const norm_call *call, call_shape *shape);

/* Returns the options with those that change nothing set to 0, so that they need no feature. Those
 * are one group, a factor of 1, and an early rounding to more than 16 bits. */
static inline call_options effective_options(call_options options) {
    if (rms_dtype_size(options.early_rounding) > 2) options.early_rounding = RMS_DTYPE_NONE;
    if (options.groups == 1) options.groups = 0;
    if (options.factor == 1) options.factor = 0;
    return options;
}

/* Makes the options name the normalized axes outright, so that they depend on no operand's rank. */
static inline void fix_axes(const call_shape *shape, call_options *options) {
    if (options->channel_axis) {
        options->channel_axis = shape->first_row_axis - shape->outer_rank - 1;
    } else {
        options->normalized_rank = shape->normalized_rank;
    }
}

/* The parts of resolve_shape that a module also applies to its convention, before any call. */
rms_status check_eps_and_offset(double eps, double weight_offset);
rms_status check_factor(double factor);
rms_status check_clamp(rms_statistic statistic, double eps);
rms_status check_choice(int option, double value);
rms_status check_groups(int64_t groups, int64_t width);

/* Returns the error for an axis that x does not have. */
rms_status refuse_axis(const rms_shape *x, double axis);

#endif
