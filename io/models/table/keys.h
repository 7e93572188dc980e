/* Reads the values in a model's config that a row of the table refers to. A row's strings use three
 * notations:
 *
 *   path        text_config.rms_norm_eps
 *               It names a key. Each dot goes into a nested object, which is called a section.
 *
 *   conditions  use_bias=absent,false text_config.model_type='qwen2'
 *               Each has a path, and the kinds of value that may be there. A kind is absent, null,
 *               true, false, 0, number (any but 0), object, array or a 'string'.
 *
 *   sources     mamba_n_groups n_groups 8
 *               These are the paths that may give a number, and then its default. The first path
 *               that is set counts. A default of ? is for a key in a submodel's section, as in
 *               text_config.rms_norm_eps. It means the default that the table has for that key
 *               under the submodel's own model_type.
 *
 * Nothing is copied out of a row, so a path ends at a space, an = or the end of the string.
 *
 * A config can set a key for single layers, under per_layer_config. We cannot tell which layers
 * that reaches, so such a key meets no condition and gives no number. */
#ifndef IO_MODELS_TABLE_KEYS_H
#define IO_MODELS_TABLE_KEYS_H

#include <jansson.h>
#include <rmsnorm/types.h>

/* Returns "" if the config names none. */
const char *config_model_type(const json_t *config);

/* For printing a path with "%.*s". */
int path_length(const char *path);

/* Returns NULL if the key is absent. */
const json_t *value_at(const json_t *config, const char *path);

/* Returns the path of the first condition that does not hold, or NULL if all do. `conditions` may
 * be NULL. */
const char *first_unmet_condition(const json_t *config, const char *conditions);

typedef struct config_number {
    double value;     /* not negative */
    const char *path; /* the one that gave it, or for a default, the last that was tried */
} config_number;

/* Gives RMS_ERROR_FORMAT if a key holds something else, or if there is no value and no default. */
rms_status read_number(const json_t *config, const char *sources, config_number *number);

#endif
