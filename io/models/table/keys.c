/* Reading the config as the table's rows direct. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/models/table/table.h"

static const char *next_word(const char *words) {
    words += strcspn(words, " ");
    return words + (*words == ' ');
}

static const json_t *first_key(const json_t *object, const char *path) {
    char key[128];
    (void)snprintf(key, sizeof key, "%.*s", (int)strcspn(path, ". ="), path);
    return json_object_get(object, key);
}

/* Moves `path` to its last key, and returns the object that should hold it, or what stands in the
 * way. */
static const json_t *section_of(const json_t *config, const char **path) {
    for (size_t length; (*path)[length = strcspn(*path, ". =")] == '.'; *path += length + 1)
        if (json_is_object(config)) config = first_key(config, *path);
    return config;
}

const json_t *value_at(const json_t *config, const char *path) {
    const json_t *section = section_of(config, &path);
    return first_key(section, path);
}

static bool varies_by_layer(const json_t *config, const char *path) {
    json_t *layers = json_object_get(section_of(config, &path), "per_layer_config"), *keys;
    const char *layer;
    json_object_foreach(layers, layer, keys) {
        if (value_at(keys, path)) return true;
    }
    return false;
}

static const char *kind_of(const json_t *value) {
    static const char *const kinds[] = {
        [JSON_OBJECT] = "object", [JSON_ARRAY] = "array", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",   [JSON_NULL] = "null",
    };
    if (json_is_number(value)) return json_number_value(value) == 0 ? "0" : "number";
    return value ? kinds[json_typeof(value)] : "absent";
}

static bool holds(const json_t *config, const char *condition) {
    const json_t *value = value_at(config, condition);
    char kind[128];
    const size_t length =
        (size_t)(json_is_string(value)
                     ? snprintf(kind, sizeof kind, "'%.100s'", json_string_value(value))
                     : snprintf(kind, sizeof kind, "%s", kind_of(value)));
    for (const char *each = strchr(condition, '='); *each == '=' || *each == ',';) {
        const size_t size = strcspn(++each, ", ");
        if (size == length && memcmp(each, kind, size) == 0)
            return !varies_by_layer(config, condition);
        each += size;
    }
    return false;
}

const char *unmet_condition(const json_t *config, const char *when) {
    for (; when && *when; when = next_word(when))
        if (!holds(config, when)) return when;
    return NULL;
}

static rms_status key_error(const char *path, const char *fault) {
    return rms_set_error(RMS_ERROR_FORMAT, "%.*s in config.json %s", (int)strcspn(path, " "), path,
                         fault);
}

/* How a section's own type reads that key, or "". */
static const char *own_eps(const json_t *section, const char *key) {
    const char *type = config_model_type(section);
    for (const table_row *row = rows_of(type); strcmp(row->type, type) == 0; row++)
        if (row->eps && strncmp(row->eps, key, strcspn(key, " ") + 1) == 0) return row->eps;
    return "";
}

rms_status read_number(const json_t *config, const char *paths, const char **key, double *number) {
    for (*key = paths; *paths; paths = next_word(paths)) {
        if (isdigit((unsigned char)*paths)) {
            *number = strtod(paths, NULL);
            return RMS_OK;
        }
        const char *last = *paths == '?' ? *key : paths;
        const json_t *section = section_of(config, &last);
        if (*paths == '?') {
            const char *own = own_eps(section, last);
            if (*own) return read_number(section, own, key, number);
            break;
        }
        *key = paths;
        if (section && !json_is_object(section) && !json_is_null(section))
            return key_error(paths, "cannot be read: its section is not an object");
        if (varies_by_layer(config, paths))
            return key_error(paths, "is set layer by layer, in per_layer_config");
        const json_t *value = value_at(config, paths);
        if (!value) continue;
        *number = json_number_value(value);
        return json_is_number(value) && *number >= 0
                   ? RMS_OK
                   : key_error(paths, "is not a number of 0 or more");
    }
    return key_error(*key, "is missing, and has no default that is known");
}
