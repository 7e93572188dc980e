/* The usage errors for a command or a flag that does not exist. Each says what was probably meant.
 */
#ifndef CLI_OPTIONS_UNKNOWN_WORDS_H
#define CLI_OPTIONS_UNKNOWN_WORDS_H

#include "cli/options/command.h"

_Noreturn void refuse_unknown_command(const command_info *program, const char *word);

/* `word` is as it was typed, with its dashes and any "=VALUE". It may also be an abbreviation that
 * fits several flags. */
_Noreturn void refuse_unknown_flag(const invocation *call, const char *word);

#endif
