/* Jansson's tree can take a hundred times the bytes of its text, so the text is measured first. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/files/file.h"

enum { MAX_DEPTH = 32, MAX_VALUES = 1000000, BYTES_PER_VALUE = 320 };

/* The zeros after a text, so that `prepare` can look ahead from any of its bytes. */
enum { PADDING = sizeof "-Infinity" };

typedef struct extent {
    int64_t token_bytes, values, depth;
} extent;

static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

/* Python writes these words, which JSON lacks. Each becomes "", which is valid but no number. */
static void blank_non_finite(char *token) {
    const size_t length = memcmp(token, "NaN", 3) == 0         ? 3
                          : memcmp(token, "Infinity", 8) == 0  ? 8
                          : memcmp(token, "-Infinity", 9) == 0 ? 9
                                                               : 0;
    if (length == 0) return;
    memset(token, ' ', length);
    token[0] = token[1] = '"';
}

/* Readies the text for Jansson, in place, and measures it. Stops where it passes a limit. */
static extent prepare(char *text, int64_t bytes) {
    extent seen = {0};
    bool in_string = false, escaped = false;
    for (int64_t i = 0; i < bytes; i++) {
        if (!in_string) blank_non_finite(text + i);
        const char c = text[i];
        seen.token_bytes += in_string || !is_space(c);
        if (in_string) {
            in_string = escaped || c != '"';
            escaped = !escaped && c == '\\';
            continue;
        }
        const bool opens = c == '{' || c == '[';
        in_string = c == '"';
        seen.values += opens || c == ',';
        seen.depth += opens - (c == '}' || c == ']');
        if (seen.depth > MAX_DEPTH || seen.values > MAX_VALUES) break;
    }
    return seen;
}

static rms_status check_extent(extent seen) {
    if (seen.depth > MAX_DEPTH) {
        return rms_set_error(RMS_ERROR_FORMAT, "its JSON nests deeper than the limit of %d",
                             MAX_DEPTH);
    }
    if (seen.values > MAX_VALUES) {
        return rms_set_error(RMS_ERROR_FORMAT, "its JSON has more values than the limit of %d",
                             MAX_VALUES);
    }
    /* Jansson 2.14 drops bytes of a token if its buffer cannot grow. So check first that malloc,
     * which Jansson uses, has enough. The pages are never touched. */
    void *volatile room =
        malloc((size_t)(seen.values * BYTES_PER_VALUE + 5 * seen.token_bytes) + 1);
    if (!room) return json_memory_error();
    free(room);
    return RMS_OK;
}

static rms_status parse(char *text, int64_t bytes, size_t flags, json_t **object) {
    TRY(check_extent(prepare(text, bytes)));
    json_error_t error;
    errno = 0;
    json_auto_t *value = json_loadb(text, (size_t)bytes, flags, &error);
    if (json_is_object(value)) {
        *object = json_incref(value);
        return RMS_OK;
    }
    if (value) return rms_set_error(RMS_ERROR_FORMAT, "its JSON is a list, not an object");
    if (errno == ENOMEM) return json_memory_error();
    return rms_set_error(RMS_ERROR_FORMAT, "its JSON is not valid at line %d, column %d: %s",
                         error.line, error.column, error.text);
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
    SCOPED(char) *text = rms_allocate((size_t)bytes + PADDING, 1);
    if (!text) return RMS_ERROR_MEMORY;
    TRY(source_read(from, offset, bytes, text));
    return parse(text, bytes, flags, object);
}
