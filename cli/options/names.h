/* What the command calls each operand and option of a call.
 *
 * Flags and their help are derived from the tables of <rmsnorm/args.h>, so a new row there appears
 * on the command line by itself:
 *
 *   an input `bias`           --bias TENSOR
 *   an output `dbias`         --dbias-dtype T
 *   an option `channel_axis`  --channel-axis N, or no value if the option is a boolean
 *
 * names.c lists the exceptions. Throughout the command, a flag's name is held without its leading
 * dashes. */
#ifndef CLI_OPTIONS_NAMES_H
#define CLI_OPTIONS_NAMES_H

#include <rmsnorm/args.h>

/* Its strings last as long as the process. */
typedef struct flag_info {
    const char *name;       /* NULL if there is no such flag */
    const char *value_name; /* what --help shows for the value; NULL if the flag takes none */
    const char *help;
} flag_info;

/* The flag that gives an input's file, or an output's dtype. */
flag_info role_flag(rms_role role);

/* The flag that sets an option, by the option's number. */
flag_info option_flag(int option);

/* The name that an output has in a file of results. */
const char *saved_name(rms_role output);

#endif
