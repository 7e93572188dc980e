#include "cli/options/command_line.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/help/pages.h"
#include "cli/options/unknown_words.h"
#include "cli/options/usage_error.h"
#include "cli/report/exit_status.h"
#include "cli/report/picture.h"

typedef struct parser {
    const invocation *call;
    flag_list flags;
    void *own_input;
    command_line line;
    int argument_count;
} parser;

/* --- Arguments --- */

static int first_line_length(const char *text) { return (int)strcspn(text, "\n"); }

void refuse_missing(const command_info *command, const char *what) {
    usage_error("%s is missing; the usage is `rmsnorm %s %.*s`", what, command->name,
                first_line_length(command->usage), command->usage);
}

static void record_argument(parser *state, const char *text) {
    const command_info *command = state->call->command;
    /* If the program's argument were a command, main would have run that. */
    if (command->subcommands) refuse_unknown_command(command, text);
    if (state->argument_count == MAX_ARGUMENTS || !command->arguments[state->argument_count].name) {
        usage_error("'%.200s' is one argument too many; the usage is `rmsnorm %s %.*s`", text,
                    command->name, first_line_length(command->usage), command->usage);
    }
    state->line.arguments[state->argument_count++] = text;
}

static void require_everything(const parser *state) {
    const command_info *command = state->call->command;
    for (int i = state->argument_count; i < MAX_ARGUMENTS; i++) {
        const argument_info *argument = &command->arguments[i];
        if (argument->name && !argument->is_optional) refuse_missing(command, argument->name);
    }
    if (command->output_help && !state->line.output_path) refuse_missing(command, "-o OUT");
}

/* --- Flags --- */

/* No tensor file has this extension, so a mistyped command cannot replace one with a picture. */
static void require_svg_extension(const char *path) {
    const char *extension = strrchr(path, '.');
    if (!extension || strcasecmp(extension, ".svg") != 0)
        usage_error("--picture takes a name that ends in .svg, not '%s'", path);
}

static void record_line_flag(parser *state, const flag_info *flag, const char *text) {
    command_line *line = &state->line;
    switch (flag->key) {
    case LINE_KEY_OUTPUT: line->output_path = text; break;
    case LINE_KEY_BACKEND: line->backend = text; break;
    case LINE_KEY_JSON: line->json = true; break;
    case LINE_KEY_PICTURE:
        require_svg_extension(text);
        line->picture = text;
        line->output_path = text;
        break;
    case LINE_KEY_HELP: print_help(stdout, state->call->command); exit(EXIT_OK);
    }
}

static void record_flag(parser *state, const flag_info *flag, const char *text) {
    switch (flag->owner) {
    case OWNER_COMMAND: state->call->command->record_own_flag(state->own_input, flag, text); break;
    case OWNER_LINE: record_line_flag(state, flag, text); break;
    case OWNER_CALL: record_call_flag(&state->line.call, flag, text); break;
    case OWNER_RAW: record_raw_flag(&state->line.raw, flag, text); break;
    }
}

_Noreturn static void refuse_missing_value(const flag_info *flag) {
    usage_error("--%s needs a value, as in `--%s %s`", flag->name, flag->name,
                describe_value(flag).text);
}

/* getopt accepts these slips, and gives the flag a value that nobody meant. `word` is the flag as
 * it was typed. */
static void refuse_accidental_value(const parser *state, const flag_info *flag, const char *word,
                                    const char *value) {
    /* In `--weight --eps 1e-5`, the weight would be the file "--eps". */
    const bool is_next_word = value == state->call->argv[optind - 1];
    if (is_next_word && strncmp(value, "--", 2) == 0 &&
        flag_named(&state->flags, value + 2, strcspn(value + 2, "=")))
        refuse_missing_value(flag);
    if (is_next_word || word[1] == '-') return;

    /* `-o=y.npy` would write the file "=y.npy", and `-output` the file "utput". */
    if (*value == '=') usage_error("write `-%c %s`, without the '='", flag->letter, value + 1);
    if (strncmp(word + 1, flag->name, strcspn(word + 1, "=")) == 0)
        refuse_unknown_flag(state->call, word);
}

/* --- getopt --- */

/* What getopt_long returns, apart from a flag's letter. Flag i of the list is FIRST_FLAG + i. */
enum { END_OF_FLAGS = -1, ARGUMENT = 1, BAD_FLAG = '?', MISSING_VALUE = ':', FIRST_FLAG = 0x100 };

typedef struct getopt_tables {
    char letters[2 * MAX_FLAGS + 3];
    struct option names[MAX_FLAGS + 1];
} getopt_tables;

static getopt_tables tables_for_getopt(const flag_list *list) {
    /* The dash has arguments returned in their place, even under POSIXLY_CORRECT. The colon leaves
     * the error messages to us. */
    getopt_tables tables = {.letters = "-:"};
    char *end = tables.letters + strlen(tables.letters);
    for (int i = 0; i < list->count; i++) {
        const flag_info *flag = &list->flags[i];
        tables.names[i] = (struct option){.name = flag->name,
                                          .has_arg = flag->value ? required_argument : no_argument,
                                          .val = FIRST_FLAG + i};
        if (flag->letter) *end++ = flag->letter;
        if (flag->letter && flag->value) *end++ = ':';
    }
    return tables;
}

static const flag_info *flag_with_code(const flag_list *list, int code) {
    return code >= FIRST_FLAG ? &list->flags[code - FIRST_FLAG]
                              : flag_with_letter(list, (char)code);
}

/* Acts on what getopt_long returned for this word. */
static void take_word(parser *state, int code, const char *word) {
    switch (code) {
    case ARGUMENT: record_argument(state, optarg); break;
    case MISSING_VALUE: refuse_missing_value(flag_with_code(&state->flags, optopt));
    case BAD_FLAG:
        if (optopt < FIRST_FLAG) refuse_unknown_flag(state->call, word);
        usage_error("--%s takes no value", flag_with_code(&state->flags, optopt)->name);
    default: {
        const flag_info *flag = flag_with_code(&state->flags, code);
        if (flag->value) refuse_accidental_value(state, flag, word, optarg);
        record_flag(state, flag, optarg);
    }
    }
}

command_line parse_command_line(const invocation *call, void *own_input) {
    set_command_of_errors(call->command->name);
    parser state = {.call = call, .flags = list_flags(call->command), .own_input = own_input};
    const getopt_tables tables = tables_for_getopt(&state.flags);
    while (optind < call->argc) {
        const char *word = call->argv[optind];
        const int code = getopt_long(call->argc, call->argv, tables.letters, tables.names, NULL);
        if (code == END_OF_FLAGS) break;
        take_word(&state, code, word);
    }
    /* These follow a "--". */
    for (int i = optind; i < call->argc; i++) record_argument(&state, call->argv[i]);

    const command_line *line = &state.line;
    check_call_flags(&line->call);
    require_everything(&state);
    if (line->picture && check_picture_path(line->picture) != RMS_OK) exit(report_last_error());
    return *line;
}

command_line with_raw_shape(const command_line *line, rms_shape shape) {
    command_line copy = *line;
    if (copy.raw.shape.rank > 0) copy.raw.shape = shape;
    return copy;
}
