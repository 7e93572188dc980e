/* Every optional input has a flag that takes no file. Every option has the flag that it has in
 * `explain`, so that both commands can be given the same ones. */
#include "cli/commands/inputs.h"

#include <rmsnorm/explain.h>
#include <rmsnorm/io.h>
#include <stdio.h>

#include "cli/options/command_line.h"
#include "cli/options/groups.h"
#include "cli/options/names.h"
#include "cli/options/values.h"
#include "cli/report/exit_status.h"
#include "cli/report/text.h"
#include "common/call.h"
#include "common/status.h"

typedef struct inputs_job {
    const char *output;
    rms_shape shape;
    rms_dtype dtype, weight_dtype;
    bool has_input[RMS_ROLES];
    bool option_given[RMS_OPTIONS];
    const char *option_texts[RMS_OPTIONS]; /* as typed; NULL for a flag that takes no value */
    double options[RMS_OPTIONS];
    const char *rounding;
} inputs_job;

/* --- Flags --- */

enum {
    KEY_SHAPE = FIRST_LONG_KEY,
    KEY_DTYPE,
    KEY_WEIGHT_DTYPE,
    KEY_NO_WEIGHT,
    KEY_ROUNDING,
    FIRST_ROLE_KEY,
    FIRST_OPTION_KEY = FIRST_ROLE_KEY + RMS_ROLES,
    END_OF_KEYS = FIRST_OPTION_KEY + RMS_OPTIONS
};

static const struct argp_option fixed_flags[] = {
    {"output", 'o', "OUT", .doc = "The file to write: .safetensors, or .npy for x alone"},
    {"shape", KEY_SHAPE, "ROWSxWIDTH",
     .doc = "Of x, with two or more dimensions (default 64x4096)"},
    {"dtype", KEY_DTYPE, "T", .doc = "f32 (the default), bf16, f16 or f64"},
    {"weight-dtype", KEY_WEIGHT_DTYPE, "T", .doc = "Of the weight and the bias (default: x's)"},
    {.doc = "The norm (an option of an input also adds that input):", .group = NORM_GROUP},
    {"no-weight", KEY_NO_WEIGHT, .doc = "Write no weight"},
    {"rounding", KEY_ROUNDING, "WHEN", .doc = "once (the default), or also before-weight"},
};
enum { FIXED_FLAG_COUNT = sizeof fixed_flags / sizeof *fixed_flags };

static const struct argp_option *list_flags(void) {
    /* argp ends the list at the first entry of zeros. */
    static struct argp_option list[FIXED_FLAG_COUNT + RMS_ROLES + RMS_OPTIONS + 1];
    int count = 0;
    for (; count < FIXED_FLAG_COUNT; count++) list[count] = fixed_flags[count];
    EACH_ROLE (r) {
        if (rms_roles[r].is_output || r == RMS_X || r == RMS_WEIGHT) continue;
        list[count++] = (struct argp_option){.name = role_flag(r).name,
                                             .key = FIRST_ROLE_KEY + (int)r,
                                             .doc = "Write this input too"};
    }
    EACH_OPTION (o) {
        const flag_info flag = option_flag(o);
        if (!flag.name) continue;
        list[count++] = (struct argp_option){.name = flag.name,
                                             .key = FIRST_OPTION_KEY + o,
                                             .arg = flag.value_name,
                                             .doc = flag.help};
    }
    return list;
}

static void record_option(const struct argp_state *state, int option, const char *text) {
    inputs_job *job = state->input;
    job->options[option] = parse_option_value(state, option, text);
    job->option_texts[option] = text;
    job->option_given[option] = true;
    if (rms_options[option].needs) job->has_input[rms_options[option].needs] = true;
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    inputs_job *job = state->input;
    switch (key) {
    case 'o': job->output = text; return 0;
    case KEY_SHAPE: job->shape = parse_shape(state, text); return 0;
    case KEY_DTYPE: job->dtype = parse_dtype(state, "dtype", text); return 0;
    case KEY_WEIGHT_DTYPE: job->weight_dtype = parse_dtype(state, "weight-dtype", text); return 0;
    case KEY_NO_WEIGHT: job->has_input[RMS_WEIGHT] = false; return 0;
    case KEY_ROUNDING:
        (void)parse_rounding(state, text);
        job->rounding = text;
        return 0;
    case ARGP_KEY_END:
        if (!job->output) usage_error(state, "-o OUT is missing");
        if (job->has_input[RMS_DSUM]) job->has_input[RMS_DY] = true;
        return 0;
    default:
        if (key < FIRST_ROLE_KEY || key >= END_OF_KEYS) return ARGP_ERR_UNKNOWN;
        if (key < FIRST_OPTION_KEY) {
            job->has_input[key - FIRST_ROLE_KEY] = true;
        } else {
            record_option(state, key - FIRST_OPTION_KEY, text);
        }
        return 0;
    }
}

/* --- The command that judges a result --- */

static void print_flag(const char *name, const char *value) {
    printf(" --%s", name);
    if (!value) return;
    putchar(' ');
    write_shell_word(stdout, value);
}

/* A file that holds only x may be a .npy file, whose tensor has no name. */
static void print_tensor(const inputs_job *job, const rms_dict *inputs, rms_role role) {
    putchar(' ');
    write_shell_word(stdout, job->output);
    if (rms_dict_count(inputs) > 1) printf(":%s", role_name(role));
}

static void print_next_step(const inputs_job *job, const rms_dict *inputs) {
    printf("Run the engine on these inputs, and then judge its result:\n  rmsnorm explain");
    print_tensor(job, inputs, RMS_X);
    printf(" RESULT");
    EACH_ROLE (r) {
        if (r == RMS_X || !job->has_input[r]) continue;
        print_flag(role_flag(r).name, NULL);
        print_tensor(job, inputs, r);
    }
    EACH_OPTION (o) {
        if (job->option_given[o]) print_flag(option_flag(o).name, job->option_texts[o]);
    }
    if (job->rounding) print_flag("rounding", job->rounding);
    putchar('\n');
}

/* --- The command --- */

static rms_args call_of_job(const inputs_job *job) {
    rms_args call = rms_args_defaults();
    EACH_ROLE (r) {
        if (!job->has_input[r]) continue;
        call.dtypes[r] = is_broadcast(r) && job->weight_dtype ? job->weight_dtype : job->dtype;
    }
    EACH_OPTION (o) {
        if (job->option_given[o])
            call.options[o] = option_value_for_x(o, job->options[o], job->shape);
    }
    return call;
}

static rms_status write_inputs(const inputs_job *job) {
    const rms_args call = call_of_job(job);
    rms_dict *inputs;
    TRY(rms_revealing_inputs(&call, job->shape, NULL, &inputs));
    const rms_status status = rms_file_save(job->output, inputs);
    if (status == RMS_OK) print_next_step(job, inputs);
    rms_dict_release(inputs);
    return status;
}

int inputs_command(int argc, char **argv) {
    const struct argp parser = {
        .options = list_flags(),
        .parser = parse_flag,
        .args_doc = "-o OUT",
        .doc = "Write the inputs that show the most about an engine with these options, and print "
               "the `explain` command that judges its result. The same flags always give the same "
               "values.\vExamples:\n"
               "  rmsnorm inputs --shape 64x576 --dtype bf16 --eps 1e-5 -o in.safetensors\n"
               "  rmsnorm inputs --shape 2x96x8x8 --channel-axis 1 --bias -o in.safetensors",
    };
    inputs_job job = {.shape = RMS_SHAPE(64, 4096),
                      .dtype = RMS_F32,
                      .has_input = {[RMS_X] = true, [RMS_WEIGHT] = true}};
    parse_command_line(&parser, &job, (accepted_flags){0}, argc, argv);
    return write_inputs(&job) == RMS_OK ? EXIT_OK : report_last_error();
}
