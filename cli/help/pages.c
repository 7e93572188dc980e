#include "cli/help/pages.h"

#include <rmsnorm/runtime.h>
#include <string.h>

#include "cli/help/roff.h"
#include "cli/help/terminal.h"

/* --- Text that belongs to no single command --- */

static const struct {
    const char *title, *note;
} sections[SECTION_COUNT] = {
    [SECTION_OPTIONS] = {"Options", NULL},
    [SECTION_RESULTS] = {"More results to judge", NULL},
    [SECTION_MADE_UP_NORM] = {"The norm",
                              "An option that needs an input, as --gate-order needs a gate, also "
                              "adds that input."},
    [SECTION_GRADIENTS] = {"Gradients", NULL},
    [SECTION_NORM] = {"The norm", NULL},
    [SECTION_RESIDUAL_AND_GATE] = {"A residual or a gate", NULL},
    [SECTION_MODEL] = {"A model's layer",
                       "Take the weight, eps and the other settings from one of a model's norms. "
                       "Any other option overrides what the model says."},
    [SECTION_DTYPES] = {"Dtypes", "T is f32, bf16, f16 or f64."},
    [SECTION_RAW] = {"Raw files",
                     "These describe files that do not say what they hold. With FILE=, an option "
                     "applies to that file alone."},
};

typedef struct definition {
    const char *term, *meaning;
} definition;

/* A test finds the variables that the source reads, and requires each of them here. */
static const definition variables[] = {
    {"RMSNORM_BACKEND", "The backend to use when there is no --backend: a name such as cpu or "
                        "cuda:1, a plugin's path, or auto (the default)"},
    {"RMSNORM_PLUGIN_PATH", "Folders or plugin files, separated by colons, that are searched for "
                            "backends before the installed ones"},
    {"RMSNORM_CPU_ISA",
     "The instruction set that the cpu backend uses: portable, avx2, avx512, "
     "avx512-bf16, neon or neon-bf16 (default: the best that the processor has)"},
    {"OMP_NUM_THREADS", "The most threads that the cpu backend uses"},
    {"OPENBLAS_NUM_THREADS", "The threads that the openblas backend uses (default: "
                             "OMP_NUM_THREADS)"},
    {"CUDA_VISIBLE_DEVICES", "The GPUs that the cuda backend can see"},
    {0},
};

static const definition exit_statuses[] = {
    {"0", "All is fine"},
    {"1", "A comparison failed"},
    {"2", "Anything else, such as a usage error, a file that cannot be read, or inputs on which no "
          "verdict is possible"},
    {0},
};

/* --- The parts of a page --- */

typedef struct page {
    FILE *stream;
    const page_format *format;
} page;

static void write_definitions(page out, const definition *list) {
    for (; list->term; list++) out.format->item(out.stream, list->term, "", list->meaning);
}

static void write_usage(page out, const command_info *command) {
    char prefix[64] = "rmsnorm ";
    if (command->name) (void)snprintf(prefix, sizeof prefix, "rmsnorm %s ", command->name);
    out.format->code(out.stream, prefix, command->usage);
}

static void write_examples(page out, const command_info *command) {
    out.format->heading(out.stream, "Examples", NULL);
    out.format->code(out.stream, "", command->examples);
}

static bool takes_tensors(const command_info *command) {
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        if (command->arguments[i].value == VALUE_TENSOR) return true;
    }
    return false;
}

static void write_arguments(page out, const command_info *command) {
    if (!command->arguments[0].name) return;
    out.format->heading(out.stream, "Arguments",
                        takes_tensors(command)
                            ? "A tensor is FILE.npy, FILE.safetensors:NAME or FILE.gguf:NAME. "
                              "Leave out :NAME if the file holds only one tensor."
                            : NULL);
    for (int i = 0; i < MAX_ARGUMENTS && command->arguments[i].name; i++)
        out.format->item(out.stream, command->arguments[i].name, "", command->arguments[i].help);
}

static bool has_section(const flag_list *flags, help_section section) {
    for (int i = 0; i < flags->count; i++) {
        if (flags->flags[i].section == section) return true;
    }
    return false;
}

static void write_flags(page out, const flag_list *flags, help_section section) {
    for (const flag_info *flag = flags->flags; flag < flags->flags + flags->count; flag++) {
        if (flag->section != section) continue;
        char term[80];
        if (flag->letter) {
            (void)snprintf(term, sizeof term, "-%c, --%s", flag->letter, flag->name);
        } else {
            (void)snprintf(term, sizeof term, "--%s", flag->name);
        }
        out.format->item(out.stream, term, describe_value(flag).text, flag->help);
    }
}

/* Writes each section of the command's flags that comes before `end`. */
static void write_sections(page out, const command_info *command, help_section end) {
    const flag_list flags = list_flags(command);
    for (help_section section = 0; section < end; section++) {
        if (!has_section(&flags, section)) continue;
        out.format->heading(out.stream, sections[section].title, sections[section].note);
        write_flags(out, &flags, section);
    }
}

/* --- --help --- */

static void write_program_help(page out, const command_info *program) {
    out.format->heading(out.stream, "Commands", NULL);
    for (const command_info *const *each = program->subcommands; *each; each++)
        out.format->item(out.stream, (*each)->name, "", (*each)->summary);
    write_examples(out, program);
    write_sections(out, program, SECTION_COUNT);
    out.format->heading(out.stream, "Environment", NULL);
    write_definitions(out, variables);
    out.format->heading(out.stream, "Exit status", NULL);
    write_definitions(out, exit_statuses);
}

void print_help(FILE *stream, const command_info *command) {
    const page out = {stream, &terminal_format};
    (void)fputs("Usage:\n", stream);
    write_usage(out, command);
    out.format->paragraphs(stream, command->description);
    if (command->subcommands) {
        write_program_help(out, command);
    } else {
        write_examples(out, command);
        write_arguments(out, command);
        write_sections(out, command, SECTION_COUNT);
    }
}

/* --- The man page --- */

/* The man page has each shared section once, so a command only names those that it takes. */
static void refer_to_shared_sections(page out, const command_info *command) {
    const flag_list flags = list_flags(command);
    char sentence[512] = "More options, under `SHARED OPTIONS`";
    bool takes_any = false;
    for (help_section section = FIRST_SHARED_SECTION; section < SECTION_COUNT; section++) {
        if (!has_section(&flags, section)) continue;
        const size_t used = strlen(sentence);
        (void)snprintf(sentence + used, sizeof sentence - used, "%s `%s`", takes_any ? "," : ":",
                       sections[section].title);
        takes_any = true;
    }
    if (takes_any) out.format->paragraphs(out.stream, sentence);
}

static void write_command_in_manual(page out, const command_info *command) {
    roff_start_subsection(out.stream, command->name);
    write_usage(out, command);
    out.format->paragraphs(out.stream, command->description);
    write_arguments(out, command);
    write_sections(out, command, FIRST_SHARED_SECTION);
    refer_to_shared_sections(out, command);
    write_examples(out, command);
}

static void write_shared_section(page out, const command_info *program, help_section section) {
    roff_start_subsection(out.stream, sections[section].title);
    if (sections[section].note) out.format->paragraphs(out.stream, sections[section].note);
    for (const command_info *const *each = program->subcommands; *each; each++) {
        const flag_list flags = list_flags(*each);
        if (!has_section(&flags, section)) continue;
        write_flags(out, &flags, section);
        return;
    }
}

void print_man_page(FILE *stream, const command_info *program) {
    const page out = {stream, &roff_format};
    roff_start_page(stream, "rmsnorm", rms_version(), program->summary);

    roff_start_section(stream, "SYNOPSIS");
    write_usage(out, program);
    roff_start_section(stream, "DESCRIPTION");
    out.format->paragraphs(stream, program->description);
    for (const command_info *const *each = program->subcommands; *each; each++)
        out.format->item(stream, (*each)->name, "", (*each)->summary);
    roff_start_section(stream, "OPTIONS");
    const flag_list flags = list_flags(program);
    write_flags(out, &flags, SECTION_OPTIONS);

    roff_start_section(stream, "COMMANDS");
    for (const command_info *const *each = program->subcommands; *each; each++)
        write_command_in_manual(out, *each);
    roff_start_section(stream, "SHARED OPTIONS");
    for (help_section section = FIRST_SHARED_SECTION; section < SECTION_COUNT; section++)
        write_shared_section(out, program, section);

    roff_start_section(stream, "ENVIRONMENT");
    write_definitions(out, variables);
    roff_start_section(stream, "EXIT STATUS");
    write_definitions(out, exit_statuses);
    roff_start_section(stream, "EXAMPLES");
    out.format->code(stream, "", program->examples);
}
