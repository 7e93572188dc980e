/* Reads the fields of a GGUF header, one after another.
 *
 * A header does not state its length, and holds a whole vocabulary. So it is read through a small
 * buffer, and what the caller skips is not read at all. No field may end past the file's end, or
 * past MAX_GGUF_HEADER_BYTES, which also bounds the time that a header can cost. */
#ifndef IO_FILES_FORMATS_GGUF_CURSOR_H
#define IO_FILES_FORMATS_GGUF_CURSOR_H

#include "io/support/input_file.h"

enum { MAX_GGUF_HEADER_BYTES = 250000000, MAX_GGUF_TEXT_BYTES = 1023 };

/* Set `input`, and leave the rest zero. */
typedef struct gguf_cursor {
    const input_file *input;
    bool is_big_endian;
    int64_t position;                 /* of the next field, in the file */
    int64_t buffer_start, buffer_end; /* the range of the file that the buffer holds */
    unsigned char buffer[8192];
} gguf_cursor;

/* A string of the header, with a terminator. */
typedef struct gguf_text {
    char text[MAX_GGUF_TEXT_BYTES + 1];
} gguf_text;

/* Reads an unsigned integer of 1 to 8 bytes. */
rms_status cursor_read_integer(gguf_cursor *cursor, int bytes, uint64_t *value);

/* Reads a length and a string, which must fit and may not contain a zero byte. `what` names it in a
 * message, such as "a key". */
rms_status cursor_read_name(gguf_cursor *cursor, const char *what, gguf_text *name);

/* Reads a string whose length the caller has read, and has found to fit. */
rms_status cursor_read_text(gguf_cursor *cursor, size_t length, gguf_text *text);

/* Fails unless the rest of the header has room for `count` items of that size. */
rms_status cursor_require_room(const gguf_cursor *cursor, uint64_t count, int item_bytes);

rms_status cursor_skip(gguf_cursor *cursor, uint64_t count, int item_bytes);

#endif
