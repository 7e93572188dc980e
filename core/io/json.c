/* Jansson's tree can take a hundred times the bytes of its text, so the text is measured first.
 * Both passes stream from the file. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "file.h"

enum { MAX_DEPTH = 32, MAX_VALUES = 1000000, BYTES_PER_VALUE = 320 };

typedef struct reader {
    const source *from;
    int64_t offset, end;
    rms_status status;
} reader;

/* Returns 0 at the end, and after a failure. */
static size_t read_piece(void *buffer, size_t capacity, void *user) {
    reader *text = user;
    const int64_t left = text->end - text->offset;
    const int64_t bytes = left < (int64_t)capacity ? left : (int64_t)capacity;
    text->status = source_read(text->from, text->offset, bytes, buffer);
    if (text->status != RMS_OK) return 0;
    text->offset += bytes;
    return (size_t)bytes;
}

typedef struct extent {
    int64_t values, token_bytes, depth;
    bool in_string, escaped;
} extent;

static extent measure_piece(extent seen, const char *piece, size_t bytes) {
    for (size_t i = 0; i < bytes && seen.depth <= MAX_DEPTH; i++) {
        const char c = piece[i];
        if (seen.in_string) {
            seen.token_bytes++;
            seen.in_string = seen.escaped || c != '"';
            seen.escaped = !seen.escaped && c == '\\';
        } else if ((unsigned char)c > ' ') {
            const bool opens = c == '{' || c == '[';
            seen.token_bytes++;
            seen.in_string = c == '"';
            seen.values += opens || c == ',';
            seen.depth += opens - (c == '}' || c == ']');
        }
    }
    return seen;
}

static rms_status check_extent(reader text) {
    extent seen = {0};
    char piece[16384];
    for (size_t bytes; (bytes = read_piece(piece, sizeof piece, &text)) > 0;) {
        seen = measure_piece(seen, piece, bytes);
        if (seen.depth > MAX_DEPTH) {
            return rms_set_error(RMS_ERROR_FORMAT, "its JSON nests deeper than the limit of %d",
                                 MAX_DEPTH);
        }
        if (seen.values > MAX_VALUES) {
            return rms_set_error(RMS_ERROR_FORMAT, "its JSON has more values than the limit of %d",
                                 MAX_VALUES);
        }
    }
    if (text.status != RMS_OK) return text.status;

    /* Jansson 2.14 drops bytes of a token if its buffer cannot grow. Under a memory cap, fail here
     * instead. It takes from malloc, and these pages are never touched. */
    void *volatile room =
        malloc((size_t)(seen.values * BYTES_PER_VALUE + 5 * seen.token_bytes) + 1);
    if (!room) return json_memory_error();
    free(room);
    return RMS_OK;
}

rms_status json_memory_error(void) {
    return rms_set_error(RMS_ERROR_MEMORY, "out of memory for its JSON");
}

rms_status read_json(const source *from, int64_t offset, int64_t bytes, size_t flags,
                     json_t **object) {
    if (bytes > JSON_MAX_BYTES) {
        return rms_set_error(RMS_ERROR_FORMAT, "its JSON has %" PRId64 " bytes; the limit is %d",
                             bytes, JSON_MAX_BYTES);
    }
    reader text = {from, offset, offset + bytes, RMS_OK};
    const rms_status checked = check_extent(text);
    if (checked != RMS_OK) return checked;

    json_error_t error;
    errno = 0;
    json_t *value = json_load_callback(read_piece, &text, flags, &error);
    if (text.status == RMS_OK && json_is_object(value)) {
        *object = value;
        return RMS_OK;
    }
    const bool parsed = value != NULL;
    json_decref(value);
    if (text.status != RMS_OK) return text.status;
    if (parsed) return rms_set_error(RMS_ERROR_FORMAT, "its JSON is a list, not an object");
    if (errno == ENOMEM) return json_memory_error();
    return rms_set_error(RMS_ERROR_FORMAT, "its JSON is not valid at line %d, column %d: %s",
                         error.line, error.column, error.text);
}
