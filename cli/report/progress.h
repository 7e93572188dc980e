/* One line of progress on stderr, which appears only if stderr is a terminal.
 *
 * A command either rewrites the line itself, with progress_show, or names its current stage. A
 * thread then draws the stage and the time, so that they show even while a single call takes long.
 * Call progress_clear before you print anything else. */
#ifndef CLI_REPORT_PROGRESS_H
#define CLI_REPORT_PROGRESS_H

#include <rmsnorm/types.h>

/* Rewrites the line now. */
RMS_PRINTF(1) void progress_show(const char *format, ...);

/* Names the current stage. Nothing is drawn until one second after the first call, so a quick
 * command shows no line at all. From the first call on, Ctrl-C erases the line. */
RMS_PRINTF(1) void progress_stage(const char *format, ...);

/* Adds a percentage to the current stage. `total` is positive. */
void progress_advance(int64_t done, int64_t total);

/* Erases the line, and ends the current stage. */
void progress_clear(void);

#endif
