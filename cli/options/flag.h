/* Describes one flag, such as --eps.
 *
 * The parser, --help, the man page, the shell's completion and the suggestions after a typo all
 * read the same descriptions, so a new flag is one entry in one table. Throughout the command, a
 * flag's name is held without its leading dashes. */
#ifndef CLI_OPTIONS_FLAG_H
#define CLI_OPTIONS_FLAG_H

#include <stdbool.h>
#include <stddef.h>

/* What a flag or an argument takes. This decides what the shell offers for it. */
typedef enum value_kind {
    NO_VALUE,
    VALUE_NUMBERS,    /* a number or a shape, for which there is nothing to offer */
    VALUE_CHOICE,     /* one of the flag's choices */
    VALUE_DTYPE,      /* T */
    VALUE_DTYPE_LIST, /* T,T,... */
    VALUE_FILE_DTYPE, /* [FILE=]T */
    VALUE_PATH,       /* a file or a folder */
    VALUE_TENSOR,     /* FILE[:NAME] */
    VALUE_LAYER,      /* a norm of the model that --model names */
    VALUE_BACKEND,    /* a backend's name or path */
    VALUE_COMMAND,    /* one of our own commands */
} value_kind;

/* The sections of a command's help, in order. */
typedef enum help_section {
    SECTION_OPTIONS,
    SECTION_RESULTS,
    SECTION_MADE_UP_NORM, /* for the commands that make up their own inputs */

    /* Each of these is the same in every command that has it. */
    FIRST_SHARED_SECTION,
    SECTION_GRADIENTS = FIRST_SHARED_SECTION,
    SECTION_NORM,
    SECTION_RESIDUAL_AND_GATE,
    SECTION_MODEL,
    SECTION_DTYPES,
    SECTION_RAW,
    SECTION_COUNT
} help_section;

/* The module that records a flag's value: the command itself, command_line.c, call_flags.c or
 * raw_flags.c. */
typedef enum flag_owner { OWNER_COMMAND, OWNER_LINE, OWNER_CALL, OWNER_RAW } flag_owner;

/* Its strings last as long as the process. */
typedef struct flag_info {
    const char *name;
    int key; /* tells the flags of one owner apart */
    value_kind value;
    const char *value_name; /* what help shows for the value; VALUE_CHOICE needs none */
    const char *help;
    const char *const *choices; /* for VALUE_CHOICE; ends with NULL */
    char letter;                /* its short form, or 0 */
    help_section section;
    flag_owner owner; /* list_flags fills this in */
} flag_info;

enum { MAX_FLAGS = 64 };

typedef struct flag_list {
    flag_info flags[MAX_FLAGS];
    int count;
} flag_list;

void add_flag(flag_list *list, flag_info flag);

/* The table ends with an entry of zeros. */
void add_flags(flag_list *list, const flag_info *table);

/* The flag whose name is the first `length` bytes of `name`, or NULL. */
const flag_info *flag_named(const flag_list *list, const char *name, size_t length);

/* The same, but this also accepts the start of a name, if no other name starts that way. */
const flag_info *flag_abbreviated(const flag_list *list, const char *name, size_t length);

/* The flag with this short form, or NULL. */
const flag_info *flag_with_letter(const flag_list *list, char letter);

typedef struct value_text {
    char text[128];
} value_text;

/* How help shows the flag's value: "OUT", "silu|sigmoid", or "" if it takes none. */
value_text describe_value(const flag_info *flag);

#endif
