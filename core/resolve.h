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

/* An option as a backend gets it: rounding early to more than 16 bits changes nothing. */
static inline double effective_option(const rms_args *args, int option) {
    const double value = args->options[option];
    return option == RMS_EARLY_ROUNDING && rms_dtype_size((rms_dtype)value) > 2 ? 0 : value;
}

#endif
