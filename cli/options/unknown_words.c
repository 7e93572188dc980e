#include "cli/options/unknown_words.h"

#include <stdio.h>
#include <string.h>

#include "cli/options/suggestion.h"
#include "cli/options/usage_error.h"

/* It has room for all flags, or all commands, and for the NULL at the end. */
typedef struct name_list {
    const char *names[MAX_FLAGS + 1];
    int count;
} name_list;

static name_list flags_starting_with(const flag_list *flags, const char *start) {
    name_list found = {0};
    for (int i = 0; i < flags->count; i++) {
        if (strncmp(flags->flags[i].name, start, strlen(start)) == 0)
            found.names[found.count++] = flags->flags[i].name;
    }
    return found;
}

static bool takes_flag(const command_info *command, const char *typed) {
    const flag_list flags = list_flags(command);
    if (typed[1] == '-') return flag_named(&flags, typed + 2, strlen(typed + 2));
    return strlen(typed) == 2 && flag_with_letter(&flags, typed[1]);
}

static name_list commands_with_flag(const command_info *program, const char *typed) {
    name_list found = {0};
    for (const command_info *const *each = program->subcommands; *each; each++) {
        if (takes_flag(*each, typed)) found.names[found.count++] = (*each)->name;
    }
    return found;
}

void refuse_unknown_command(const command_info *program, const char *word) {
    name_list commands = {0};
    for (const command_info *const *each = program->subcommands; *each; each++)
        commands.names[commands.count++] = (*each)->name;
    const flag_list flags = list_flags(program);

    set_command_of_errors(NULL);
    phrase suggestion = did_you_mean(word, "", commands.names);
    if (!*suggestion.text && flag_named(&flags, word, strlen(word)))
        suggestion = did_you_mean(word, "--", flags_starting_with(&flags, word).names);
    usage_error("there is no command '%.200s'%s", word, suggestion.text);
}

void refuse_unknown_flag(const invocation *call, const char *word) {
    char typed[200];
    (void)snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    const size_t dashes = strspn(typed, "-");
    const char *name = typed + dashes;
    const flag_list flags = list_flags(call->command);

    const name_list longer = flags_starting_with(&flags, name);
    if (dashes == 2 && *name && longer.count > 1)
        usage_error("'%s' could mean %s", typed, list_alternatives("--", longer.names).text);

    const phrase suggestion = did_you_mean(name, "--", flags_starting_with(&flags, "").names);
    const name_list others = commands_with_flag(call->program, typed);
    if (others.count > 0) {
        usage_error("%s works only with %s%s", typed, list_alternatives("", others.names).text,
                    dashes == 2 ? suggestion.text : "");
    }
    usage_error("there is no option '%s'%s", typed, suggestion.text);
}
