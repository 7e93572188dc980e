#include "cli/help/terminal.h"

#include <stdbool.h>
#include <string.h>

enum { PAGE_WIDTH = 80, INDENT = 2, MEANING_COLUMN = 24, SMALLEST_GAP = 2 };

/* Text between backticks is one word, so that it can be copied from one line. */
static int word_length(const char *text) {
    int length = 0;
    for (bool is_quoted = false; text[length] && text[length] != '\n'; length++) {
        if (text[length] == ' ' && !is_quoted) break;
        if (text[length] == '`') is_quoted = !is_quoted;
    }
    return length;
}

/* Fills lines with the first paragraph of the text, and returns the rest. The stream must be at
 * the column `indent` already. */
static const char *write_wrapped(FILE *stream, const char *text, int indent) {
    int column = indent;
    while (*text && *text != '\n') {
        const int length = word_length(text);
        if (column > indent && column + 1 + length > PAGE_WIDTH) {
            (void)fprintf(stream, "\n%*s", indent, "");
            column = indent;
        }
        const char *gap = column > indent ? " " : "";
        (void)fprintf(stream, "%s%.*s", gap, length, text);
        column += (int)strlen(gap) + length;
        text += length + strspn(text + length, " ");
    }
    (void)fputc('\n', stream);
    return *text ? text + 1 : text;
}

static void write_heading(FILE *stream, const char *title, const char *note) {
    (void)fprintf(stream, "\n%s:\n", title);
    if (!note) return;
    (void)fprintf(stream, "%*s", INDENT, "");
    write_wrapped(stream, note, INDENT);
    (void)fputc('\n', stream);
}

static void write_paragraphs(FILE *stream, const char *text) {
    while (*text) {
        (void)fputc('\n', stream);
        text = write_wrapped(stream, text, 0);
    }
}

static void write_item(FILE *stream, const char *term, const char *value, const char *meaning) {
    const char *gap = *value ? " " : "";
    (void)fprintf(stream, "%*s%s%s%s", INDENT, "", term, gap, value);
    int column = INDENT + (int)(strlen(term) + strlen(gap) + strlen(value));
    if (column + SMALLEST_GAP > MEANING_COLUMN) {
        (void)fputc('\n', stream);
        column = 0;
    }
    (void)fprintf(stream, "%*s", MEANING_COLUMN - column, "");
    write_wrapped(stream, meaning, MEANING_COLUMN);
}

static void write_code(FILE *stream, const char *prefix, const char *lines) {
    while (*lines) {
        const int length = (int)strcspn(lines, "\n");
        (void)fprintf(stream, "%*s%s%.*s\n", INDENT, "", prefix, length, lines);
        lines += length + (lines[length] == '\n');
    }
}

const page_format terminal_format = {write_heading, write_paragraphs, write_item, write_code};
