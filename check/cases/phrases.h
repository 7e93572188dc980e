/* Text that is a list of phrases between commas, such as "forward, rows 3, width 17".
 *
 * Cases and faults are described in this form, so that a report can tell what several of them have
 * in common. A phrase therefore holds no comma of its own. Text that outgrows its buffer is cut. */
#ifndef CHECK_CASES_PHRASES_H
#define CHECK_CASES_PHRASES_H

#include <rmsnorm/runtime.h>

/* Appends a phrase to the string in `text`, unless the phrase is empty. */
RMS_PRINTF(3) void add_phrase(char *text, size_t size, const char *format, ...);

/* Removes from `text` each phrase that `other` lacks. */
void keep_common_phrases(char *text, const char *other);

#endif
