/* What the command calls each operand and option of a call.
 *
 * Flags and their help are derived from the tables of <rmsnorm/args.h>, so a new row there appears
 * on the command line by itself:
 *
 *   an input `bias`           --bias TENSOR
 *   an output `dbias`         --dbias-dtype T
 *   an option `channel_axis`  --channel-axis N, or no value if the option is a boolean
 *
 * names.c lists the exceptions. */
#ifndef CLI_OPTIONS_NAMES_H
#define CLI_OPTIONS_NAMES_H

#include <rmsnorm/args.h>

#include "cli/options/flag.h"

/* In what these two return, the name is NULL if there is no such flag. The key is left at 0. */

/* The flag that gives an input's file, or an output's dtype. */
flag_info role_flag(rms_role role);

/* The flag that sets an option, by the option's number. */
flag_info option_flag(int option);

/* The same flags for a command that makes up its inputs. There, an input's flag takes no file. */
flag_info made_up_input_flag(rms_role input, int key);
flag_info made_up_option_flag(int option, int key);

/* The name that an output has in a file of results. */
const char *saved_name(rms_role output);

#endif
