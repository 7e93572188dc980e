/* What each model family's norms do, as the transformers 5.27 source has it. tests/models holds
 * every row here against that family's own classes. What is not listed is unknown. */
#include <fnmatch.h>
#include <string.h>

#include "folder.h"

/* The user is then asked for a convention, which helps only if the layer is a plain RMSNorm. */
#define CHECK_THE_CLASS                                                                            \
    "check that its class is a plain RMSNorm, with no gate, groups or mean, since "

static const struct family {
    const char *type;
    const char *convention;
    double default_eps;
} families[] = {
    {"llama", "llama", 1e-6},
    {"smollm3", "llama", 1e-6},
    {"mistral", "llama", 1e-6},
    {"mixtral", "llama", 1e-5},
    {"ministral", "llama", 1e-6},
    {"ministral3", "llama", 1e-5},
    {"qwen2", "llama", 1e-6},
    {"qwen2_moe", "llama", 1e-6},
    {"qwen2_vl_text", "llama", 1e-5},
    {"qwen2_5_vl_text", "llama", 1e-5},
    {"qwen3", "llama", 1e-6},
    {"qwen3_moe", "llama", 1e-6},
    {"qwen3_vl_text", "llama", 1e-6},
    {"qwen3_vl_moe_text", "llama", 1e-6},
    {"phi3", "llama", 1e-5},
    {"gemma", "gemma", 1e-6},
    {"gemma2", "gemma", 1e-6},
    {"gemma3_text", "gemma", 1e-6},
    {"gemma3n_text", "plain", 1e-6},
    {"olmo2", "plain", 1e-5},
    {"olmo3", "plain", 1e-5},
    {"gpt_oss", "plain", 1e-5},
    {"t5", "t5", 1e-6},
    {"mt5", "t5", 1e-6},
    {"umt5", "t5", 1e-6},
    {0},
};

/* A multimodal model holds a language model, described under text_config. */
static const struct multimodal {
    const char *type, *text_type;
    enum {
        TEXT_FIXED,  /* always that type */
        TEXT_CHOSEN, /* that type, unless text_config names another */
        TEXT_FLAT    /* always that type, and older configs have its keys at the top level */
    } text;
} multimodals[] = {
    {"gemma3", "gemma3_text", TEXT_FIXED},     {"gemma3n", "gemma3n_text", TEXT_FIXED},
    {"qwen2_vl", "qwen2_vl_text", TEXT_FLAT},  {"qwen2_5_vl", "qwen2_5_vl_text", TEXT_FLAT},
    {"qwen3_vl", "qwen3_vl_text", TEXT_FIXED}, {"qwen3_vl_moe", "qwen3_vl_moe_text", TEXT_FIXED},
    {"llava", "llama", TEXT_CHOSEN},           {"idefics3", "llama", TEXT_CHOSEN},
    {"smolvlm", "llama", TEXT_CHOSEN},         {"mistral3", "mistral", TEXT_CHOSEN},
    {"paligemma", "gemma", TEXT_CHOSEN},       {0},
};

/* A multimodal model's RMSNorms outside its language model. The first match counts. */
static const struct part {
    const char *type, *pattern;
    const char *convention;
    double default_eps;
    const char *section, *eps_key; /* NULL where eps is fixed in the model's code */
} parts[] = {
    {"gemma3", "multi_modal_projector.mm_soft_emb_norm.*", "gemma", 1e-6, "vision_config",
     "layer_norm_eps"},
    {"gemma3n", "embed_vision.*", "plain", 1e-6, "vision_config", "rms_norm_eps"},
    {"gemma3n", "embed_audio.*", "plain", 1e-6, "audio_config", "rms_norm_eps"},
    {"gemma3n", "audio_tower.conformer.*.lconv1d.*", "plain", 1e-6, "audio_config", "rms_norm_eps"},
    {"gemma3n", "audio_tower.conformer.*", "plain", 1e-6, NULL, NULL},
    {"qwen2_5_vl", "visual.*", "llama", 1e-6, NULL, NULL},
    {"mistral3", "vision_tower.ln_pre.*", "llama", 1e-5, NULL, NULL},
    {"mistral3", "vision_tower.transformer.layers.*_norm.weight", "llama", 1e-5, NULL, NULL},
    {0},
};

static bool in_language_model(const char *name, bool t5) {
    if (t5) return starts_with(name, "encoder.") || starts_with(name, "decoder.");
    return starts_with(name, "layers.") || starts_with(name, "norm.") ||
           starts_with(name, "per_layer_projection_norm.");
}

static rms_status make_convention(const char *name, const json_t *section, const char *eps_key,
                                  double default_eps, rms_convention *convention) {
    const json_t *eps = json_object_get(section, eps_key);
    if (eps && (!json_is_number(eps) || json_number_value(eps) < 0)) {
        return rms_set_error(RMS_ERROR_FORMAT, "%s in config.json is not a number of 0 or more",
                             eps_key);
    }
    *convention = *rms_convention_named(name);
    convention->eps = eps ? json_number_value(eps) : default_eps;
    return RMS_OK;
}

/* Replaces a multimodal model's type and config by its language model's. */
static rms_status enter_language_model(const char **type, const json_t **config) {
    const struct multimodal *model = multimodals;
    while (model->type && strcmp(model->type, *type) != 0) model++;
    if (!model->type) return RMS_OK;
    const json_t *text = json_object_get(*config, "text_config");
    if (json_is_object(text)) {
        *config = text;
    } else if (model->text != TEXT_FLAT) {
        return rms_set_error(RMS_ERROR_FORMAT, "config.json has no text_config");
    }
    *type = model->text == TEXT_CHOSEN ? string_or(text, "model_type", model->text_type)
                                       : model->text_type;
    return RMS_OK;
}

rms_status find_convention(const json_t *config, const char *name, rms_convention *convention) {
    const char *const model_type = config_model_type(config);
    const char *const whole_name = name;
    if (!*model_type) return rms_set_error(RMS_ERROR_FORMAT, "config.json has no model_type");
    name = without_containers(name);
    for (const struct part *part = parts; part->type; part++) {
        if (strcmp(part->type, model_type) != 0 || fnmatch(part->pattern, name, 0) != 0) continue;
        return make_convention(part->convention, json_object_get(config, part->section),
                               part->eps_key, part->default_eps, convention);
    }

    const char *type = model_type;
    TRY(enter_language_model(&type, &config));
    const struct family *family = families;
    while (family->type && strcmp(family->type, type) != 0) family++;
    if (!family->type) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             CHECK_THE_CLASS "model_type '%.100s' is not a known family", type);
    }

    /* from_pretrained adds or drops the family's own prefix. Only multimodal models and Gemma 3n's
     * text model look deeper. */
    const bool t5 = strcmp(family->convention, "t5") == 0;
    const bool looks_deeper = strcmp(type, model_type) != 0 || strcmp(type, "gemma3n_text") == 0;
    const char *prefixes = t5             ? "?(transformer.)"
                           : looks_deeper ? "*(model.|language_model.|text_model.)"
                                          : "?(model.)?(model.)";
    char prefix[MAX_LAYER_NAME];
    (void)snprintf(prefix, sizeof prefix, "%.*s", (int)(name - whole_name), whole_name);
    if (fnmatch(prefixes, prefix, FNM_EXTMATCH) != 0) {
        return rms_set_error(RMS_ERROR_NOT_FOUND,
                             "from_pretrained skips it, since model_type '%s' has no prefix "
                             "'%.100s'; rename the tensors",
                             model_type, prefix);
    }

    /* Mistral 3's projector is a Llama norm with the language model's eps. */
    const bool projector =
        strcmp(model_type, "mistral3") == 0 && starts_with(name, "multi_modal_projector.norm.");
    if (!projector && !in_language_model(name, t5)) {
        return rms_set_error(RMS_ERROR_UNSUPPORTED,
                             CHECK_THE_CLASS "it is in a part of '%s' whose norms are not known",
                             model_type);
    }
    return make_convention(projector ? "llama" : family->convention, config,
                           t5 ? "layer_norm_epsilon" : "rms_norm_eps", family->default_eps,
                           convention);
}
