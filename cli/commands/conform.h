/* `rmsnorm conform` runs the conformance suite on a backend. It gives a report even if the backend
 * crashes or hangs. */
#ifndef CLI_COMMANDS_CONFORM_H
#define CLI_COMMANDS_CONFORM_H

/* Returns the exit status. */
int conform_command(int argc, char **argv);

#endif
