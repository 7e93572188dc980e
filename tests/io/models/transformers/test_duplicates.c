/* Folders that hold one norm under two names. */
#include "fixtures/models.h"

TEST(a_layer_under_two_names_is_refused) {
    write_json("config.json", "{'model_type':'llama'}");
    write_weights("model.safetensors",
                  NAMES("norm.weight", "model.norm.weight", "model.model.norm.weight",
                        "layers.0.input_layernorm.weight", "layers.1.input_layernorm.weight",
                        "layers.1.post_attention_layernorm.weight"));
    OK(open_model("."));
    FAILS(try_layer("norm"), RMS_ERROR_FORMAT, "are the same layer");
    FAILS(try_layer("model.norm"), RMS_ERROR_FORMAT, "are the same layer");
    OK(try_layer("layers.0.input_layernorm"));
    OK(try_layer("layers.1.input_layernorm"));
}

TEST(a_layer_of_a_submodel_under_two_names_is_refused) {
    write_json("config.json", "{'model_type':'llava','text_config':{'model_type':'nemotron_h'}}");
    write_weights("model.safetensors", NAMES("language_model.backbone.norm_f.weight",
                                             "model.language_model.norm_f.weight"));
    OK(open_model("."));
    FAILS(try_layer("model.language_model.norm_f"), RMS_ERROR_FORMAT, "are the same layer");
}
