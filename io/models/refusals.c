/* Layers whose y is not what their weight and their family's convention give. */
#include <fnmatch.h>
#include <string.h>

#include "folder.h"

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

rms_status refuse_layer(model_layer *refused, rms_status problem) {
    rms_layer *layer = &refused->layer;
    if (layer->problem) return RMS_OK;
    rms_free((char *)layer->unknown);
    *layer = (rms_layer){
        .name = layer->name, .path = layer->path, .problem = format_text("%s", rms_last_error())};
    refused->status = problem;
    return layer->problem ? RMS_OK : RMS_ERROR_MEMORY;
}

/* Other formulas that are stored like an RMSNorm, as one weight and no bias. */
static const struct other_formula {
    const char *type, *name, *reason;
} other_formulas[] = {
    {"*", "*.@(mixer|mamba).norm.weight", "it has a gate, and may have groups"},
    {"*", "*.@(linear_attn.norm|o_norm).weight", "it has a gate"},
    {"qwen4*", "*.@(hc_norm|norm_key|norm_query|norm_conv).weight", "it has groups"},
    {"ergo", "*.post_expert_norm.weight", "it has a weight for each expert"},
    {"gemma[34]*", "*subsample_conv_projection.*", "it subtracts a mean"},
    {"xlstm", "*.multihead_norm.weight", "it subtracts a mean"},
    {"@(bark|cohere|cohere2|dbrx|esmc|lasr_*|modernbert*|moonshine*|mpt)", "*",
     "it is a LayerNorm, which subtracts the mean"},
    {0},
};

rms_status check_formula(const json_t *config, const char *name) {
    const json_t *text_config = json_object_get(config, "text_config");
    if (text_config && in_text_part(name)) config = text_config;
    const char *type = config_model_type(config);
    /* Without rms_norm_eps, cohere2_moe uses LayerNorms, as cohere2 does. */
    if (strcmp(type, "cohere2_moe") == 0 &&
        !json_is_number(json_object_get(config, "rms_norm_eps")))
        type = "cohere2";
    for (const struct other_formula *other = other_formulas; other->type; other++) {
        if (matches(other->type, type) && matches(other->name, name)) {
            return rms_set_error(RMS_ERROR_UNSUPPORTED, "%s, so no convention gives its result",
                                 other->reason);
        }
    }
    return RMS_OK;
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

static bool sets_eps(json_t *per_layer_config) {
    const char *layer;
    json_t *keys;
    json_object_foreach(per_layer_config, layer, keys) {
        if (json_object_get(keys, "rms_norm_eps") || json_object_get(keys, "layer_norm_epsilon"))
            return true;
    }
    return false;
}

static const struct override {
    const char *key;
    bool (*applies)(json_t *value);
    const char *reason;
} overrides[] = {
    {"auto_map", names_own_code,
     "names the model's own code; remove that key for the class in transformers, or check that the "
     "code has a plain RMSNorm, with no gate, groups or mean"},
    {"per_layer_config", sets_eps, "sets eps layer by layer"},
    {0},
};

rms_status check_overrides(const json_t *config, const char *name) {
    const json_t *text_config = json_object_get(config, "text_config");
    for (const struct override *override = overrides; override->key; override++) {
        if (override->applies(json_object_get(config, override->key)) ||
            override->applies(json_object_get(text_config, override->key))) {
            return rms_set_error(RMS_ERROR_UNSUPPORTED, "%s in the config %s", override->key,
                                 override->reason);
        }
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

/* from_pretrained adds and drops prefixes, so it keeps only one of model.norm and norm. */
rms_status refuse_twins(rms_model *model) {
    json_auto_t *seen = json_object();
    if (!seen) return json_memory_error();
    for (size_t i = 0; i < model->layer_count; i++) {
        const rms_layer *layer = &model->layers[i].layer;
        if (layer->problem || layer->unknown) continue;
        const char *name = without_containers(layer->name);
        const json_t *twin = json_object_get(seen, name);
        if (twin) {
            TRY(refuse_pair(&model->layers[json_integer_value(twin)], &model->layers[i]));
        } else if (json_object_set_new(seen, name, json_integer((json_int_t)i))) {
            return json_memory_error();
        }
    }
    return RMS_OK;
}
