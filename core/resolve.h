/* What a call means, whichever device gets it. */
#ifndef CORE_RESOLVE_H
#define CORE_RESOLVE_H

#include "tensor.h"

/* How x falls into rows. */
typedef struct row_split {
    int32_t normalized_rank;
    int64_t rows, width;
} row_split;

/* Refuses what only a later version has. */
rms_status check_args_known(const rms_args *args);

/* Checks the options, and the shapes of the tensors that are there. */
rms_status resolve_shapes(const rms_args *args, row_split *split);

rms_status check_eps_and_offset(double eps, double weight_offset);

/* A checked convention of this version, from a caller's of `size` bytes. */
rms_status read_convention(size_t size, const rms_convention *given, rms_convention *convention);

/* rms_args_follow, for a checked convention. */
rms_status follow_convention(rms_args *args, const rms_convention *rules);

/* An option that changes nothing counts as 0: one group, or rounding early to over 16 bits. */
static inline double effective_option(const rms_args *args, int option) {
    const double value = args->options[option];
    if (option == RMS_EARLY_ROUNDING && rms_dtype_size((rms_dtype)value) > 2) return 0;
    return rms_options[option].type == RMS_AS_COUNT && value == 1 ? 0 : value;
}

rms_status check_groups(double groups, int64_t width);

#endif
