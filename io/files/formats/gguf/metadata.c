#include "io/files/formats/gguf/metadata.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/status.h"
#include "io/files/file.h"
#include "io/support/json.h"

enum { MAX_KEYS = 100000, MAX_ARRAY_DEPTH = 8 };

typedef enum value_kind { UNSIGNED, SIGNED, FLOATING, STRING, ARRAY } value_kind;

typedef struct value_type {
    value_kind kind;
    int bytes; /* of a value or, for a string or an array, of an empty one */
} value_type;

/* By the number that a file gives each type. 7 is the boolean. */
static const value_type value_types[] = {
    [0] = {UNSIGNED, 1},  [1] = {SIGNED, 1},    [2] = {UNSIGNED, 2},  [3] = {SIGNED, 2},
    [4] = {UNSIGNED, 4},  [5] = {SIGNED, 4},    [6] = {FLOATING, 4},  [7] = {UNSIGNED, 1},
    [8] = {STRING, 8},    [9] = {ARRAY, 4 + 8}, [10] = {UNSIGNED, 8}, [11] = {SIGNED, 8},
    [12] = {FLOATING, 8},
};

static rms_status read_type(gguf_cursor *cursor, value_type *type) {
    uint64_t number = 0;
    TRY(cursor_read_integer(cursor, sizeof(uint32_t), &number));
    if (number >= sizeof value_types / sizeof *value_types)
        return FAIL(RMS_ERROR_FORMAT, "%" PRIu64 " is not a type of value" FILE_IS_DAMAGED, number);
    *type = value_types[number];
    return RMS_OK;
}

/* --- Numbers --- */

static double shortest_decimal(float value) {
    char text[sizeof "-1.23456789e-38"];
    for (int digits = 1; digits < FLT_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, (double)value);
        const double decimal = strtod(text, NULL);
        if ((float)decimal == value) return decimal;
    }
    return value;
}

static double floating_value(uint64_t bits, int bytes) {
    const union {
        uint64_t bits;
        double f64;
        float f32; /* the low half, since the host is little-endian */
    } stored = {.bits = bits};
    return bytes == sizeof(float) ? shortest_decimal(stored.f32) : stored.f64;
}

static json_t *number_json(uint64_t bits, value_type type) {
    if (type.kind == FLOATING) {
        const double value = floating_value(bits, type.bytes);
        return isfinite(value) ? json_real(value) : json_null();
    }
    if (type.kind == UNSIGNED) return bits <= INT64_MAX ? json_integer((int64_t)bits) : json_null();
    const uint64_t sign_bit = UINT64_C(1) << (8 * type.bytes - 1);
    return json_integer((int64_t)((bits ^ sign_bit) - sign_bit));
}

/* --- Strings and arrays --- */

static rms_status skip_string(gguf_cursor *cursor) {
    uint64_t length = 0;
    TRY(cursor_read_integer(cursor, sizeof length, &length));
    return cursor_skip(cursor, length, 1);
}

static rms_status skip_array(gguf_cursor *cursor, int depth) {
    if (depth > MAX_ARRAY_DEPTH)
        return FAIL(RMS_ERROR_FORMAT, "its arrays nest deeper than the limit of %d levels",
                    MAX_ARRAY_DEPTH);
    value_type type;
    uint64_t count = 0;
    TRY(read_type(cursor, &type));
    TRY(cursor_read_integer(cursor, sizeof count, &count));
    if (type.kind != STRING && type.kind != ARRAY) return cursor_skip(cursor, count, type.bytes);

    TRY(cursor_require_room(cursor, count, type.bytes));
    for (uint64_t i = 0; i < count; i++)
        TRY(type.kind == STRING ? skip_string(cursor) : skip_array(cursor, depth + 1));
    return RMS_OK;
}

static rms_status read_string(gguf_cursor *cursor, json_t **value) {
    enum { MAX_KEPT_BYTES = 255 }; /* ample for a name; a chat template is of no use to us */
    uint64_t length = 0;
    TRY(cursor_read_integer(cursor, sizeof length, &length));
    if (length > MAX_KEPT_BYTES) return cursor_skip(cursor, length, 1);
    gguf_text string;
    TRY(cursor_read_text(cursor, length, &string));
    if (strlen(string.text) == length) *value = json_string_nocheck(string.text);
    return RMS_OK;
}

/* --- The list --- */

/* A value that is not kept leaves `value` as it is. If memory runs out, `value` becomes NULL. */
static rms_status read_value(gguf_cursor *cursor, json_t **value) {
    value_type type;
    TRY(read_type(cursor, &type));
    if (type.kind == STRING) return read_string(cursor, value);
    if (type.kind == ARRAY) return skip_array(cursor, 1);
    uint64_t bits = 0;
    TRY(cursor_read_integer(cursor, type.bytes, &bits));
    *value = number_json(bits, type);
    return RMS_OK;
}

static rms_status read_pair(gguf_cursor *cursor, json_t *metadata) {
    gguf_text key;
    TRY(cursor_read_name(cursor, "a key", &key));
    if (json_object_get(metadata, key.text))
        return FAIL(RMS_ERROR_FORMAT, "it has the key '%.200s' twice" FILE_IS_DAMAGED, key.text);
    json_t *value = json_null();
    const rms_status status = read_value(cursor, &value);
    if (status != RMS_OK) return FAIL(status, "key '%.200s': %s", key.text, rms_last_error());
    if (json_object_set_new_nocheck(metadata, key.text, value) != 0) return out_of_json_memory();
    return RMS_OK;
}

rms_status gguf_read_metadata(gguf_cursor *cursor, uint64_t key_count, json_t **metadata) {
    if (key_count > MAX_KEYS)
        return FAIL(RMS_ERROR_FORMAT, "its header claims %" PRIu64 " keys; the limit is %d",
                    key_count, MAX_KEYS);
    *metadata = json_object();
    if (!*metadata) return out_of_json_memory();
    for (uint64_t i = 0; i < key_count; i++) TRY(read_pair(cursor, *metadata));
    return RMS_OK;
}

rms_status gguf_metadata_integer(const json_t *metadata, const char *key, int64_t least,
                                 int64_t most, int64_t *value) {
    const json_t *stored = json_object_get(metadata, key);
    if (!stored) return RMS_OK;
    const int64_t number = json_integer_value(stored);
    if (!json_is_integer(stored) || number < least || number > most)
        return FAIL(RMS_ERROR_FORMAT, "its %s is not an integer from %" PRId64 " to %" PRId64, key,
                    least, most);
    *value = number;
    return RMS_OK;
}
