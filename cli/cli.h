/* What the subcommands share. A subcommand is one file with one function, listed in main.c. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <argp.h>
#include <jansson.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/rmsnorm.h>

enum { CLI_FINE = 0, CLI_DIFFERENT = 1, CLI_FAILED = 2 };

/* Each returns the exit status. argv[0] is "rmsnorm NAME". */
int cli_backends(int argc, char **argv);
int cli_backward(int argc, char **argv);
int cli_bench(int argc, char **argv);
int cli_check(int argc, char **argv);
int cli_conform(int argc, char **argv);
int cli_demo(int argc, char **argv);
int cli_diff(int argc, char **argv);
int cli_forward(int argc, char **argv);
int cli_layers(int argc, char **argv);

/* --- options.c --- */

/* Forward's options as they were typed. One that was not is NULL, NaN, false or RMS_DTYPE_NONE. */
typedef struct cli_norm_options {
    bool any; /* at least one was typed */
    const char *weight, *residual, *model, *layer;
    double eps, weight_offset;
    bool has_axis, has_rounding;
    int32_t axis;
    rms_rounding rounding;
    rms_dtype input_dtype, weight_dtype, output_dtype, sum_dtype, rounding_dtype;
} cli_norm_options;

typedef struct cli_options {
    const char *backend;   /* CLI_BACKEND; NULL leaves the choice to RMSNORM_BACKEND */
    bool json;             /* CLI_JSON */
    cli_norm_options norm; /* CLI_NORM */
} cli_options;

enum { CLI_BACKEND = 1 << 0, CLI_JSON = 1 << 1, CLI_NORM = 1 << 2 };

/* Parses a subcommand's own options and arguments into `input`, and returns the shared ones that
 * `groups` allows. It exits after --help or a usage error. */
cli_options cli_parse(const struct argp *own, void *input, unsigned groups, int argc, char **argv);

/* For parsers: prints the message and a pointer to --help, and exits. */
RMS_PRINTF(2)
_Noreturn void cli_usage_error(const struct argp_state *state, const char *format, ...);

/* The value of `option`, or a usage error that names it. A number is finite. */
double cli_parse_number(const struct argp_state *state, const char *option, const char *text);
int64_t cli_parse_integer(const struct argp_state *state, const char *option, const char *text,
                          int64_t least, int64_t most);
rms_dtype cli_parse_dtype(const struct argp_state *state, const char *option, const char *text);

/* --- inputs.c --- */

/* Opens FILE or FILE:NAME. `name` points into the argument, or is NULL. */
rms_status cli_open_tensor(const char *argument, rms_file **file, const char **name);
/* rms_file_load, with errors that say what to type. */
rms_status cli_load_entry(const rms_file *file, const char *name, rms_device *device,
                          rms_dtype dtype, rms_tensor **tensor);
/* Loads FILE or FILE:NAME, and nothing for NULL. RMS_DTYPE_NONE keeps its dtype. */
rms_status cli_load_tensor(const char *argument, rms_device *device, rms_dtype dtype,
                           rms_tensor **tensor);
/* Fails if the argument, which may be NULL, names the file that `output` would replace. */
rms_status cli_keep_input(const char *argument, const char *output);

/* X and forward's options, with the model's conventions and all defaults filled in. */
typedef struct cli_norm {
    rms_tensor *x, *weight, *residual; /* the last two may be NULL */
    int32_t normalized_rank;           /* at least 1 */
    double eps, weight_offset;
    rms_dtype early_rounding, y_dtype;
    rms_dtype sum_dtype; /* of what is normalized: x's without a residual */
    rms_model *model;    /* NULL without --model */
} cli_norm;

/* Release `norm` whether or not this succeeds. */
rms_status cli_norm_load(const cli_norm_options *options, const char *x, rms_device *device,
                         cli_norm *norm);
void cli_norm_release(cli_norm *norm);

/* --- print.c --- */

/* CLI_FINE for RMS_OK. Otherwise prints rms_last_error() and returns CLI_FAILED, so call it before
 * you release anything. To fail in your own words: cli_status(rms_set_error(...)). */
int cli_status(rms_status status);

typedef struct cli_text {
    char text[4096];
} cli_text;

/* Text from a file, a plugin or a user, with control characters and stray bytes as \xNN:
 * printf("%s", cli_safe(name).text). Longer text ends in "...". */
cli_text cli_safe(const char *text);

/* JSON values for json_pack's "o". NULL text is null, and stray bytes become \xNN. A number that
 * JSON lacks is the string "nan", "inf" or "-inf". */
json_t *cli_json_text(const char *text);
json_t *cli_json_number(double value);
json_t *cli_json_shape(rms_shape shape);
/* Gives `item` to the list. On failure the list becomes NULL, which fails the whole report. */
void cli_json_append(json_t **list, json_t *item);
/* Prints and releases a report. NULL, as Jansson returns when out of memory, is a failure. */
rms_status cli_print_json(json_t *report);

/* Rewrites one line on stderr, if that is a terminal. Clear it before you print anything else. */
RMS_PRINTF(1) void cli_progress(const char *format, ...);
void cli_progress_clear(void);

#endif
