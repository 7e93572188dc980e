/* Help as roff, with the macros of man(7). No text that is passed in can act as a request or as an
 * escape. */
#ifndef CLI_HELP_ROFF_H
#define CLI_HELP_ROFF_H

#include "cli/help/format.h"

extern const page_format roff_format;

/* Starts the page of a command in section 1, with its NAME. */
void roff_start_page(FILE *stream, const char *name, const char *version, const char *summary);

void roff_start_section(FILE *stream, const char *title);
void roff_start_subsection(FILE *stream, const char *title);

#endif
