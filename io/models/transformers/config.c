#include "io/models/transformers/config.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/status.h"
#include "io/models/transformers/adapter.h"
#include "io/support/text.h"
#include "io/system.h"

#define CONFIG_NAME "config.json"

/* The version of transformers whose choice we follow. */
#define TRANSFORMERS_VERSION "5.27.1"

typedef struct version {
    char text[NAME_MAX];
} version;

/* Returns the name at that index of the list if it has the form config.VERSION.json, or else NULL.
 */
static const char *versioned_name_at(const json_t *names, size_t index) {
    const char *name = json_string_value(json_array_get(names, index));
    return name && fnmatch("config.*.json", name, FNM_PATHNAME) == 0 ? name : NULL;
}

static version version_in(const char *name) {
    version found;
    const int length = (int)(strlen(name) - strlen("config.") - strlen(".json"));
    (void)snprintf(found.text, sizeof found.text, "%.*s", length, name + strlen("config."));
    return found;
}

static bool is_too_new(const char *name) {
    return system_compare_versions(version_in(name).text, TRANSFORMERS_VERSION) > 0;
}

/* transformers sorts the versions as plain strings, so that 4.10 comes before 4.9. */
static bool sorts_before(const char *name, const char *other) {
    return strcmp(version_in(name).text, version_in(other).text) < 0;
}

/* Returns the file that replaces config.json, or NULL. transformers goes through the sorted
 * versions, stops at the first that is newer than itself, and takes the one before that. */
static const char *choose_versioned_config(const json_t *names) {
    const char *first_too_new = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = versioned_name_at(names, i);
        if (!name || !is_too_new(name)) continue;
        if (!first_too_new || sorts_before(name, first_too_new)) first_too_new = name;
    }
    const char *chosen = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = versioned_name_at(names, i);
        if (!name || (first_too_new && !sorts_before(name, first_too_new))) continue;
        if (!chosen || sorts_before(chosen, name)) chosen = name;
    }
    return chosen;
}

/* Two kinds of folder are easily mistaken for a model's, and get a message of their own. */
static rms_status refuse_mistaken_folder(const model_folder *folder) {
    if (folder_has(folder, CONFIG_NAME)) return RMS_OK;
    if (folder_has(folder, "snapshots")) /* an entry of the Hugging Face cache */
        return FAIL(RMS_ERROR_NOT_FOUND,
                    "%s has no config.json; give one of the folders in its snapshots/",
                    folder->path);
    if (folder_has(folder, ADAPTER_CONFIG_NAME))
        return FAIL(RMS_ERROR_NOT_FOUND,
                    "%s holds a PEFT adapter and no config.json; merge the adapter into its base "
                    "model, and save that to a new folder",
                    folder->path);
    return RMS_OK;
}

rms_status read_config(model_folder *folder) {
    TRY(refuse_mistaken_folder(folder));
    json_auto_t *config = NULL;
    TRY(folder_read_json(folder, CONFIG_NAME, 0, &config));
    const char *replacement =
        choose_versioned_config(json_object_get(config, "configuration_files"));
    if (replacement)
        return error_in("configuration_files in config.json",
                        folder_read_json(folder, replacement, 0, &folder->config));
    folder->config = json_incref(config);
    return RMS_OK;
}
