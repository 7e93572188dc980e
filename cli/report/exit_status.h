/* How the command ends. Its three exit statuses are documented, and scripts rely on them. */
#ifndef CLI_REPORT_EXIT_STATUS_H
#define CLI_REPORT_EXIT_STATUS_H

#include <stdbool.h>

enum {
    EXIT_OK = 0,
    EXIT_COMPARISON_FAILED = 1,
    EXIT_ERROR = 2 /* anything else, including inputs on which no verdict is possible */
};

/* Prints rms_last_error() on stderr, and returns EXIT_ERROR. Call it before you release anything,
 * since the message lasts only until the next call into the library. */
int report_last_error(void);

int exit_status_of_verdict(bool passed, bool inconclusive);

#endif
