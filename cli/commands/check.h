/* `rmsnorm check` runs two backends on built-in cases or on the user's tensors, and compares them
 * with each other and with the reference. */
#ifndef CLI_COMMANDS_CHECK_H
#define CLI_COMMANDS_CHECK_H

/* Returns the exit status. */
int check_command(int argc, char **argv);

#endif
