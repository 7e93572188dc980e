/* Layers whose y is not what their weight and their family's convention give. */
#include <string.h>

#include "io/models/table/table.h"

rms_status refuse_layer(model_layer *refused, rms_status problem) {
    rms_layer *layer = &refused->layer;
    if (layer->problem) return RMS_OK;
    rms_free((char *)layer->unknown);
    *layer = (rms_layer){
        .name = layer->name, .path = layer->path, .problem = format_text("%s", rms_last_error())};
    refused->status = problem;
    return layer->problem ? RMS_OK : RMS_ERROR_MEMORY;
}

/* A tokenizer's or a processor's own code does not count. Nor does the code that every Phi-3 ships,
 * which transformers has since taken in. */
static bool names_own_code(json_t *auto_map) {
    const char *class;
    json_t *code;
    json_object_foreach(auto_map, class, code) {
        if (!starts_with(class, "AutoModel") && strcmp(class, "AutoConfig") != 0) continue;
        const char *name = json_is_string(code) ? json_string_value(code) : "";
        if (!ends_with(name, "configuration_phi3.Phi3Config") &&
            !strstr(name, "modeling_phi3.Phi3For"))
            return true;
    }
    return false;
}

rms_status check_overrides(const json_t *config, const char *name) {
    if (names_own_code(json_object_get(config, "auto_map")) ||
        names_own_code(json_object_get(json_object_get(config, "text_config"), "auto_map"))) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             "auto_map in the config names the model's own code (remove that key "
                             "for the class in transformers)");
    }
    if (!ends_with(name, "_proj.rms_norm.weight")) return RMS_OK;
    return rms_set_error(RMS_ERROR_UNSUPPORTED,
                         "BitNet quantization adds it, as a Llama norm with the rms_norm_eps of "
                         "quantization_config");
}

static rms_status refuse_pair(model_layer *first, model_layer *second) {
    const rms_status problem = rms_set_error(
        RMS_ERROR_FORMAT, "'%.200s' and '%.200s' are the same layer; remove the one that is stale",
        first->layer.name, second->layer.name);
    TRY(refuse_layer(first, problem));
    return refuse_layer(second, problem);
}

/* from_pretrained renames tensors, so it keeps only one of model.norm and norm. */
rms_status refuse_twins(rms_model *model) {
    json_auto_t *seen = json_object();
    if (!seen) return json_memory_error();
    for (size_t i = 0; i < model->layer_count; i++) {
        const rms_layer *layer = &model->layers[i].layer;
        if (layer->problem || layer->unknown) continue;
        const table_entry entry = look_up(model->config, layer->name);
        const json_t *twin = json_object_get(seen, entry.identity.text);
        if (twin) {
            TRY(refuse_pair(&model->layers[json_integer_value(twin)], &model->layers[i]));
        } else if (json_object_set_new(seen, entry.identity.text, json_integer((json_int_t)i))) {
            return json_memory_error();
        }
    }
    return RMS_OK;
}
