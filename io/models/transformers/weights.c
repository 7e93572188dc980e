/* Opening a model folder: which files hold its weights, and what each norm in them is. */
#include "io/models/transformers/folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char single_name[] = "model.safetensors";
static const char index_name[] = "model.safetensors.index.json";

/* Such files hold a slice of each tensor, and from_pretrained prefers them to all others. */
static bool has_distributed_checkpoint(const rms_model *model) {
    DIR *folder = opendir(model->folder);
    if (!folder) return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));)
        found = fnmatch("shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors", entry->d_name, 0) == 0;
    closedir(folder);
    return found;
}

static rms_status read_named_weights(rms_model *model, const char *name) {
    if (!stays_inside(name)) {
        return rms_set_error(RMS_ERROR_FORMAT, "'%.200s' is outside the folder", name);
    }
    if (ends_with(name, ".safetensors")) return read_single_file(model, name);
    if (ends_with(name, ".safetensors.index.json")) return read_index(model, name);
    return rms_set_error(RMS_ERROR_FORMAT, "'%.200s' is no safetensors file or index", name);
}

static rms_status read_weights(rms_model *model) {
    if (has_distributed_checkpoint(model)) {
        return rms_set_error(
            RMS_ERROR_UNSUPPORTED,
            "%s holds a distributed checkpoint (shard-N-model-N-of-N.safetensors); "
            "load it in transformers, and save_pretrained to a new folder",
            model->folder);
    }
    model->dtype = config_dtype(model->config);
    model->is_from_mlx = mlx_wrote_config(model->config);
    const char *named = string_or(model->config, "transformers_weights", NULL);
    if (named)
        return error_in("transformers_weights in the config", read_named_weights(model, named));
    /* With both, transformers takes the single file. */
    if (folder_has(model, single_name)) return read_single_file(model, single_name);
    if (folder_has(model, index_name)) return read_index(model, index_name);
    const bool pickled =
        folder_has(model, "pytorch_model.bin") || folder_has(model, "pytorch_model.bin.index.json");
    return rms_set_error(
        RMS_ERROR_NOT_FOUND, "%s has neither %s nor %s%s", model->folder, single_name, index_name,
        pickled
            ? "; its weights are PyTorch pickles, so load them in transformers and save_pretrained"
            : "");
}

static int compare_layers(const void *left, const void *right) {
    return strverscmp(((const rms_layer *)left)->name, ((const rms_layer *)right)->name);
}

static void release_rms_model(rms_model **model) { rms_model_release(*model); }

rms_status rms_model_open(const char *folder, rms_model **model) {
    if (!folder || !model) return rms_set_error(RMS_ERROR_ARGUMENT, "folder or model is NULL");
    SCOPED(rms_model) *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    int length = (int)strnlen(folder, INT_MAX);
    while (length > 1 && folder[length - 1] == '/') length--;
    opened->folder = format_text("%.*s", length, folder);
    if (!opened->folder) return RMS_ERROR_MEMORY;
    TRY(read_config(opened));
    TRY(read_weights(opened));
    for (size_t i = 0; i < opened->layer_count; i++)
        TRY(describe_layer(opened, &opened->layers[i]));
    TRY(refuse_twins(opened));
    TRY(refuse_adapted(opened));
    qsort(opened->layers, opened->layer_count, sizeof *opened->layers, compare_layers);
    *model = opened;
    opened = NULL;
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
