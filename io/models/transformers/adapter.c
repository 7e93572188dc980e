/* A PEFT adapter beside the weights. from_pretrained applies it only where peft is installed, so
 * the weight of a norm that it changes is ambiguous. Most adapters change no norm. */
#include <string.h>

#include "io/models/table/table.h"

static const char weights_name[] = "adapter_model.safetensors";

/* The end of a weight's name, which no renaming of its parents changes: ".norm.weight". */
static const char *own_name(const char *name) {
    const char *dot = memrchr(name, '.', (size_t)(strrchr(name, '.') - name));
    return dot ? dot : name;
}

/* Adds each norm that the tensor is in: as the table knows it, and by its own name. Methods nest
 * their tensors in different ways: norm.weight, norm.ln_tuning_layers.weight. */
static rms_status note_norms(const json_t *config, const char *tensor, json_t *changed) {
    if (starts_with(tensor, "base_model.model.")) tensor += strlen("base_model.model.");
    for (int length = 0; tensor[length] && length < MAX_LAYER_NAME; length++) {
        if (tensor[length] != '.') continue;
        char name[MAX_LAYER_NAME + sizeof WEIGHT_SUFFIX];
        (void)snprintf(name, sizeof name, "%.*s" WEIGHT_SUFFIX, length, tensor);
        if (!is_norm_weight(config, name)) continue;
        const table_entry entry = look_up(config, name);
        if (json_object_set_new(changed, entry.row ? entry.identity.text : without_containers(name),
                                json_true()) ||
            json_object_set_new(changed, own_name(name), json_true())) {
            return json_memory_error();
        }
    }
    return RMS_OK;
}

/* Fails if it cannot tell which norms change. */
static rms_status find_changed(rms_model *model, const json_t *adapter, json_t *changed) {
    if (json_array_size(json_object_get(adapter, "layer_replication")) > 0) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED, "layer_replication renumbers the layers");
    }
    if (!folder_has(model, weights_name)) {
        const bool plain = strcmp(string_or(adapter, "peft_type", ""), "LORA") == 0 &&
                           json_array_size(json_object_get(adapter, "modules_to_save")) == 0;
        return plain ? RMS_OK
                     : rms_set_error(RMS_ERROR_UNSUPPORTED, "there is no %s", weights_name);
    }
    char *path = format_text("%s/%s", model->folder, weights_name);
    if (!path) return RMS_ERROR_MEMORY;
    model->shards[model->shard_count++] = path;
    SCOPED(rms_file) *file = NULL;
    TRY(rms_file_open(path, &file));
    for (size_t i = 0; i < rms_file_count(file); i++)
        TRY(note_norms(model->config, rms_file_at(file, i)->name, changed));
    return RMS_OK;
}

/* An unknown model may rename its layers on loading, so there the end of the name is enough. */
static bool is_changed(const json_t *config, const rms_layer *layer, const json_t *changed) {
    const table_entry entry = look_up(config, layer->name);
    return json_object_get(changed, entry.identity.text) ||
           json_object_get(changed, without_containers(layer->name)) ||
           (layer->unknown && json_object_get(changed, own_name(layer->name)));
}

rms_status refuse_adapted(rms_model *model) {
    if (!folder_has(model, ADAPTER_CONFIG)) return RMS_OK;
    json_auto_t *adapter = NULL;
    TRY(read_json_file(model, ADAPTER_CONFIG, JSON_DECODE_INT_AS_REAL, &adapter));
    json_auto_t *changed = json_object();
    const rms_status found = changed ? find_changed(model, adapter, changed) : json_memory_error();
    if (found == RMS_ERROR_MEMORY) return found;
    rms_set_error(RMS_ERROR_UNSUPPORTED,
                  "the PEFT adapter in the folder may change it (%s); merge the adapter and save "
                  "the model to a new folder, or move " ADAPTER_CONFIG " away for the base model",
                  found == RMS_OK ? "adapter_model.safetensors holds that norm" : rms_last_error());
    for (size_t i = 0; i < model->layer_count; i++) {
        if (found != RMS_OK || is_changed(model->config, &model->layers[i].layer, changed))
            TRY(refuse_layer(&model->layers[i], RMS_ERROR_UNSUPPORTED));
    }
    return RMS_OK;
}
