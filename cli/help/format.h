/* The parts that a page of help is made of. pages.c says what is on each page, and a format says
 * how the parts look: in a terminal, or as roff for the man page.
 *
 * All text is ASCII, and has `backticks` around what a user would type. */
#ifndef CLI_HELP_FORMAT_H
#define CLI_HELP_FORMAT_H

#include <stdio.h>

typedef struct page_format {
    /* It stands above a list of items, or above code. `note` is a sentence about them, or NULL. */
    void (*heading)(FILE *stream, const char *title, const char *note);
    /* Each line of the text is a paragraph. */
    void (*paragraphs)(FILE *stream, const char *text);
    /* A term such as "--eps", its value such as "E" or "", and what it means. */
    void (*item)(FILE *stream, const char *term, const char *value, const char *meaning);
    /* These lines are shown as they are, each after the prefix. */
    void (*code)(FILE *stream, const char *prefix, const char *lines);
} page_format;

#endif
