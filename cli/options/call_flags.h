/* The flags that describe a call: its inputs, its options, its dtypes and a model's layer.
 *
 * This module only records what was typed, and refuses flags that make no sense together. It opens
 * no file: cli/input/input_call.h makes a call out of the record. */
#ifndef CLI_OPTIONS_CALL_FLAGS_H
#define CLI_OPTIONS_CALL_FLAGS_H

#include <rmsnorm/args.h>

#include "cli/options/values.h"

/* A field is NULL or 0 if its flag was not given. */
typedef struct call_flags {
    bool any_given;
    const char *files[RMS_ROLES]; /* of the inputs, as FILE or FILE:NAME; the command sets X's */
    rms_dtype output_dtypes[RMS_ROLES];
    bool option_given[RMS_OPTIONS];
    double options[RMS_OPTIONS]; /* as parse_option_value gives them */
    rounding_flag rounding;
    const char *model, *layer;
    rms_dtype input_dtype, weight_dtype, bias_dtype;
} call_flags;

/* Adds the flags of forward, and those of backward too if `with_backward` is set. */
void add_call_flags(flag_list *list, bool with_backward);

/* Records one of those flags. Start from zeros. */
void record_call_flag(call_flags *flags, const flag_info *flag, const char *text);

/* Exits with a usage error if the recorded flags make no sense together. */
void check_call_flags(const call_flags *flags);

/* The dtype that an input is converted to as it loads, or RMS_DTYPE_NONE. */
rms_dtype conversion_of(const call_flags *flags, rms_role input);

/* Makes --output-dtype count for dx, which has no flag of its own. */
void apply_output_dtype_to_dx(call_flags *flags);

#endif
