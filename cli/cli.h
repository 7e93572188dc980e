/* What the subcommands share. A subcommand is one file with one function, listed in main.c. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <argp.h>
#include <jansson.h>
#include <rmsnorm/args.h>
#include <rmsnorm/explain.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/rmsnorm.h>

#include "common/call.h"
#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

enum { CLI_FINE = 0, CLI_DIFFERENT = 1, CLI_FAILED = 2 };

/* The exit status for a verdict. "Cannot judge" has the same one as an error. */
static inline int cli_verdict(bool passed, bool inconclusive) {
    return passed ? CLI_FINE : inconclusive ? CLI_FAILED : CLI_DIFFERENT;
}

/* Each returns the exit status. argv[0] is "rmsnorm NAME". */
int cli_backends(int argc, char **argv);
int cli_backward(int argc, char **argv);
int cli_bench(int argc, char **argv);
int cli_check(int argc, char **argv);
int cli_conform(int argc, char **argv);
int cli_demo(int argc, char **argv);
int cli_diff(int argc, char **argv);
int cli_explain(int argc, char **argv);
int cli_forward(int argc, char **argv);
int cli_layers(int argc, char **argv);

/* --- options.c --- */

/* The flag that names an input's file or an output's dtype, or that sets an option; else NULL. */
const char *role_flag(rms_role role);
const char *option_flag(int option);

/* A call's options as they were typed. Those left out are NULL or 0. */
typedef struct cli_call_options {
    bool any;                     /* at least one was typed */
    const char *files[RMS_ROLES]; /* of the inputs */
    const char *output;           /* the file to be written, which must not be an input */
    rms_args values;              /* of the options, and the dtypes of the outputs */
    bool typed[RMS_OPTIONS];
    const char *model, *layer;
    enum { CLI_ONCE = 1, CLI_BEFORE_WEIGHT } rounding;
    rms_dtype input_dtype, weight_dtype;
    const char *raw_dtypes[RMS_ROLES], *raw_shape_text; /* CLI_RAW: each is T or FILE=T */
    int raw_count;
    rms_shape raw_shape;
} cli_call_options;

typedef struct cli_options {
    const char *backend;   /* CLI_BACKEND; NULL leaves the choice to RMSNORM_BACKEND */
    bool json;             /* CLI_JSON */
    const char *picture;   /* CLI_PICTURE */
    cli_call_options call; /* CLI_FORWARD, and CLI_BACKWARD for what only that direction has */
} cli_options;

enum {
    CLI_BACKEND = 1 << 0,
    CLI_JSON = 1 << 1,
    CLI_FORWARD = 1 << 2,
    CLI_RAW = 1 << 3, /* comes with CLI_FORWARD */
    CLI_PICTURE = 1 << 4,
    CLI_BACKWARD = 1 << 5
};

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
/* For an option of args.h, by its number. */
double cli_parse_option(const struct argp_state *state, int number, const char *text);
rms_dtype cli_parse_dtype(const struct argp_state *state, const char *option, const char *text);
/* True for before-weight, and false for once. */
bool cli_parse_rounding(const struct argp_state *state, const char *text);

/* --- input.c --- */

/* A tensor in a file, which is read as its pieces are needed. */
typedef struct cli_input {
    rms_file *opened; /* ours to release; NULL if `file` is borrowed */
    const rms_file *file;
    const rms_file_entry *entry;
    rms_tensor *outline; /* NULL for an input that was not given */
    rms_tensor *whole;   /* its values, once they are held */
} cli_input;

/* A tensor that has a device, a dtype and a shape, but the memory of one element. */
rms_status cli_outline(rms_device *device, rms_dtype dtype, rms_shape shape, rms_tensor **outline);
/* Opens FILE or FILE:NAME. `name` points into the argument, or is NULL. A raw file must have the
 * whole of --raw-shape. */
rms_status cli_open_file(const char *argument, const cli_call_options *options, rms_file **file,
                         const char **name);
/* These two fill a zeroed input; close it even if they fail. RMS_DTYPE_NONE keeps the stored dtype.
 * The first borrows the file. The second takes FILE or FILE:NAME, and does nothing for NULL. */
rms_status cli_input_find(const rms_file *file, const char *name, rms_device *device,
                          rms_dtype dtype, cli_input *input);
rms_status cli_input_open(const char *argument, const cli_call_options *options, rms_device *device,
                          rms_dtype dtype, cli_input *input);
/* Fails if the input for this role is a raw file whose size may be due to a wrong --raw-dtype. */
rms_status cli_input_check_raw(const cli_input *input, const cli_call_options *options,
                               rms_role role);
/* Gives an input this shape if that is its own but for ones and flattening. */
rms_status cli_input_reshape(cli_input *input, rms_shape shape);
/* Likewise, to the shape that an operand has beside this X. */
rms_status cli_input_follow(cli_input *input, const cli_input *x, bool has_rows);
void cli_input_close(cli_input *input);
/* The elements from row-major index `first` on. Reading a part moves the progress line. */
rms_status cli_input_read(cli_input *input, int64_t first, rms_shape shape, rms_tensor **piece);
/* Reads all the values into `whole`. Later pieces are views of it. */
rms_status cli_input_hold(cli_input *input);
/* If a device lacks a dtype, extends the error with the options that convert. */
rms_status cli_offer_conversion(rms_status status);
/* Fails if the options' output would replace this file. */
rms_status cli_keep_input(const char *path, const cli_call_options *options);

/* --- call.c --- */

typedef struct cli_call {
    cli_input inputs[RMS_ROLES];
    rms_args args;    /* resolved, with the weight itself and the outlines of the other inputs */
    rms_model *model; /* NULL without --model */
} cli_call;

/* Close `call` whether or not this succeeds. */
rms_status cli_call_open(const cli_call_options *options, rms_device *device, cli_call *call);
void cli_call_close(cli_call *call);

/* --- arguments.c --- */

/* All that follows X in a command that reproduces the results. NULL if out of memory. */
json_t *cli_arguments(const cli_call_options *typed, const cli_call *call,
                      const rms_explanation *e);
/* Prints a space, and the word quoted for a shell. */
void cli_print_word(const char *word);

/* --- picture.c --- */

typedef struct cli_panel {
    const char *title;
    const rms_error_map *map;
} cli_panel;

/* Gives the refusal that writing to this path would give, before there is anything to draw. */
rms_status cli_check_picture(const char *path);
rms_status cli_write_picture(const char *path, const cli_panel *panels, int count);
/* Those of the roles' maps that were filled in. */
rms_status cli_picture_outputs(const char *path, const rms_error_map *maps);

/* --- timing.c: times one call on one device, turn by turn with a copy of the same size --- */

typedef struct workload {
    rms_shape shape;
    rms_dtype dtype;
    bool backward;
    rms_dtype weight_dtype; /* RMS_DTYPE_NONE for x's */
    double weight_offset;
    bool early_rounding, residual, gate;
    rms_gate_order gate_order;
    int64_t groups;
} workload;

typedef struct timing {
    double seconds, low, high; /* the median and the quartiles */
    double rate, copy_rate;    /* bytes read and written in a second */
    bool is_host;
} timing;

rms_status time_workload(rms_device *device, const workload *load, timing *result);

/* --- conform_child.c: runs the suite in a child, so that a crash or a hang becomes a report --- */

typedef struct conform_request {
    const char *backend;
    int32_t case_number;
    bool quick;
    int64_t timeout; /* in seconds, for one case */
} conform_request;

typedef struct conform_run {
    rms_conform_report report;
    char device[128]; /* its name; "" if it never opened */
    rms_device_info info;
    bool finished;  /* the last case is done */
    char crash[96]; /* "crashed (Segmentation fault)", "hung (...)"; "" if there was none */
} conform_run;

/* Fails if the backend cannot be opened or the suite cannot run. */
rms_status conform_supervise(const conform_request *asked, conform_run *run);

/* --- diff_report.c: shows one difference. `shape` turns its worst index into coordinates --- */

void print_difference(const char *name, const rms_difference *difference, rms_shape shape);
json_t *difference_json(const rms_difference *difference, rms_shape shape);
rms_shape worst_coordinates(const rms_difference *difference, rms_shape shape);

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

/* --- progress.c --- */

/* Rewrites one line on stderr, if that is a terminal. Clear it before you print anything else. */
RMS_PRINTF(1) void cli_progress(const char *format, ...);
/* Names the current work. The line shows it, starting one second after the first call. */
RMS_PRINTF(1) void cli_stage(const char *format, ...);
void cli_stage_advance(int64_t done, int64_t total);
void cli_progress_clear(void);

#endif
