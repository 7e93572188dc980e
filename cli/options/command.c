#include "cli/options/command.h"

#include <string.h>

#include "cli/options/call_flags.h"
#include "cli/options/raw_flags.h"

static const flag_info backend_flag = {
    "backend", LINE_KEY_BACKEND, VALUE_BACKEND, "NAME",
    .help = "Use this backend: a name such as cpu or cuda:1, a plugin's path, or auto (default: "
            "RMSNORM_BACKEND, or else auto)"};
static const flag_info json_flag = {"json", LINE_KEY_JSON, .help = "Print the report as JSON"};
static const flag_info picture_flag = {
    "picture", LINE_KEY_PICTURE, VALUE_PATH, "FILE.svg",
    .help = "Draw a map of the errors over the rows and columns, into this file"};
static const flag_info help_flag = {"help", LINE_KEY_HELP, .letter = 'h',
                                    .help = "Print this help"};

/* Gives the flags from `first` on to this owner, and returns where the next owner's will start. */
static int assign_owner(flag_list *list, int first, flag_owner owner) {
    for (int i = first; i < list->count; i++) list->flags[i].owner = owner;
    return list->count;
}

flag_list list_flags(const command_info *command) {
    const accepted_flags accepted = command->accepted;
    flag_list list = {0};
    if (command->output_help) {
        add_flag(&list, (flag_info){"output", LINE_KEY_OUTPUT, VALUE_PATH, "OUT", .letter = 'o',
                                    .help = command->output_help});
    }
    int next = assign_owner(&list, 0, OWNER_LINE);

    if (command->add_own_flags) command->add_own_flags(&list);
    next = assign_owner(&list, next, OWNER_COMMAND);

    if (accepted.backend) add_flag(&list, backend_flag);
    if (accepted.json) add_flag(&list, json_flag);
    if (accepted.picture) add_flag(&list, picture_flag);
    add_flag(&list, help_flag);
    next = assign_owner(&list, next, OWNER_LINE);

    if (accepted.call) add_call_flags(&list, accepted.backward);
    next = assign_owner(&list, next, OWNER_CALL);

    if (accepted.raw) add_raw_flags(&list);
    assign_owner(&list, next, OWNER_RAW);
    return list;
}

const command_info *subcommand_named(const command_info *program, const char *name) {
    for (const command_info *const *each = program->subcommands; *each; each++) {
        if (strcmp(name, (*each)->name) == 0) return *each;
    }
    return NULL;
}

int find_subcommand(const command_info *program, int count, char *const *words) {
    for (int i = 0; i < count; i++) {
        if (subcommand_named(program, words[i])) return i;
        if (words[0][0] != '-') break;
    }
    return -1;
}
