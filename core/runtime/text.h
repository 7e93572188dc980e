/* Building messages and names. */
#ifndef CORE_RUNTIME_TEXT_H
#define CORE_RUNTIME_TEXT_H

#include <rmsnorm/types.h>

/* Appends to the string in `text`. What does not fit in `capacity` bytes is cut off. */
RMS_PRINTF(3) void append(char *text, size_t capacity, const char *format, ...);

/* Returns "prefix.name", to be freed with rms_free, or NULL if memory runs out. A prefix that is
 * NULL or "" gives a copy of the name, and one that already ends in a dot gets no second dot. */
char *join_names(const char *prefix, const char *name);

#endif
