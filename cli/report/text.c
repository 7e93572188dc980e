#include "cli/report/text.h"

#include <limits.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { MAX_UTF8_BYTES = 4 };

/* Unicode's embeddings, overrides and isolates, which make a terminal reorder the text after them.
 * iswprint accepts these. */
static bool changes_direction(wchar_t character) {
    return (character >= 0x202A && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* Reads the character that starts `text`. Returns its bytes, or 0 if a terminal should not be given
 * it. */
static size_t read_printable(const char *text, wchar_t *character) {
    mbstate_t state = {0};
    const size_t length = mbrtowc(character, text, strnlen(text, MAX_UTF8_BYTES), &state);
    const bool is_valid = length <= MAX_UTF8_BYTES; /* Its errors are (size_t)-1 and -2. */
    return is_valid && iswprint((wint_t)*character) && !changes_direction(*character) ? length : 0;
}

escaped_text escaped(const char *text) {
    escaped_text result;
    size_t used = 0;
    /* There must be room for one more character or escape, and then for the dots. */
    while (*text && used + sizeof "\\xNN..." <= sizeof result.text) {
        wchar_t character = 0;
        const size_t length = read_printable(text, &character);
        if (length == 0) {
            used += (size_t)snprintf(result.text + used, sizeof "\\xNN", "\\x%02x",
                                     (unsigned char)*text);
            text++;
        } else {
            memcpy(result.text + used, text, length);
            used += length;
            text += length;
        }
    }
    (void)snprintf(result.text + used, sizeof result.text - used, "%s", *text ? "..." : "");
    return result;
}

bool is_printable(const char *text) { return strcmp(text, escaped(text).text) == 0; }

typedef struct text_extent {
    int bytes, columns;
} text_extent;

static text_extent measure_up_to(const char *printable, int most_columns) {
    text_extent extent = {0};
    for (;;) {
        wchar_t character = 0;
        const int length = (int)read_printable(printable + extent.bytes, &character);
        if (length == 0 || wcwidth(character) > most_columns - extent.columns) return extent;
        extent.bytes += length;
        extent.columns += wcwidth(character);
    }
}

int width_in_columns(const char *printable) { return measure_up_to(printable, INT_MAX).columns; }

int bytes_that_fit(const char *printable, int columns) {
    return measure_up_to(printable, columns).bytes;
}

/* The characters that mean nothing to a shell inside an argument. */
static const char shell_literals[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.,/:=@%";

bool is_shell_literal(const char *text) { return text[strspn(text, shell_literals)] == '\0'; }

static void write_single_quoted(FILE *stream, const char *word) {
    (void)fputc('\'', stream);
    for (const char *c = word; *c; c++) {
        if (*c == '\'') {
            (void)fputs("'\\''", stream);
        } else {
            (void)fputc(*c, stream);
        }
    }
    (void)fputc('\'', stream);
}

/* $'...' can spell any byte in printable characters. */
static void write_dollar_quoted(FILE *stream, const char *word) {
    (void)fputs("$'", stream);
    for (const char *c = word; *c; c++) {
        if (strchr(shell_literals, *c)) {
            (void)fputc(*c, stream);
        } else {
            (void)fprintf(stream, "\\%03o", (unsigned char)*c);
        }
    }
    (void)fputc('\'', stream);
}

void write_shell_quoted(FILE *stream, const char *word) {
    if (is_printable(word)) {
        write_single_quoted(stream, word);
    } else {
        write_dollar_quoted(stream, word);
    }
}

void write_shell_word(FILE *stream, const char *word) {
    if (*word && is_shell_literal(word)) {
        (void)fputs(word, stream);
    } else {
        write_shell_quoted(stream, word);
    }
}
