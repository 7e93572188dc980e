/* Parsers for the values of flags, to be called from an argp parser.
 *
 * Each returns a valid value, or else exits with a usage error that names the flag and quotes what
 * was typed. `flag` is the flag's name without its dashes. */
#ifndef CLI_OPTIONS_VALUES_H
#define CLI_OPTIONS_VALUES_H

#include <argp.h>
#include <rmsnorm/tensor.h>

/* Prints the message and a pointer to --help, and exits with EXIT_ERROR. */
RMS_PRINTF(2) _Noreturn void usage_error(const struct argp_state *state, const char *format, ...);

/* A finite number. One that is too small for a double is refused, and not read as zero. */
double parse_number(const struct argp_state *state, const char *flag, const char *text);

int64_t parse_integer(const struct argp_state *state, const char *flag, const char *text,
                      int64_t lowest, int64_t highest);

/* The value of --shape, such as "32x4096", with two or more dimensions. This changes `text`. */
rms_shape parse_shape(const struct argp_state *state, char *text);

rms_dtype parse_dtype(const struct argp_state *state, const char *flag, const char *text);

/* The value of an option of <rmsnorm/args.h>. For a boolean, `text` is NULL and the value is 1. */
double parse_option_value(const struct argp_state *state, int option, const char *text);

/* That value as rms_args stores it. The two differ only for a channel axis of 0: to the library it
 * would mean none, so it is counted from the end of X. */
double option_value_for_x(int option, double parsed, rms_shape x);

/* --rounding is the command's shorthand for the option early_rounding, and needs no dtype. */
typedef enum rounding_flag {
    ROUNDING_NOT_GIVEN,
    ROUNDING_ONCE,
    ROUNDING_BEFORE_WEIGHT
} rounding_flag;

rounding_flag parse_rounding(const struct argp_state *state, const char *text);

#endif
