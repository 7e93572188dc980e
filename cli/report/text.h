/* Prints text that comes from a file, a plugin or a user, without letting it act.
 *
 * A tensor's name may hold a terminal's escape sequence, and a path may hold a shell's syntax.
 * Every such string goes through one of these functions on its way out. They expect a
 * UTF-8 locale. */
#ifndef CLI_REPORT_TEXT_H
#define CLI_REPORT_TEXT_H

#include <stdbool.h>
#include <stdio.h>

typedef struct escaped_text {
    char text[4096];
} escaped_text;

/* Shows control characters and invalid UTF-8 as \xNN. Text that does not fit ends in "...". The
 * result is a value, so it needs no freeing: printf("%s", escaped(name).text). */
escaped_text escaped(const char *text);

/* Whether escaped() would leave the text as it is. */
bool is_printable(const char *text);

/* These two measure text that escaped() has returned, in the columns of a terminal. The second
 * gives the bytes of the most whole characters that fit. */
int width_in_columns(const char *printable);
int bytes_that_fit(const char *printable, int columns);

/* Whether no character of the text means anything to a shell inside an argument. */
bool is_shell_literal(const char *text);

/* Writes the word so that a shell reads it back as one argument with the same bytes. The first
 * function always quotes it, and the second only if it has to. */
void write_shell_quoted(FILE *stream, const char *word);
void write_shell_word(FILE *stream, const char *word);

#endif
