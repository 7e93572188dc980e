/* Describes one command, such as `rmsnorm forward`: its help, its arguments and its flags. The
 * program itself is described in the same way, as a command that has subcommands. */
#ifndef CLI_OPTIONS_COMMAND_H
#define CLI_OPTIONS_COMMAND_H

#include "cli/options/flag.h"

enum { MAX_ARGUMENTS = 3 };

/* An argument that is known by its position. Optional ones come last. */
typedef struct argument_info {
    const char *name;
    value_kind value;
    const char *help;
    bool is_optional;
} argument_info;

/* Which of the shared flags a command accepts. */
typedef struct accepted_flags {
    bool backend, json, picture;
    bool raw;      /* --raw-dtype and --raw-shape */
    bool call;     /* those that describe a forward call */
    bool backward; /* beside `call`: those that only backward has, such as --grad */
} accepted_flags;

typedef struct command_info command_info;

/* What main hands to a command. The command's own name is no longer in argv. */
typedef struct invocation {
    const command_info *program, *command;
    int argc;
    char **argv;
} invocation;

/* Its text is ASCII, and has `backticks` around what a user would type. */
struct command_info {
    const char *name;        /* NULL for the program */
    const char *summary;     /* one line, for the list of commands */
    const char *usage;       /* a line for each form, without the command's name */
    const char *description; /* a line for each paragraph */
    const char *examples;    /* lines of shell, of at most 78 columns */

    argument_info arguments[MAX_ARGUMENTS];
    const char *output_help; /* If this is set, the command requires -o OUT. */
    accepted_flags accepted;

    /* These two are NULL if the command has no flags of its own. `input` is what the command passed
     * to parse_command_line, and `text` is NULL for a flag that takes no value. */
    void (*add_own_flags)(flag_list *list);
    void (*record_own_flag)(void *input, const flag_info *flag, const char *text);

    int (*run)(const invocation *call); /* returns the exit status */

    const command_info *const *subcommands; /* only for the program; ends with NULL */
};

/* The keys of the flags of OWNER_LINE. */
enum { LINE_KEY_OUTPUT, LINE_KEY_BACKEND, LINE_KEY_JSON, LINE_KEY_PICTURE, LINE_KEY_HELP };

/* Every flag that the command takes: its own, and the shared ones. */
flag_list list_flags(const command_info *command);

/* Returns NULL if there is no such command. */
const command_info *subcommand_named(const command_info *program, const char *name);

/* Returns the index of the subcommand's name among the words that follow the program's name, or -1.
 * It must be the first word, unless flags come first. Then it is the first word that names one. */
int find_subcommand(const command_info *program, int count, char *const *words);

#endif
