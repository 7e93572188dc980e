#include "io/support/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/scoped.h"
#include "common/status.h"

enum { MAX_DEPTH = 32, MAX_VALUES = 1000000 };

/* Upper bounds on the memory that Jansson takes. A value has a node and a place in its parent. A
 * token is held in a buffer that grows by doubling, and is then copied. */
enum { MEMORY_PER_VALUE = 320, MEMORY_PER_TOKEN_BYTE = 5 };

/* This many zeros follow the text in memory, so that `scan` can compare its longest word at any
 * position without reading past the buffer. */
enum { LOOKAHEAD_BYTES = sizeof "-Infinity" };

/* --- Measuring the text --- */

typedef struct json_size {
    int64_t token_bytes; /* all but the white space between tokens */
    int64_t values;      /* counted as commas and opening brackets */
    int64_t depth;       /* of the brackets that are still open */
} json_size;

/* The length of the string that starts here, with its quotes. One that is never closed takes all of
 * the `available` bytes. */
static int64_t string_length(const char *string, int64_t available) {
    int64_t length = 1;
    while (length < available && string[length] != '"') length += string[length] == '\\' ? 2 : 1;
    return length < available ? length + 1 : available;
}

/* If the text starts with the word, this overwrites the word with an empty JSON string, padded with
 * spaces. The length stays the same, which keeps the columns of later syntax errors right. */
static inline void replace_by_empty_string(char *text, const char *word) {
    if (memcmp(text, word, strlen(word)) != 0) return;
    memset(text, ' ', strlen(word));
    text[0] = text[1] = '"';
}

/* Measures the text, and replaces NaN and Infinity in it. It stops as soon as a limit is passed. */
static json_size scan(char *text, int64_t bytes) {
    json_size size = {0};
    for (int64_t at = 0; at < bytes && size.depth <= MAX_DEPTH && size.values <= MAX_VALUES;) {
        replace_by_empty_string(text + at, "NaN");
        replace_by_empty_string(text + at, "Infinity");
        replace_by_empty_string(text + at, "-Infinity");

        const char letter = text[at];
        const int64_t length = letter == '"' ? string_length(text + at, bytes - at) : 1;
        const bool is_space = letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
        const bool opens = letter == '{' || letter == '[';
        if (!is_space) size.token_bytes += length;
        if (opens || letter == ',') size.values++;
        if (opens) size.depth++;
        if (letter == '}' || letter == ']') size.depth--;
        at += length;
    }
    return size;
}

static rms_status check_limits(json_size size) {
    if (size.depth > MAX_DEPTH)
        return FAIL(RMS_ERROR_FORMAT, "its JSON nests deeper than the limit of %d", MAX_DEPTH);
    if (size.values > MAX_VALUES)
        return FAIL(RMS_ERROR_FORMAT, "its JSON has more values than the limit of %d", MAX_VALUES);
    return RMS_OK;
}

/* Jansson 2.14 silently drops bytes of a token if its buffer cannot grow. So we first check that
 * malloc, which Jansson uses, can give all that the parse needs. The pages are never touched, and
 * `volatile` keeps the compiler from removing the allocation. */
static rms_status check_memory(json_size size) {
    const int64_t bytes = size.values * MEMORY_PER_VALUE + size.token_bytes * MEMORY_PER_TOKEN_BYTE;
    void *volatile trial = malloc((size_t)bytes + 1);
    if (!trial) return out_of_json_memory();
    free(trial);
    return RMS_OK;
}

/* --- Parsing --- */

static rms_status parse_object(const char *text, int64_t bytes, size_t flags, json_t **object) {
    json_error_t error;
    errno = 0; /* Jansson reports some failures to allocate as syntax errors */
    json_auto_t *value = json_loadb(text, (size_t)bytes, flags, &error);
    if (!value && errno == ENOMEM) return out_of_json_memory();
    if (!value)
        return FAIL(RMS_ERROR_FORMAT, "its JSON is not valid at line %d, column %d: %s", error.line,
                    error.column, error.text);
    if (!json_is_object(value)) return FAIL(RMS_ERROR_FORMAT, "its JSON is a list, not an object");
    *object = json_incref(value);
    return RMS_OK;
}

rms_status read_json(const input_file *input, int64_t offset, int64_t bytes, size_t flags,
                     json_t **object) {
    if (bytes > MAX_JSON_BYTES)
        return FAIL(RMS_ERROR_FORMAT, "its JSON has %" PRId64 " bytes; the limit is %d", bytes,
                    MAX_JSON_BYTES);
    SCOPED(char) *text = rms_allocate((size_t)bytes + LOOKAHEAD_BYTES, 1);
    if (!text) return RMS_ERROR_MEMORY;
    TRY(input_read(input, offset, bytes, text));

    const json_size size = scan(text, bytes);
    TRY(check_limits(size));
    TRY(check_memory(size));
    return parse_object(text, bytes, flags, object);
}

const char *string_member(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

rms_status out_of_json_memory(void) { return FAIL(RMS_ERROR_MEMORY, "out of memory for its JSON"); }
