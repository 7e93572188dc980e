#include "cli/report/exit_status.h"

#include <rmsnorm/runtime.h>
#include <stdio.h>

#include "cli/report/text.h"

int report_last_error(void) {
    (void)fprintf(stderr, "rmsnorm: %s\n", escaped(rms_last_error()).text);
    return EXIT_ERROR;
}

int exit_status_of_verdict(bool passed, bool inconclusive) {
    if (passed) return EXIT_OK;
    return inconclusive ? EXIT_ERROR : EXIT_COMPARISON_FAILED;
}
