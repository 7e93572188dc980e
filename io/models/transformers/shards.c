/* An index has a weight_map, which says in which shard each tensor is. But from_pretrained takes
 * only the list of shards from it. It reads them in the order of their names, and a later tensor
 * replaces an earlier one. So this makes two passes over the shards. The first corrects the map by
 * what each shard really holds, and the second adds each norm from the shard that it ended up in.
 *
 * JSON objects serve as the hash tables here:
 *
 *   weight_map      {tensor's name: shard's name}
 *   norms_by_shard  {shard's name: [names of its norms]} */
#include "io/models/transformers/shards.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/scoped.h"
#include "common/status.h"
#include "io/files/file.h"
#include "io/models/transformers/dtype.h"
#include "io/models/transformers/mlx.h"
#include "io/models/transformers/names.h"
#include "io/support/json.h"
#include "io/support/text.h"

enum { MAX_SHARDS = 10000 }; /* each is opened, so this bounds the time that an index can cost */

/* The name of a shard within the folder, as a weight_map has it. */
static const char *shard_name(const model_folder *folder, const char *shard_path) {
    return shard_path + strlen(folder->path) + strlen("/");
}

static const char *string_at(const json_t *list, size_t index) {
    return json_string_value(json_array_get(list, index));
}

/* --- The weight map --- */

static rms_status check_shard_name(const char *shard, const char *tensor) {
    if (!shard || !*shard)
        return FAIL(RMS_ERROR_FORMAT, "it names no shard for '%.200s'; download it again", tensor);
    if (!stays_inside_folder(shard))
        return FAIL(RMS_ERROR_FORMAT,
                    "its shard '%.200s' is outside the folder; put the file or a link in it",
                    shard);
    return RMS_OK;
}

/* Checks the map, and fills the empty `norms_by_shard`. A shard without norms gets an empty list.
 */
static rms_status group_norms_by_shard(const json_t *config, json_t *weight_map,
                                       json_t *norms_by_shard) {
    const char *tensor;
    json_t *value;
    json_object_foreach(weight_map, tensor, value) {
        const char *shard = json_string_value(value);
        TRY(check_shard_name(shard, tensor));
        json_t *norms = json_object_get(norms_by_shard, shard);
        if (!norms) {
            norms = json_array();
            if (json_object_set_new(norms_by_shard, shard, norms) != 0) return out_of_json_memory();
        }
        if (json_object_size(norms_by_shard) > MAX_SHARDS)
            return FAIL(RMS_ERROR_FORMAT,
                        "it has more shards than the limit of %d; save the model in larger ones",
                        MAX_SHARDS);
        if (!is_norm_weight(config, tensor)) continue;
        if (json_array_append_new(norms, json_string(tensor)) != 0) return out_of_json_memory();
    }
    return RMS_OK;
}

static rms_status assign_to_shard(json_t *weight_map, const char *tensor, const char *shard) {
    if (json_object_set_new(weight_map, tensor, json_string(shard)) == 0) return RMS_OK;
    return out_of_json_memory();
}

/* --- The first pass: what each shard holds --- */

/* Assigns a shard's norms to it. Its biases are entered too, since a weight that has a bias
 * belongs to a LayerNorm. */
static rms_status scan_shard(model_folder *folder, const rms_file *shard, bool is_first_shard,
                             json_t *weight_map) {
    if (mlx_wrote_file(shard)) folder->is_from_mlx = true;
    if (is_first_shard && !folder->dtype) folder->dtype = dtype_from_shard(shard);
    for (size_t i = 0; i < rms_file_count(shard); i++) {
        const char *tensor = rms_file_at(shard, i)->name;
        if (is_norm_weight(folder->config, tensor) || ends_with(tensor, BIAS_SUFFIX))
            TRY(assign_to_shard(weight_map, tensor, shard_name(folder, shard->path)));
    }
    return RMS_OK;
}

/* `listed_norms` is norms_by_shard as the index has it. */
static rms_status scan_shards(model_folder *folder, const rms_model *model,
                              const json_t *listed_norms, json_t *weight_map) {
    for (size_t i = 0; i < model->shard_count; i++) {
        SCOPED(rms_file) *shard = NULL;
        const rms_status opened = rms_file_open(model->shards[i], &shard);
        if (opened == RMS_ERROR_MEMORY) return opened;
        if (opened == RMS_OK) {
            TRY(scan_shard(folder, shard, i == 0, weight_map));
            continue;
        }
        /* Believe the index about a shard that cannot be opened. Otherwise a stale copy in an
         * earlier shard would be taken for the norm. */
        const char *name = shard_name(folder, model->shards[i]);
        const json_t *norms = json_object_get(listed_norms, name);
        for (size_t n = 0; n < json_array_size(norms); n++)
            TRY(assign_to_shard(weight_map, string_at(norms, n), name));
    }
    return RMS_OK;
}

/* --- The second pass: a layer for each norm --- */

static bool has_bias(const json_t *weight_map, const char *weight_name) {
    char bias_name[MAX_LAYER_NAME_BYTES];
    const int module_length = (int)(strrchr(weight_name, '.') - weight_name);
    (void)snprintf(bias_name, sizeof bias_name, "%.*s" BIAS_SUFFIX, module_length, weight_name);
    return json_object_get(weight_map, bias_name) != NULL;
}

/* A failure here is the layer's problem, not the model's. */
static rms_status set_dtype_and_shape(rms_layer *layer, const rms_file *shard,
                                      const json_t *weight_map) {
    const rms_file_entry *entry = rms_file_find(shard, layer->name);
    if (!entry)
        return FAIL(RMS_ERROR_FORMAT,
                    "%s lacks it, though the index says otherwise; download both again",
                    shard->path);
    if (has_bias(weight_map, layer->name))
        return FAIL(RMS_ERROR_UNSUPPORTED, "it has a bias, so it is not an RMSNorm");
    if (entry->problem) return FAIL(RMS_ERROR_UNSUPPORTED, "it %s", entry->problem);
    layer->dtype = entry->dtype;
    layer->shape = entry->shape;
    return RMS_OK;
}

static rms_status add_layers_of_shard(rms_model *model, const char *path, const json_t *norms,
                                      const json_t *weight_map) {
    SCOPED(rms_file) *shard = NULL;
    const rms_status opened = rms_file_open(path, &shard);
    if (opened == RMS_ERROR_MEMORY) return opened;
    for (size_t i = 0; i < json_array_size(norms); i++) {
        model_layer *added = model_add_layer(model, string_at(norms, i), path);
        if (!added) return RMS_ERROR_MEMORY;
        /* If the shard did not open, that is still the latest error, and each layer's problem. */
        const rms_status status =
            opened == RMS_OK ? set_dtype_and_shape(&added->layer, shard, weight_map) : opened;
        if (status != RMS_OK) TRY(refuse_layer(added, status));
    }
    return RMS_OK;
}

static rms_status add_layers(const model_folder *folder, json_t *weight_map, rms_model *model) {
    json_auto_t *norms_by_shard = json_object();
    if (!norms_by_shard) return out_of_json_memory();
    TRY(group_norms_by_shard(folder->config, weight_map, norms_by_shard));
    for (size_t i = 0; i < model->shard_count; i++) {
        const char *path = model->shards[i];
        const json_t *norms = json_object_get(norms_by_shard, shard_name(folder, path));
        if (json_array_size(norms) > 0) TRY(add_layers_of_shard(model, path, norms, weight_map));
    }
    return RMS_OK;
}

/* --- One file, or an index --- */

static rms_status scan_single_file(model_folder *folder, const char *path, json_t *weight_map) {
    SCOPED(rms_file) *shard = NULL;
    TRY(rms_file_open(path, &shard));
    return scan_shard(folder, shard, true, weight_map);
}

rms_status add_norms_from_file(model_folder *folder, const char *file_name, rms_model *model) {
    const char *path = model_add_shard(model, folder->path, file_name);
    if (!path) return RMS_ERROR_MEMORY;
    json_auto_t *weight_map = json_object();
    if (!weight_map) return out_of_json_memory();
    TRY(scan_single_file(folder, path, weight_map));
    return add_layers(folder, weight_map, model);
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static rms_status add_sorted_shards(const model_folder *folder, json_t *norms_by_shard,
                                    rms_model *model) {
    const char *name;
    json_t *norms;
    json_object_foreach(norms_by_shard, name, norms) {
        if (!model_add_shard(model, folder->path, name)) return RMS_ERROR_MEMORY;
    }
    if (model->shards)
        qsort(model->shards, model->shard_count, sizeof *model->shards, compare_paths);
    return RMS_OK;
}

static rms_status follow_weight_map(model_folder *folder, json_t *weight_map, rms_model *model) {
    if (!json_is_object(weight_map))
        return FAIL(RMS_ERROR_FORMAT, "it has no weight_map; download it again");
    json_auto_t *listed_norms = json_object();
    if (!listed_norms) return out_of_json_memory();
    TRY(group_norms_by_shard(folder->config, weight_map, listed_norms));
    TRY(add_sorted_shards(folder, listed_norms, model));
    TRY(scan_shards(folder, model, listed_norms, weight_map));
    json_object_clear(listed_norms); /* free its memory before add_layers builds a similar one */
    return add_layers(folder, weight_map, model);
}

rms_status add_norms_from_index(model_folder *folder, const char *index_name, rms_model *model) {
    json_auto_t *index = NULL;
    TRY(folder_read_json(folder, index_name, JSON_REJECT_DUPLICATES, &index));
    if (!folder->dtype) folder->dtype = dtype_from_index(index);
    const rms_status status =
        follow_weight_map(folder, json_object_get(index, "weight_map"), model);
    if (status == RMS_OK) return RMS_OK;
    return FAIL(status, "%s/%s: %s", folder->path, index_name, rms_last_error());
}
