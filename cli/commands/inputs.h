/* `rmsnorm inputs` writes the inputs on which `explain` can tell the most about an engine. */
#ifndef CLI_COMMANDS_INPUTS_H
#define CLI_COMMANDS_INPUTS_H

/* Returns the exit status. */
int inputs_command(int argc, char **argv);

#endif
