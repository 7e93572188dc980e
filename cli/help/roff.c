#include "cli/help/roff.h"

#include <stdbool.h>
#include <string.h>

/* roff would act on these characters, or turn them into typographic ones that a shell does not
 * understand when they are pasted. */
static const char *escape_of(char character) {
    switch (character) {
    case '\\': return "\\e";
    case '-': return "\\-";
    case '\'': return "\\(aq";
    case '"': return "\\(dq";
    case '^': return "\\(ha";
    case '~': return "\\(ti";
    default: return NULL;
    }
}

/* Writes the text up to its first newline, and returns what follows that. */
static const char *write_text(FILE *stream, const char *text) {
    if (*text == '.') (void)fputs("\\&", stream); /* A line that starts with a dot is a request. */
    for (bool is_bold = false; *text && *text != '\n'; text++) {
        if (*text == '`') {
            is_bold = !is_bold;
            (void)fputs(is_bold ? "\\fB" : "\\fR", stream);
        } else if (escape_of(*text)) {
            (void)fputs(escape_of(*text), stream);
        } else {
            (void)fputc(*text, stream);
        }
    }
    return *text ? text + 1 : text;
}

/* `before` and `after` are roff, and the rest is text. */
static const char *write_between(FILE *stream, const char *before, const char *text,
                                 const char *after) {
    (void)fputs(before, stream);
    const char *rest = write_text(stream, text);
    (void)fputs(after, stream);
    return rest;
}

static void write_paragraphs(FILE *stream, const char *text) {
    while (*text) text = write_between(stream, ".PP\n", text, "\n");
}

static void write_heading(FILE *stream, const char *title, const char *note) {
    write_between(stream, ".PP\n\\fI", title, "\\fR\n");
    if (note) write_paragraphs(stream, note);
}

static void write_item(FILE *stream, const char *term, const char *value, const char *meaning) {
    write_between(stream, ".TP\n\\fB", term, "\\fR");
    if (*value) write_between(stream, " \\fI", value, "\\fR");
    write_between(stream, "\n", meaning, "\n");
}

static void write_code(FILE *stream, const char *prefix, const char *lines) {
    (void)fputs(".PP\n.EX\n", stream);
    while (*lines) {
        write_text(stream, prefix);
        lines = write_between(stream, "", lines, "\n");
    }
    (void)fputs(".EE\n", stream);
}

const page_format roff_format = {write_heading, write_paragraphs, write_item, write_code};

void roff_start_page(FILE *stream, const char *name, const char *version, const char *summary) {
    /* It has no date, so that every build gives the same bytes. */
    write_between(stream, ".TH ", name, " 1 \"\" ");
    write_between(stream, "\"", name, " ");
    write_between(stream, "", version, "\" \"User Commands\"\n");
    /* Flags must not be hyphenated, and lines are not stretched to the right margin. */
    (void)fputs(".nr HY 0\n.nh\n.ds AD l\n.ad l\n", stream);
    roff_start_section(stream, "NAME");
    write_between(stream, "", name, " \\- ");
    write_between(stream, "", summary, "\n");
}

void roff_start_section(FILE *stream, const char *title) {
    write_between(stream, ".SH \"", title, "\"\n");
}

void roff_start_subsection(FILE *stream, const char *title) {
    write_between(stream, ".SS \"", title, "\"\n");
}
