/* Finding the norms in a model's files. A `map` is {tensor: shard}, as in an index, and `groups` is
 * {shard: [its norms]}. */
#include <stdlib.h>
#include <string.h>

#include "io/models/transformers/folder.h"

static rms_status group_by_shard(const rms_model *model, json_t *map, json_t *groups,
                                 size_t *norm_count) {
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
        if (!is_norm_weight(model->config, name)) continue;
        if (json_array_append_new(json_object_get(groups, shard), json_string(name))) {
            return json_memory_error();
        }
        ++*norm_count;
    }
    return RMS_OK;
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static rms_status list_shards(rms_model *model, json_t *groups) {
    model->shards = rms_allocate(json_object_size(groups) + 1, sizeof *model->shards);
    if (!model->shards) return RMS_ERROR_MEMORY;
    const char *shard;
    json_t *norms;
    json_object_foreach(groups, shard, norms) {
        char *path = format_text("%s/%s", model->folder, shard);
        if (!path) return RMS_ERROR_MEMORY;
        model->shards[model->shard_count++] = path;
    }
    qsort(model->shards, model->shard_count, sizeof *model->shards, compare_paths);
    return RMS_OK;
}

static const char *shard_name(const rms_model *model, size_t shard) {
    return model->shards[shard] + strlen(model->folder) + 1;
}

static rms_status place(json_t *map, const char *name, const char *shard) {
    return json_object_set_new(map, name, json_string(shard)) ? json_memory_error() : RMS_OK;
}

/* transformers takes only the list of shards from an index. It reads them in order, and a later
 * tensor replaces an earlier one. So this corrects the map by what a shard really holds. */
static rms_status survey_shard(rms_model *model, size_t shard, const json_t *groups, bool required,
                               json_t *map) {
    const char *name = shard_name(model, shard);
    SCOPED(rms_file) *file = NULL;
    const rms_status opened = rms_file_open(model->shards[shard], &file);
    if (opened != RMS_OK) {
        if (required || opened == RMS_ERROR_MEMORY) return opened;
        /* If a shard cannot be read, believe the index. */
        const json_t *norms = json_object_get(groups, name);
        for (size_t i = 0; i < json_array_size(norms); i++)
            TRY(place(map, json_string_value(json_array_get(norms, i)), name));
        return RMS_OK;
    }
    model->is_from_mlx |= mlx_wrote_file(file);
    if (shard == 0 && !model->dtype) model->dtype = first_dtype(file);
    for (size_t i = 0; i < rms_file_count(file); i++) {
        const char *tensor = rms_file_at(file, i)->name;
        if (is_norm_weight(model->config, tensor) || ends_with(tensor, ".bias"))
            TRY(place(map, tensor, name));
    }
    return RMS_OK;
}

static rms_status check_weight(const char *name, const rms_file *file, const json_t *map) {
    const rms_file_entry *entry = rms_file_find(file, name);
    if (!entry)
        return rms_set_error(RMS_ERROR_FORMAT, "%s lacks it, though the index says otherwise",
                             file->path);
    char bias[MAX_LAYER_NAME];
    (void)snprintf(bias, sizeof bias, "%.*s.bias", (int)(strrchr(name, '.') - name), name);
    if (json_object_get(map, bias)) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "it has a bias, so it is not an RMSNorm");
    }
    return entry->problem ? rms_set_error(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem) : RMS_OK;
}

/* `opened` is the result of opening `file`. If that failed, its message is still the latest. */
static rms_status add_layer(rms_model *model, const char *name, const char *path, rms_status opened,
                            const rms_file *file, const json_t *map) {
    model_layer *added = &model->layers[model->layer_count++];
    added->layer.name = format_text("%s", name);
    if (!added->layer.name) return RMS_ERROR_MEMORY;
    added->layer.path = path;
    const rms_status problem = opened == RMS_OK ? check_weight(name, file, map) : opened;
    if (problem != RMS_OK) return refuse_layer(added, problem);
    const rms_file_entry *entry = rms_file_find(file, name);
    added->layer.dtype = entry->dtype;
    added->layer.shape = entry->shape;
    return RMS_OK;
}

static rms_status read_shard(rms_model *model, size_t shard, const json_t *groups,
                             const json_t *map) {
    const json_t *norms = json_object_get(groups, shard_name(model, shard));
    if (json_array_size(norms) == 0) return RMS_OK;
    const char *path = model->shards[shard];
    SCOPED(rms_file) *file = NULL;
    const rms_status opened = rms_file_open(path, &file);
    if (opened == RMS_ERROR_MEMORY) return opened;
    for (size_t i = 0; i < json_array_size(norms); i++)
        TRY(add_layer(model, json_string_value(json_array_get(norms, i)), path, opened, file, map));
    return RMS_OK;
}

/* Unless shards are `required`, one that cannot be read is a problem of its own layers only. */
static rms_status read_shards(rms_model *model, json_t *map, bool required) {
    size_t norm_count = 0;
    json_auto_t *groups = json_object();
    if (!groups) return json_memory_error();
    TRY(group_by_shard(model, map, groups, &norm_count));
    TRY(list_shards(model, groups));
    for (size_t i = 0; i < model->shard_count; i++)
        TRY(survey_shard(model, i, groups, required, map));
    json_object_clear(groups);
    norm_count = 0;
    TRY(group_by_shard(model, map, groups, &norm_count));
    model->layers = rms_allocate(norm_count + 1, sizeof *model->layers);
    if (!model->layers) return RMS_ERROR_MEMORY;
    for (size_t i = 0; i < model->shard_count; i++) TRY(read_shard(model, i, groups, map));
    return RMS_OK;
}

rms_status read_single_file(rms_model *model, const char *name) {
    /* Treat it as an index that names the file and none of its tensors. */
    json_auto_t *map = json_object();
    TRY(place(map, "", name));
    return read_shards(model, map, true);
}

rms_status read_index(rms_model *model, const char *name) {
    json_auto_t *index = NULL;
    TRY(read_json_file(model, name, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &index));
    const json_t *metadata = json_object_get(index, "metadata");
    if (!model->dtype) model->dtype = named_dtype(json_object_get(metadata, "dtype"));
    json_t *map = json_object_get(index, "weight_map");
    const rms_status status = json_is_object(map)
                                  ? read_shards(model, map, false)
                                  : rms_set_error(RMS_ERROR_FORMAT, "it has no weight_map");
    if (status == RMS_OK) return RMS_OK;
    return rms_set_error(status, "%s/%s: %s", model->folder, name, rms_last_error());
}
