/* Builds a string in an array of fixed size, such as one of rms_explanation's. Whatever does not
 * fit is cut off. */
#ifndef CHECK_EXPLAIN_TEXT_H
#define CHECK_EXPLAIN_TEXT_H

#include <rmsnorm/types.h>
#include <string.h>

/* The array always holds a terminated string. */
typedef struct text_buffer {
    char *start;
    size_t size;
} text_buffer;

#define TEXT_BUFFER(array) ((text_buffer){array, sizeof(array)})

RMS_PRINTF(2) void append_text(text_buffer text, const char *format, ...);

/* Appends a separator, unless the text is empty. */
void separate_text(text_buffer text, const char *separator);

static inline bool text_contains(text_buffer text, const char *words) {
    return strstr(text.start, words) != NULL;
}

#endif
