/* Numbers that argp needs, and that the modules which define flags must agree on. */
#ifndef CLI_OPTIONS_GROUPS_H
#define CLI_OPTIONS_GROUPS_H

/* argp gives a flag a short form if its key is a character, so the other keys start here. Each
 * parser has keys of its own, which may equal those of another. */
enum { FIRST_LONG_KEY = 0x100 };

/* The sections of --help, in order. Flags that name no section come before all of them. */
enum { COMMAND_GROUP = 1, NORM_GROUP, MODEL_GROUP, DTYPE_GROUP, RAW_GROUP };

#endif
