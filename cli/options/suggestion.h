/* Guesses which name was meant by one that does not exist: a command, a flag or a flag's value.
 * The guess only goes into the error message. The command never acts on it. */
#ifndef CLI_OPTIONS_SUGGESTION_H
#define CLI_OPTIONS_SUGGESTION_H

typedef struct phrase {
    char text[512];
} phrase;

/* In both functions, `names` ends with NULL, and `prefix` is written before each name. */

/* Gives "a, b or c". */
phrase list_alternatives(const char *prefix, const char *const *names);

/* Gives "; did you mean a?", or "; did you mean a or b?" if several fit equally well. The text is
 * empty if none is close. */
phrase did_you_mean(const char *typed, const char *prefix, const char *const *names);

#endif
