/* An adapter need not spell a norm's name as the model's own files do. So the set of changed norms,
 * which is a JSON object, holds two keys for each:
 *
 *   its identity in the table, or if it has none, its name without wrappers
 *   its short name, which is all that can be compared in a model whose renamings we do not know */
#include "io/models/transformers/adapter.h"

#include <stdio.h>
#include <string.h>

#include "common/scoped.h"
#include "common/status.h"
#include "io/files/file.h"
#include "io/models/table/search.h"
#include "io/models/transformers/names.h"
#include "io/support/json.h"
#include "io/support/text.h"

#define ADAPTER_WEIGHTS_NAME "adapter_model.safetensors"
#define PEFT_PREFIX "base_model.model." /* what PEFT puts before each tensor's name */

/* The last two parts of a weight's name, such as ".norm.weight". */
static const char *short_name(const char *name) {
    const char *start = strrchr(name, '.');
    while (start > name && *--start != '.') continue;
    return start;
}

static rms_status add_to_set(json_t *set, const char *key) {
    return json_object_set_new(set, key, json_true()) == 0 ? RMS_OK : out_of_json_memory();
}

static rms_status mark_changed(const json_t *config, const char *weight_name, json_t *changed) {
    const table_match match = table_search(config, weight_name);
    TRY(add_to_set(changed, match.row ? match.identity.text : without_wrappers(weight_name)));
    return add_to_set(changed, short_name(weight_name));
}

static bool is_changed(const json_t *config, const rms_layer *layer, const json_t *changed) {
    const table_match match = table_search(config, layer->name);
    if (json_object_get(changed, match.identity.text)) return true;
    if (json_object_get(changed, without_wrappers(layer->name))) return true;
    return layer->unknown && json_object_get(changed, short_name(layer->name));
}

/* PEFT's methods nest their tensors at different depths within a module, as in norm.weight and
 * norm.ln_tuning_layers.weight. So this tries each module that the tensor is in. */
static rms_status mark_enclosing_norms(const json_t *config, const char *tensor, json_t *changed) {
    if (starts_with(tensor, PEFT_PREFIX)) tensor += strlen(PEFT_PREFIX);
    for (int length = 0; tensor[length] && length < MAX_LAYER_NAME_BYTES; length++) {
        if (tensor[length] != '.') continue;
        char weight_name[MAX_LAYER_NAME_BYTES + sizeof WEIGHT_SUFFIX];
        (void)snprintf(weight_name, sizeof weight_name, "%.*s" WEIGHT_SUFFIX, length, tensor);
        if (is_norm_weight(config, weight_name)) TRY(mark_changed(config, weight_name, changed));
    }
    return RMS_OK;
}

/* LoRA adapts only matrices, unless it is told to train whole modules too. */
static bool is_plain_lora(const json_t *adapter_config) {
    return strcmp(string_member(adapter_config, "peft_type", ""), "LORA") == 0 &&
           json_array_size(json_object_get(adapter_config, "modules_to_save")) == 0;
}

/* Fails, with the reason, if it cannot tell which norms the adapter changes. */
static rms_status find_changed_norms(const model_folder *folder, const json_t *adapter_config,
                                     rms_model *model, json_t *changed) {
    if (json_array_size(json_object_get(adapter_config, "layer_replication")) > 0)
        return FAIL(RMS_ERROR_UNSUPPORTED, "layer_replication renumbers the layers");
    if (!folder_has(folder, ADAPTER_WEIGHTS_NAME)) { /* its weights may be a pickle */
        if (is_plain_lora(adapter_config)) return RMS_OK;
        return FAIL(RMS_ERROR_UNSUPPORTED, "there is no " ADAPTER_WEIGHTS_NAME);
    }

    const char *path = model_add_shard(model, folder->path, ADAPTER_WEIGHTS_NAME);
    if (!path) return RMS_ERROR_MEMORY;
    SCOPED(rms_file) *weights = NULL;
    TRY(rms_file_open(path, &weights));
    for (size_t i = 0; i < rms_file_count(weights); i++)
        TRY(mark_enclosing_norms(folder->config, rms_file_at(weights, i)->name, changed));
    return RMS_OK;
}

rms_status refuse_adapted_layers(const model_folder *folder, rms_model *model) {
    if (!folder_has(folder, ADAPTER_CONFIG_NAME)) return RMS_OK;
    json_auto_t *adapter_config = NULL;
    TRY(folder_read_json(folder, ADAPTER_CONFIG_NAME, 0, &adapter_config));
    json_auto_t *changed = json_object();
    if (!changed) return out_of_json_memory();

    const rms_status search = find_changed_norms(folder, adapter_config, model, changed);
    if (search == RMS_ERROR_MEMORY) return search;
    const bool knows_changes = search == RMS_OK;
    const rms_status problem =
        FAIL(RMS_ERROR_UNSUPPORTED,
             "the PEFT adapter in the folder may change it (%s); merge the adapter and save the "
             "model to a new folder, or move " ADAPTER_CONFIG_NAME " away for the base model",
             knows_changes ? ADAPTER_WEIGHTS_NAME " holds that norm" : rms_last_error());
    for (size_t i = 0; i < model->layer_count; i++) {
        model_layer *each = &model->layers[i];
        if (!knows_changes || is_changed(folder->config, &each->layer, changed))
            TRY(refuse_layer(each, problem));
    }
    return RMS_OK;
}
