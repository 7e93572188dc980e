#include "cli/commands/help.h"

#include "cli/help/pages.h"
#include "cli/options/command_line.h"
#include "cli/options/unknown_words.h"
#include "cli/report/exit_status.h"

static void add_own_flags(flag_list *list) {
    add_flag(list, (flag_info){.name = "man",
                               .help = "Print the source of the man page, which covers every "
                                       "command"});
}

static void record_own_flag(void *input, const flag_info *flag, const char *text) {
    (void)flag, (void)text;
    bool *prints_man_page = input;
    *prints_man_page = true;
}

static int run(const invocation *call) {
    bool prints_man_page = false;
    const char *name = parse_command_line(call, &prints_man_page).arguments[0];
    const command_info *subject = name ? subcommand_named(call->program, name) : call->program;
    if (!subject) refuse_unknown_command(call->program, name);

    if (prints_man_page) {
        print_man_page(stdout, call->program);
    } else {
        print_help(stdout, subject);
    }
    return EXIT_OK;
}

const command_info help_command = {
    .name = "help",
    .summary = "Show a command's options and examples",
    .usage = "[COMMAND]\n--man",
    .description = "Show a command's options and examples, as `rmsnorm COMMAND --help` does.\n"
                   "For completion with Tab in bash, source the file "
                   "`share/bash-completion/completions/rmsnorm` under the install prefix.",
    .examples = "rmsnorm help forward\nrmsnorm help --man | man -l -",
    .arguments = {{"COMMAND", VALUE_COMMAND,
                   .help = "Without one, list the commands and the environment variables",
                   .is_optional = true}},
    .add_own_flags = add_own_flags,
    .record_own_flag = record_own_flag,
    .run = run,
};
