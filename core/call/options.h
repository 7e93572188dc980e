/* Which values a call's options may have, alone and together, whichever device gets the call. The
 * options that name axes depend on x's shape, so shape.h checks those. */
#ifndef CORE_CALL_OPTIONS_H
#define CORE_CALL_OPTIONS_H

#include "common/call.h"

rms_status check_options(const norm_call *call);

/* The checks that also apply to a convention, before there is any call. */
rms_status check_eps_and_offset(double eps, double weight_offset);
rms_status check_factor(double factor);
rms_status check_clamp(rms_statistic statistic, double eps);
rms_status check_choice(int option, double value);
rms_status check_groups(int64_t groups, int64_t width);

/* Whether an option has a value that changes a result, and so may need a feature. Besides 0, the
 * values that do not are one group, a factor of 1, and an early rounding to more than 16 bits. */
static inline bool has_effect(const call_options *options, int option) {
    if (!is_option_set(options, option)) return false;
    if (option == RMS_EARLY_ROUNDING) return rms_dtype_size(options->early_rounding) == 2;
    if (option == RMS_GROUPS) return options->groups != 1;
    if (option == RMS_FACTOR) return options->factor != 1;
    return true;
}

#endif
