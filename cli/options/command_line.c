#include "cli/options/command_line.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/options/groups.h"
#include "cli/options/values.h"
#include "cli/report/exit_status.h"
#include "cli/report/picture.h"

enum { KEY_BACKEND = FIRST_LONG_KEY, KEY_JSON, KEY_PICTURE };

/* No tensor file has this extension, so a mistyped command cannot replace one with a picture. */
static void require_svg_extension(const struct argp_state *state, const char *path) {
    const char *extension = strrchr(path, '.');
    if (!extension || strcasecmp(extension, ".svg") != 0)
        usage_error(state, "--picture takes a name that ends in .svg, not '%s'", path);
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    command_line *line = state->input;
    switch (key) {
    case KEY_BACKEND: line->backend = text; return 0;
    case KEY_JSON: line->json = true; return 0;
    case KEY_PICTURE:
        require_svg_extension(state, text);
        line->picture = text;
        line->output_path = text;
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option backend_flag[] = {
    {"backend", KEY_BACKEND, "NAME",
     .doc = "auto, NAME, NAME:INDEX or a plugin's path; overrides RMSNORM_BACKEND"},
    {0},
};
static const struct argp_option json_flag[] = {
    {"json", KEY_JSON, .doc = "Print the report as JSON"},
    {0},
};
static const struct argp_option picture_flag[] = {
    {"picture", KEY_PICTURE, "FILE.svg", .doc = "Draw the error over rows and columns"},
    {0},
};
static const struct argp backend_parser = {.options = backend_flag, .parser = parse_flag};
static const struct argp json_parser = {.options = json_flag, .parser = parse_flag};
static const struct argp picture_parser = {.options = picture_flag, .parser = parse_flag};

/* The subcommand's own parser, and the five shared ones. */
enum { MAX_PARSERS = 6 };

/* argp combines parsers as the children of a root, which hands each of them its input. */
typedef struct parser_list {
    struct argp_child children[MAX_PARSERS + 1]; /* ends with an entry of zeros */
    void *inputs[MAX_PARSERS];
    int count;
} parser_list;

static void add_parser(parser_list *list, const struct argp *parser, void *input) {
    list->children[list->count].argp = parser;
    list->inputs[list->count] = input;
    list->count++;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t hand_out_inputs(int key, char *text, struct argp_state *state) {
    (void)text;
    if (key != ARGP_KEY_INIT) return ARGP_ERR_UNKNOWN;
    const parser_list *list = state->input;
    for (int i = 0; i < list->count; i++) state->child_inputs[i] = list->inputs[i];
    return 0;
}

command_line parse_command_line(const struct argp *own, void *own_input, accepted_flags accepted,
                                int argc, char **argv) {
    command_line line = {0};
    parser_list list = {0};
    add_parser(&list, own, own_input);
    if (accepted.backend) add_parser(&list, &backend_parser, &line);
    if (accepted.json) add_parser(&list, &json_parser, &line);
    if (accepted.picture) add_parser(&list, &picture_parser, &line);
    if (accepted.call) add_parser(&list, call_flags_parser(accepted.backward), &line.call);
    if (accepted.raw) add_parser(&list, &raw_flags_parser, &line.raw);

    /* ARGP_IN_ORDER lets flags follow arguments even under POSIXLY_CORRECT. */
    const struct argp root = {.parser = hand_out_inputs, .children = list.children};
    if (argp_parse(&root, argc, argv, ARGP_IN_ORDER, NULL, &list) != 0) exit(EXIT_ERROR);
    if (line.picture && check_picture_path(line.picture) != RMS_OK) exit(report_last_error());
    return line;
}

command_line with_raw_shape(const command_line *line, rms_shape shape) {
    command_line copy = *line;
    if (copy.raw.shape.rank > 0) copy.raw.shape = shape;
    return copy;
}
