/* Help as plain text, 80 columns wide. */
#ifndef CLI_HELP_TERMINAL_H
#define CLI_HELP_TERMINAL_H

#include "cli/help/format.h"

extern const page_format terminal_format;

#endif
