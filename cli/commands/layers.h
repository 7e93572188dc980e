/* `rmsnorm layers` lists the norms of a model folder, with their shapes, dtypes and conventions. It
 * reads no weight and loads no backend. */
#ifndef CLI_COMMANDS_LAYERS_H
#define CLI_COMMANDS_LAYERS_H

/* Returns the exit status. */
int layers_command(int argc, char **argv);

#endif
