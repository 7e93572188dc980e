#include "io/models/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/private_api.h"
#include "common/status.h"
#include "io/support/suggestions.h"
#include "io/support/text.h"
#include "io/system.h"

/* --- Building a model --- */

/* Returns an array with room for one more element, which is zero. That is the given array, or else
 * a larger copy that replaces it. On failure it returns NULL, and the given array stays. */
static void *make_room(void *array, size_t count, size_t *capacity, size_t element_bytes) {
    if (count < *capacity) return array;
    const size_t new_capacity = 2 * count + 1;
    void *larger = rms_allocate(new_capacity, element_bytes);
    if (!larger) return NULL;
    if (array) memcpy(larger, array, count * element_bytes);
    rms_free(array);
    *capacity = new_capacity;
    return larger;
}

const char *model_add_shard(rms_model *model, const char *folder, const char *name) {
    char **shards =
        make_room(model->shards, model->shard_count, &model->shard_capacity, sizeof *shards);
    if (!shards) return NULL;
    model->shards = shards;

    char *path = folder ? format_text("%s/%s", folder, name) : format_text("%s", name);
    if (path) shards[model->shard_count++] = path;
    return path;
}

model_layer *model_add_layer(rms_model *model, const char *name, const char *shard) {
    model_layer *layers =
        make_room(model->layers, model->layer_count, &model->layer_capacity, sizeof *layers);
    if (!layers) return NULL;
    model->layers = layers;

    model_layer *added = &layers[model->layer_count];
    added->layer = (rms_layer){.name = format_text("%s", name), .path = shard};
    if (!added->layer.name) return NULL;
    model->layer_count++;
    return added;
}

rms_status refuse_layer(model_layer *refused, rms_status status) {
    rms_layer *layer = &refused->layer;
    if (layer->problem) return RMS_OK;
    rms_free((char *)layer->unknown);
    *layer = (rms_layer){
        .name = layer->name, .path = layer->path, .problem = format_text("%s", rms_last_error())};
    refused->problem_status = status;
    return layer->problem ? RMS_OK : RMS_ERROR_MEMORY;
}

/* Runs of digits compare as numbers, so layer 2 comes before layer 10. */
static int compare_layers(const void *left, const void *right) {
    const model_layer *a = left, *b = right;
    return system_compare_versions(a->layer.name, b->layer.name);
}

void model_finish(rms_model *model) {
    if (model->layers)
        qsort(model->layers, model->layer_count, sizeof *model->layers, compare_layers);
}

/* --- The public functions on an open model --- */

const char *rms_model_type(const rms_model *model) { return model->type; }

const char *rms_model_shard(const rms_model *model, size_t index) {
    return index < model->shard_count ? model->shards[index] : NULL;
}

const rms_layer *rms_model_layer(const rms_model *model, size_t index) {
    return index < model->layer_count ? &model->layers[index].layer : NULL;
}

static rms_status explain_missing_layer(const rms_model *model, const char *name,
                                        const char *weight_name) {
    if (model->layer_count == 0)
        return FAIL(RMS_ERROR_NOT_FOUND, "%s has no norm '%.200s'; it has none at all", model->path,
                    name);
    suggestions names = {.wanted = weight_name};
    for (size_t i = 0; i < model->layer_count; i++)
        suggestions_offer(&names, model->layers[i].layer.name);
    return FAIL(RMS_ERROR_NOT_FOUND, "%s has no norm '%.200s'; the nearest: %s", model->path, name,
                suggestions_text(&names));
}

rms_status rms_model_find(const rms_model *model, const char *name, const rms_layer **layer) {
    NOT_NULL(model);
    NOT_NULL(name);
    NOT_NULL(layer);
    /* With the extra byte, a name that is cut off here is still too long to match any layer. */
    char weight_name[MAX_LAYER_NAME_BYTES + 1];
    (void)snprintf(weight_name, sizeof weight_name, "%s%s", name,
                   ends_with(name, WEIGHT_SUFFIX) ? "" : WEIGHT_SUFFIX);

    for (size_t i = 0; i < model->layer_count; i++) {
        const model_layer *each = &model->layers[i];
        /* Also try the name as it was given, since a few models' weights end in ".scale". */
        if (strcmp(each->layer.name, weight_name) != 0 && strcmp(each->layer.name, name) != 0)
            continue;
        if (each->problem_status != RMS_OK)
            return FAIL(each->problem_status, "cannot load '%s': %s", each->layer.name,
                        each->layer.problem);
        *layer = &each->layer;
        return RMS_OK;
    }
    return explain_missing_layer(model, name, weight_name);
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
    rms_free(model->layers);
    rms_free(model->shards);
    rms_free(model->type);
    rms_free(model->path);
    rms_free(model);
}
