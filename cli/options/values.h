/* Parsers for the values of flags.
 *
 * Each returns a valid value, or else exits with a usage error that names the flag and quotes what
 * was typed. `flag` is the flag's name without its dashes. */
#ifndef CLI_OPTIONS_VALUES_H
#define CLI_OPTIONS_VALUES_H

#include <rmsnorm/tensor.h>

#include "cli/options/flag.h"

/* A finite number. One that is too small for a double is refused, and not read as zero. */
double parse_number(const char *flag, const char *text);

int64_t parse_integer(const char *flag, const char *text, int64_t lowest, int64_t highest);

/* Reads positive sizes that have one of the separators between them. Unlike the other functions,
 * this one returns false if the text is bad. */
bool read_shape(const char *text, const char *separators, rms_shape *shape);

/* The value of --shape, such as "32x4096", with two or more dimensions. */
rms_shape parse_shape(const char *text);

/* The short names of the dtypes. The list ends with NULL. */
extern const char *const dtype_names[];

rms_dtype parse_dtype(const char *flag, const char *text);

/* The index of one of the flag's choices. */
int parse_choice(const flag_info *flag, const char *text);

/* The value of an option of <rmsnorm/args.h>. For a boolean, `text` is NULL and the value is 1. */
double parse_option_value(int option, const char *text);

/* That value as rms_args stores it. The two differ only for a channel axis of 0: to the library it
 * would mean none, so it is counted from the end of X. */
double option_value_for_x(int option, double parsed, rms_shape x);

/* --rounding is the command's shorthand for the option early_rounding, and needs no dtype. */
typedef enum rounding_flag {
    ROUNDING_NOT_GIVEN,
    ROUNDING_ONCE,
    ROUNDING_BEFORE_WEIGHT
} rounding_flag;

/* Describes --rounding, for the table of a command that has it. */
flag_info describe_rounding(int key, help_section section);

rounding_flag parse_rounding(const flag_info *flag, const char *text);

#endif
