/* `rmsnorm --complete WORD...` says how the last word of a command line could go on. The shell asks
 * at each Tab (see rmsnorm.bash), so the answers come from the descriptions that the parser uses,
 * and from the backends and files that exist at that moment.
 *
 * The words are those after "rmsnorm", without their quotes. The last one ends at the cursor, and
 * may be empty. Each line of the answer is one of these:
 *
 *   +REST   the word could go on with REST, which never needs quoting
 *   files   the shell should complete a file's name itself */
#ifndef CLI_HELP_COMPLETION_H
#define CLI_HELP_COMPLETION_H

#include "cli/options/command.h"

void print_completions(const command_info *program, int count, char *const *words);

#endif
