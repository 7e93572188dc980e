#include "io/models/table/keys.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/status.h"
#include "io/models/table/table.h"
#include "io/support/json.h"

enum { MAX_WORD_BYTES = 128 }; /* more than any key or kind in the table has */

const char *config_model_type(const json_t *config) {
    return string_member(config, "model_type", "");
}

/* Steps through a list of conditions or sources. After the last one it returns "". */
static const char *next_word(const char *word) {
    const char *space = strchr(word, ' ');
    return space ? space + 1 : "";
}

/* --- Paths --- */

int path_length(const char *path) { return (int)strcspn(path, " ="); }

static size_t first_key_length(const char *path) { return strcspn(path, ". ="); }

static bool is_nested(const char *path) { return path[first_key_length(path)] == '.'; }

static const char *without_first_key(const char *path) { return path + first_key_length(path) + 1; }

static const char *last_key(const char *path) {
    while (is_nested(path)) path = without_first_key(path);
    return path;
}

static json_t *value_of_first_key(const json_t *object, const char *path) {
    char key[MAX_WORD_BYTES];
    (void)snprintf(key, sizeof key, "%.*s", (int)first_key_length(path), path);
    return json_object_get(object, key);
}

/* Returns the object that should hold the path's last key. If something on the way is not an
 * object, it returns that, which is NULL for an absent section. */
static const json_t *section_of(const json_t *config, const char *path) {
    const json_t *section = config;
    for (; is_nested(path) && json_is_object(section); path = without_first_key(path))
        section = value_of_first_key(section, path);
    return section;
}

const json_t *value_at(const json_t *config, const char *path) {
    return value_of_first_key(section_of(config, path), last_key(path));
}

static bool is_set_per_layer(const json_t *config, const char *path) {
    json_t *layers = json_object_get(section_of(config, path), "per_layer_config");
    const char *layer;
    json_t *layer_config;
    json_object_foreach(layers, layer, layer_config) {
        if (value_of_first_key(layer_config, last_key(path))) return true;
    }
    return false;
}

/* --- Conditions --- */

/* Returns a value's kind, as a condition writes it. That of a string is put into `buffer`. */
static const char *kind_of(const json_t *value, char buffer[MAX_WORD_BYTES]) {
    if (!value) return "absent";
    switch (json_typeof(value)) {
    case JSON_OBJECT: return "object";
    case JSON_ARRAY: return "array";
    case JSON_TRUE: return "true";
    case JSON_FALSE: return "false";
    case JSON_NULL: return "null";
    case JSON_INTEGER:
    case JSON_REAL: return json_number_value(value) == 0 ? "0" : "number";
    case JSON_STRING: break;
    }
    (void)snprintf(buffer, MAX_WORD_BYTES, "'%.100s'", json_string_value(value));
    return buffer;
}

static bool allows_kind(const char *condition, const char *kind) {
    /* Each kind in the list follows the = or a comma. */
    for (const char *before = strchr(condition, '='); *before == '=' || *before == ',';) {
        const char *allowed = before + 1;
        const size_t length = strcspn(allowed, ", ");
        if (length == strlen(kind) && memcmp(allowed, kind, length) == 0) return true;
        before = allowed + length;
    }
    return false;
}

const char *first_unmet_condition(const json_t *config, const char *conditions) {
    if (!conditions) return NULL;
    for (const char *condition = conditions; *condition; condition = next_word(condition)) {
        char buffer[MAX_WORD_BYTES];
        const char *kind = kind_of(value_at(config, condition), buffer);
        if (!allows_kind(condition, kind) || is_set_per_layer(config, condition)) return condition;
    }
    return NULL;
}

/* --- Numbers --- */

static rms_status key_error(const char *path, const char *fault) {
    return FAIL(RMS_ERROR_FORMAT, "%.*s in config.json %s", path_length(path), path, fault);
}

static rms_status missing_key_error(const char *path) {
    return key_error(path, "is missing, and has no default that is known");
}

/* Sets `value` to the number at the path, or to NULL if the key is absent. */
static rms_status find_number(const json_t *config, const char *path, const json_t **value) {
    const json_t *section = section_of(config, path);
    if (section && !json_is_object(section) && !json_is_null(section))
        return key_error(path, "cannot be read: its section is not an object");
    if (is_set_per_layer(config, path))
        return key_error(path, "is set layer by layer, in per_layer_config");
    *value = value_at(config, path);
    if (*value && (!json_is_number(*value) || json_number_value(*value) < 0))
        return key_error(path, "is not a number of 0 or more");
    return RMS_OK;
}

/* Evaluates the default ? after `path`. The path's section is the config of a submodel. So look for
 * a row of that submodel's type whose eps comes from the same key, and read its sources. */
static rms_status read_submodel_default(const json_t *config, const char *path,
                                        config_number *number) {
    const json_t *section = section_of(config, path);
    const char *key = last_key(path);
    const size_t length_with_space = (size_t)path_length(key) + 1;
    const row_range rows = table_rows(config_model_type(section));
    for (const table_row *row = rows.begin; row < rows.end; row++) {
        if (row->eps && strncmp(row->eps, key, length_with_space) == 0)
            return read_number(section, row->eps, number);
    }
    return missing_key_error(path);
}

rms_status read_number(const json_t *config, const char *sources, config_number *number) {
    number->path = sources;
    for (const char *source = sources; *source; source = next_word(source)) {
        if (*source == '?') return read_submodel_default(config, number->path, number);
        if (isdigit((unsigned char)*source)) {
            /* The table writes no decimal point, so the locale does not matter here. */
            number->value = strtod(source, NULL);
            return RMS_OK;
        }
        const json_t *value = NULL;
        number->path = source;
        TRY(find_number(config, source, &value));
        if (value) {
            number->value = json_number_value(value);
            return RMS_OK;
        }
    }
    return missing_key_error(number->path);
}
