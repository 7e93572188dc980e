/* Helpers for strings and error messages.
 *
 * Inside this library, a message calls the file at hand "it", as in "it is cut short". The function
 * that knows the path puts that in front with error_in. */
#ifndef IO_SUPPORT_TEXT_H
#define IO_SUPPORT_TEXT_H

#include <rmsnorm/runtime.h>

/* Returns the status. If that is a failure, the message now starts with "PLACE: ". */
rms_status error_in(const char *place, rms_status status);

/* Returns a new string, to be freed with rms_free. On failure it returns NULL, and has set the
 * error message. */
RMS_PRINTF(1) char *format_text(const char *format, ...);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool contains_in_any_case(const char *text, const char *part);

#endif
