/* Finding and loading the norms of an open model. */
#include <string.h>

#include "io/models/transformers/folder.h"

const char *rms_model_type(const rms_model *model) { return config_model_type(model->config); }

const char *rms_model_shard(const rms_model *model, size_t index) {
    return index < model->shard_count ? model->shards[index] : NULL;
}

const rms_layer *rms_model_layer(const rms_model *model, size_t index) {
    return index < model->layer_count ? &model->layers[index].layer : NULL;
}

rms_status rms_model_find(const rms_model *model, const char *name, const rms_layer **layer) {
    if (!model || !name || !layer) {
        return rms_set_error(RMS_ERROR_ARGUMENT, "model, name or layer is NULL");
    }
    char weight[MAX_LAYER_NAME + 1];
    (void)snprintf(weight, sizeof weight, "%s%s", name,
                   ends_with(name, WEIGHT_SUFFIX) ? "" : WEIGHT_SUFFIX);
    for (size_t i = 0; i < model->layer_count; i++) {
        const model_layer *found = &model->layers[i];
        if (strcmp(found->layer.name, weight) != 0 && strcmp(found->layer.name, name) != 0)
            continue;
        if (found->status != RMS_OK) {
            return rms_set_error(found->status, "cannot load '%s': %s", found->layer.name,
                                 found->layer.problem);
        }
        *layer = &found->layer;
        return RMS_OK;
    }
    near_names near = {.wanted = weight};
    for (size_t i = 0; i < model->layer_count; i++)
        near_consider(&near, model->layers[i].layer.name);
    return rms_set_error(RMS_ERROR_NOT_FOUND, "%s has no norm '%.200s'; %s%s", model->folder, name,
                         near.count ? "the nearest: " : "it has none at all", near_text(&near));
}

static void release_rms_module(rms_module **module) { rms_module_release(*module); }

rms_status rms_model_load_sized(size_t size, const rms_model *model, const char *name,
                                const rms_convention *convention, rms_device *device,
                                rms_module **norm) {
    const rms_layer *layer = NULL;
    if (!norm) return rms_set_error(RMS_ERROR_ARGUMENT, "norm is NULL");
    const rms_status status = rms_model_find(model, name, &layer);
    if (!layer) return status;
    if (!convention && layer->unknown) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             "the convention of '%s' is not known: %s; pass an rms_convention with "
                             "its eps, weight_offset, rounding and output",
                             layer->name, layer->unknown);
    }
    if (!convention) {
        convention = &layer->convention;
        size = sizeof *convention;
    }
    SCOPED(rms_file) *file = NULL;
    SCOPED(rms_tensor) *weight = NULL;
    SCOPED(rms_module) *made = NULL;
    TRY(rms_file_open(layer->path, &file));
    TRY(rms_file_load(file, layer->name, device, layer->dtype, &weight));
    TRY(rms_norm_placeholder(device, rms_tensor_shape(weight), convention->eps, &made));
    TRY(rms_norm_set_convention_sized(size, made, convention));
    TRY(rms_norm_set_weight(made, weight));
    *norm = made;
    made = NULL;
    return RMS_OK;
}
