/* Every optional input has a flag that takes no file. Every option has the flag that it has in
 * `explain`, so that both commands can be given the same ones. */
#include "cli/commands/inputs.h"

#include <rmsnorm/explain.h>
#include <rmsnorm/io.h>
#include <stdio.h>

#include "cli/options/command_line.h"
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
    KEY_SHAPE,
    KEY_DTYPE,
    KEY_WEIGHT_DTYPE,
    KEY_NO_WEIGHT,
    KEY_ROUNDING,
    FIRST_ROLE_KEY,
    FIRST_OPTION_KEY = FIRST_ROLE_KEY + RMS_ROLES
};

static const flag_info fixed_flags[] = {
    {"shape", KEY_SHAPE, VALUE_NUMBERS, "ROWSxWIDTH",
     .help = "The shape of X, with two or more dimensions (default: 64x4096)"},
    {"dtype", KEY_DTYPE, VALUE_DTYPE, "T",
     .help = "The dtype of X: f32 (the default), bf16, f16 or f64"},
    {"weight-dtype", KEY_WEIGHT_DTYPE, VALUE_DTYPE, "T",
     .help = "The dtype of the weight and the bias (default: X's)"},
    {"no-weight", KEY_NO_WEIGHT, .section = SECTION_MADE_UP_NORM, .help = "Write no weight"},
    {0},
};

static void add_own_flags(flag_list *list) {
    add_flags(list, fixed_flags);
    EACH_ROLE (r) {
        if (rms_roles[r].is_output || r == RMS_X || r == RMS_WEIGHT) continue;
        add_flag(list, made_up_input_flag(r, FIRST_ROLE_KEY + (int)r));
    }
    EACH_OPTION (o) {
        if (option_flag(o).name) add_flag(list, made_up_option_flag(o, FIRST_OPTION_KEY + o));
    }
    add_flag(list, describe_rounding(KEY_ROUNDING, SECTION_MADE_UP_NORM));
}

static void record_option(inputs_job *job, int option, const char *text) {
    job->options[option] = parse_option_value(option, text);
    job->option_texts[option] = text;
    job->option_given[option] = true;
    if (rms_options[option].needs) job->has_input[rms_options[option].needs] = true;
}

static void record_own_flag(void *input, const flag_info *flag, const char *text) {
    inputs_job *job = input;
    switch (flag->key) {
    case KEY_SHAPE: job->shape = parse_shape(text); break;
    case KEY_DTYPE: job->dtype = parse_dtype(flag->name, text); break;
    case KEY_WEIGHT_DTYPE: job->weight_dtype = parse_dtype(flag->name, text); break;
    case KEY_NO_WEIGHT: job->has_input[RMS_WEIGHT] = false; break;
    case KEY_ROUNDING:
        (void)parse_rounding(flag, text);
        job->rounding = text;
        break;
    default:
        if (flag->key < FIRST_OPTION_KEY) {
            job->has_input[flag->key - FIRST_ROLE_KEY] = true;
        } else {
            record_option(job, flag->key - FIRST_OPTION_KEY, text);
        }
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

static int run(const invocation *call) {
    inputs_job job = {.shape = RMS_SHAPE(64, 4096),
                      .dtype = RMS_F32,
                      .has_input = {[RMS_X] = true, [RMS_WEIGHT] = true}};
    job.output = parse_command_line(call, &job).output_path;
    if (job.has_input[RMS_DSUM]) job.has_input[RMS_DY] = true;
    return write_inputs(&job) == RMS_OK ? EXIT_OK : report_last_error();
}

const command_info inputs_command = {
    .name = "inputs",
    .summary = "Write test inputs for another engine, for `explain`",
    .usage = "-o OUT [OPTION...]",
    .description = "Write the inputs on which `explain` can tell the most about an engine that has "
                   "these options, and print the command that judges the engine's result. The same "
                   "options always give the same values.",
    .examples = "rmsnorm inputs --shape 64x576 --dtype bf16 --eps 1e-5 -o in.safetensors\n"
                "rmsnorm inputs --shape 2x96x8x8 --channel-axis 1 --bias -o in.safetensors",
    .output_help = "The file to write: .safetensors, or .npy for X alone, with --no-weight",
    .add_own_flags = add_own_flags,
    .record_own_flag = record_own_flag,
    .run = run,
};
