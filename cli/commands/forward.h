/* `rmsnorm forward` normalizes a tensor in a file. Its outputs have the bits of one call on the
 * whole tensor, although it works through the files in pieces. */
#ifndef CLI_COMMANDS_FORWARD_H
#define CLI_COMMANDS_FORWARD_H

/* Returns the exit status. */
int forward_command(int argc, char **argv);

#endif
