/* `rmsnorm backward` writes the gradients for tensors in files. They have the bits of one call on
 * the whole tensors, although it works through the files in pieces. */
#ifndef CLI_COMMANDS_BACKWARD_H
#define CLI_COMMANDS_BACKWARD_H

/* Returns the exit status. */
int backward_command(int argc, char **argv);

#endif
