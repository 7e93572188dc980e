/* `rmsnorm bench` times a backend on each combination of some shapes, dtypes and directions, beside
 * the copy rate of its device. */
#ifndef CLI_COMMANDS_BENCH_H
#define CLI_COMMANDS_BENCH_H

/* Returns the exit status. */
int bench_command(int argc, char **argv);

#endif
