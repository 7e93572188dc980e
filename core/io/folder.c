/* Opening a model folder: its config, its shards, and the norms in them. */
#include "folder.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char single_name[] = "model.safetensors";
static const char index_name[] = "model.safetensors.index.json";

static bool folder_has(const rms_model *model, const char *name) {
    char path[PATH_MAX];
    struct stat info;
    (void)snprintf(path, sizeof path, "%s/%s", model->folder, name);
    return lstat(path, &info) == 0;
}

static rms_status read_text_file(const source *from, size_t flags, json_t **object) {
    char start[START_BYTES];
    const rms_status status = read_start(from, start);
    if (status != RMS_OK) return status;
    if (other_kind(start)) return rms_set_error(RMS_ERROR_FORMAT, "it is %s", other_kind(start));
    if (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff")) {
        return rms_set_error(RMS_ERROR_FORMAT, "it is UTF-16; save it as UTF-8");
    }
    const int64_t mark = starts_with(start, "\xef\xbb\xbf") ? 3 : 0;
    return read_json(from, mark, from->size - mark, flags, object);
}

static rms_status read_json_file(const rms_model *model, const char *name, size_t flags,
                                 json_t **object) {
    char *path = format_text("%s/%s", model->folder, name);
    if (!path) return RMS_ERROR_MEMORY;
    source from;
    rms_status status = source_open(path, &from);
    if (status == RMS_OK) status = read_text_file(&from, flags, object);
    source_close(&from);
    status = error_in(path, status);
    rms_free(path);
    return status;
}

/* By its module's name: input_layernorm, q_norm, norm1, ln_f. */
static bool is_norm_weight(const char *name) {
    if (strlen(name) >= MAX_LAYER_NAME || !ends_with(name, WEIGHT_SUFFIX)) return false;
    const char *module = strrchr(name, '.');
    while (module > name && module[-1] != '.') module--;
    return strcasestr(module, "norm") || starts_with(module, "ln");
}

/* `file` and `map` are the shard and the index's weight_map, where there is one. */
static rms_status check_weight(const char *name, const rms_file *file, const json_t *map) {
    const rms_file_entry *entry = rms_file_find(file, name);
    if (!entry)
        return rms_set_error(RMS_ERROR_FORMAT, "%s lacks it, though the index says otherwise",
                             file->path);
    char bias[MAX_LAYER_NAME];
    (void)snprintf(bias, sizeof bias, "%.*s.bias", (int)(strrchr(name, '.') - name), name);
    if (rms_file_find(file, bias) || json_object_get(map, bias)) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "it has a bias, so it is not an RMSNorm");
    }
    return entry->problem ? rms_set_error(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem) : RMS_OK;
}

/* Keeps the latest error's message. */
static rms_status keep_error(const char **text) {
    *text = format_text("%s", rms_last_error());
    return *text ? RMS_OK : RMS_ERROR_MEMORY;
}

/* `opened` tells how opening the shard went; its message is still the latest. */
static rms_status add_layer(rms_model *model, const char *name, rms_status opened,
                            const rms_file *file, const json_t *map) {
    model_layer *added = &model->layers[model->layer_count++];
    rms_layer *layer = &added->layer;
    layer->name = format_text("%s", name);
    if (!layer->name) return RMS_ERROR_MEMORY;
    layer->path = model->shards[model->shard_count - 1];
    added->status = opened == RMS_OK ? check_weight(name, file, map) : opened;
    if (added->status != RMS_OK) return keep_error(&layer->problem);

    const rms_file_entry *entry = rms_file_find(file, name);
    layer->dtype = entry->dtype;
    layer->shape = entry->shape;
    const rms_status known = find_convention(model->config, name, &layer->convention);
    return known == RMS_OK ? RMS_OK : keep_error(&layer->unknown);
}

static rms_status reserve(rms_model *model, size_t shards, size_t layers) {
    model->shards = rms_allocate(shards + 1, sizeof *model->shards);
    model->layers = model->shards ? rms_allocate(layers + 1, sizeof *model->layers) : NULL;
    return model->layers ? RMS_OK : RMS_ERROR_MEMORY;
}

static rms_status add_shard(rms_model *model, const char *name) {
    char *path = format_text("%s/%s", model->folder, name);
    if (!path) return RMS_ERROR_MEMORY;
    model->shards[model->shard_count++] = path;
    return RMS_OK;
}

static rms_status read_single_file(rms_model *model) {
    char *path = format_text("%s/%s", model->folder, single_name);
    rms_file *file = NULL;
    rms_status status = path ? rms_file_open(path, &file) : RMS_ERROR_MEMORY;
    rms_free(path);
    if (status != RMS_OK) return status;
    status = reserve(model, 1, rms_file_count(file));
    if (status == RMS_OK) status = add_shard(model, single_name);
    for (size_t i = 0; status == RMS_OK && i < rms_file_count(file); i++) {
        const char *name = rms_file_at(file, i)->name;
        if (is_norm_weight(name)) status = add_layer(model, name, RMS_OK, file, NULL);
    }
    rms_file_release(file);
    return status;
}

/* Links are followed, since a Hugging Face cache is made of them; only the name is judged. */
static bool stays_inside(const char *shard) {
    return *shard != '/' && strcmp(shard, "..") != 0 && !starts_with(shard, "../") &&
           !ends_with(shard, "/..") && !strstr(shard, "/../");
}

/* Turns {tensor: shard} into {shard: [its norms]}. */
static rms_status group_by_shard(json_t *map, json_t *groups, size_t *norm_count) {
    const char *name;
    json_t *value;
    json_object_foreach(map, name, value) {
        const char *shard = json_string_value(value);
        if (!shard || !*shard) {
            return rms_set_error(RMS_ERROR_FORMAT, "it names no shard for '%.200s'", name);
        }
        if (!stays_inside(shard)) {
            return rms_set_error(RMS_ERROR_FORMAT, "its shard '%.200s' is outside the folder",
                                 shard);
        }
        if (!json_object_get(groups, shard) && json_object_set_new(groups, shard, json_array())) {
            return json_memory_error();
        }
        if (json_object_size(groups) > MAX_SHARDS) {
            return rms_set_error(RMS_ERROR_FORMAT, "it has more shards than the limit of %d",
                                 MAX_SHARDS);
        }
        if (!is_norm_weight(name)) continue;
        if (json_array_append_new(json_object_get(groups, shard), json_string(name))) {
            return json_memory_error();
        }
        ++*norm_count;
    }
    return RMS_OK;
}

static rms_status read_shard(rms_model *model, const char *shard, const json_t *norms,
                             const json_t *map) {
    rms_status status = add_shard(model, shard);
    if (status != RMS_OK || json_array_size(norms) == 0) return status;
    rms_file *file = NULL;
    const rms_status opened = rms_file_open(model->shards[model->shard_count - 1], &file);
    if (opened == RMS_ERROR_MEMORY) return opened;
    for (size_t i = 0; status == RMS_OK && i < json_array_size(norms); i++) {
        status = add_layer(model, json_string_value(json_array_get(norms, i)), opened, file, map);
    }
    rms_file_release(file);
    return status;
}

static rms_status read_shards(rms_model *model, json_t *map) {
    if (!json_is_object(map)) return rms_set_error(RMS_ERROR_FORMAT, "it has no weight_map");
    size_t norm_count = 0;
    json_t *groups = json_object();
    rms_status status = groups ? group_by_shard(map, groups, &norm_count) : json_memory_error();
    if (status == RMS_OK) status = reserve(model, json_object_size(groups), norm_count);
    const char *shard;
    json_t *norms;
    json_object_foreach(groups, shard, norms) {
        if (status == RMS_OK) status = read_shard(model, shard, norms, map);
    }
    json_decref(groups);
    return status;
}

static rms_status read_index(rms_model *model) {
    json_t *index = NULL;
    rms_status status =
        read_json_file(model, index_name, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &index);
    if (status != RMS_OK) return status;
    status = read_shards(model, json_object_get(index, "weight_map"));
    json_decref(index);
    if (status == RMS_OK) return RMS_OK;
    return rms_set_error(status, "%s/%s: %s", model->folder, index_name, rms_last_error());
}

static rms_status read_weights(rms_model *model) {
    /* With both, transformers takes the single file. */
    if (folder_has(model, single_name)) return read_single_file(model);
    if (folder_has(model, index_name)) return read_index(model);
    const bool pickled =
        folder_has(model, "pytorch_model.bin") || folder_has(model, "pytorch_model.bin.index.json");
    return rms_set_error(RMS_ERROR_NOT_FOUND, "%s has neither %s nor %s%s", model->folder,
                         single_name, index_name,
                         pickled ? "; its weights are PyTorch pickles, so convert them" : "");
}

static rms_status read_config(rms_model *model) {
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
    return read_json_file(model, "config.json", JSON_DECODE_INT_AS_REAL, &model->config);
}

static int compare_layers(const void *left, const void *right) {
    return strverscmp(((const rms_layer *)left)->name, ((const rms_layer *)right)->name);
}

rms_status rms_model_open(const char *folder, rms_model **model) {
    if (!folder || !model) return rms_set_error(RMS_ERROR_ARGUMENT, "folder or model is NULL");
    rms_model *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    int length = (int)strnlen(folder, INT_MAX);
    while (length > 1 && folder[length - 1] == '/') length--;
    opened->folder = format_text("%.*s", length, folder);
    rms_status status = opened->folder ? read_config(opened) : RMS_ERROR_MEMORY;
    if (status == RMS_OK) status = read_weights(opened);
    if (status != RMS_OK) {
        rms_model_release(opened);
        return status;
    }
    qsort(opened->layers, opened->layer_count, sizeof *opened->layers, compare_layers);
    *model = opened;
    return RMS_OK;
}

void rms_model_release(rms_model *model) {
    if (!model) return;
    for (size_t i = 0; i < model->layer_count; i++) {
        const rms_layer *layer = &model->layers[i].layer;
        rms_free((char *)layer->name);
        rms_free((char *)layer->problem);
        rms_free((char *)layer->unknown);
    }
    for (size_t i = 0; i < model->shard_count; i++) rms_free(model->shards[i]);
    json_decref(model->config);
    rms_free(model->layers);
    rms_free(model->shards);
    rms_free(model->folder);
    rms_free(model);
}
