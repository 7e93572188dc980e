/* A model folder's JSON files, and which of them is its config. */
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "io/models/transformers/folder.h"

/* Named for the version of transformers that we follow. */
static const char newest_config[] = "config.5.27.1.json";

bool folder_has(const rms_model *model, const char *name) {
    char path[PATH_MAX];
    struct stat info;
    (void)snprintf(path, sizeof path, "%s/%s", model->folder, name);
    return lstat(path, &info) == 0;
}

/* Links are followed, since a Hugging Face cache is made of them; only the name is judged. */
bool stays_inside(const char *name) {
    return *name != '/' && strcmp(name, "..") != 0 && !starts_with(name, "../") &&
           !ends_with(name, "/..") && !strstr(name, "/../");
}

static rms_status read_text_file(const char *path, size_t flags, json_t **object) {
    __attribute__((cleanup(source_close))) source from;
    char start[START_BYTES];
    TRY(source_open(path, &from));
    TRY(read_start(&from, start));
    TRY(refuse_other_format(start));
    if (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff")) {
        return rms_set_error(RMS_ERROR_FORMAT, "it is UTF-16; save it as UTF-8");
    }
    const int64_t mark = starts_with(start, "\xef\xbb\xbf") ? 3 : 0;
    return read_json(&from, mark, from.size - mark, flags, object);
}

rms_status read_json_file(const rms_model *model, const char *name, size_t flags, json_t **object) {
    SCOPED(char) *path = format_text("%s/%s", model->folder, name);
    return path ? error_in(path, read_text_file(path, flags, object)) : RMS_ERROR_MEMORY;
}

const char *string_or(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

const char *config_model_type(const json_t *config) { return string_or(config, "model_type", ""); }

static bool is_versioned(const char *name) {
    return name && fnmatch("config.*.json", name, FNM_PATHNAME) == 0;
}

/* Compares without ".json", which would put 5.json after 5.1.json. */
static int compare_versions(const char *a, const char *b,
                            int (*order)(const char *, const char *)) {
    char left[NAME_MAX], right[NAME_MAX];
    (void)snprintf(left, sizeof left, "%.*s", (int)(strrchr(a, '.') - a), a);
    (void)snprintf(right, sizeof right, "%.*s", (int)(strrchr(b, '.') - b), b);
    return order(left, right);
}

/* The config.VERSION.json that replaces config.json, or NULL. transformers walks the versions in
 * alphabetical order, and stops before the first that is newer than itself. */
static const char *versioned_config(const json_t *names) {
    const char *stop = NULL, *chosen = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!is_versioned(name) || compare_versions(name, newest_config, strverscmp) <= 0) continue;
        if (!stop || compare_versions(name, stop, strcmp) < 0) stop = name;
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!is_versioned(name) || (stop && compare_versions(name, stop, strcmp) >= 0)) continue;
        if (!chosen || compare_versions(name, chosen, strcmp) > 0) chosen = name;
    }
    return chosen;
}

rms_status read_config(rms_model *model) {
    struct stat info;
    if (stat(model->folder, &info) != 0)
        return error_in(model->folder, system_error("open the folder"));
    if (!S_ISDIR(info.st_mode)) {
        return rms_set_error(RMS_ERROR_ARGUMENT,
                             "%s is a file; give the folder that holds config.json", model->folder);
    }
    if (!folder_has(model, "config.json") && folder_has(model, "snapshots")) {
        return rms_set_error(RMS_ERROR_NOT_FOUND,
                             "%s has no config.json; give one of the folders in its snapshots/",
                             model->folder);
    }
    if (!folder_has(model, "config.json") && folder_has(model, ADAPTER_CONFIG)) {
        return rms_set_error(RMS_ERROR_NOT_FOUND,
                             "%s holds a PEFT adapter and no config.json; merge the adapter into "
                             "its base model, and save that to a new folder",
                             model->folder);
    }
    json_auto_t *config = NULL;
    TRY(read_json_file(model, "config.json", JSON_DECODE_INT_AS_REAL, &config));
    const char *versioned = versioned_config(json_object_get(config, "configuration_files"));
    if (versioned) {
        return error_in("configuration_files in config.json",
                        read_json_file(model, versioned, JSON_DECODE_INT_AS_REAL, &model->config));
    }
    model->config = json_incref(config);
    return RMS_OK;
}
