/* Folders that have a PEFT adapter beside the model. */
#include <string.h>

#include "fixtures/models.h"

/* The table knows the first two norms of this model, and not those of its tower. */
static rms_status open_with_adapter(const char *adapter_config) {
    write_json("config.json", "{'model_type':'nemotron_h'}");
    write_weights("model.safetensors", NAMES("backbone.norm_f.weight", "model.layers.0.norm.weight",
                                             "tower.norm_f.weight", "tower.ln.weight"));
    write_json("adapter_config.json", "%s", adapter_config);
    return open_model(".");
}

TEST(without_readable_weights_only_a_plain_lora_is_harmless) {
    OK(open_with_adapter("{'peft_type':'LORA','modules_to_save':null}"));
    OK(try_layer("backbone.norm_f"));
    OK(open_with_adapter("{'peft_type':'LORA','modules_to_save':['norm']}"));
    FAILS(try_layer("backbone.norm_f"), RMS_ERROR_UNSUPPORTED,
          "there is no adapter_model.safetensors");
}

TEST(the_norms_that_an_adapter_holds_are_refused_under_any_spelling) {
    write_weights("adapter_model.safetensors",
                  NAMES("base_model.model.model.norm_f.weight", "q.lora_A.weight"));
    OK(open_with_adapter("{'peft_type':'LORA','modules_to_save':['norm']}"));
    CHECK(strcmp(rms_model_shard(model, 1), "./adapter_model.safetensors") == 0);
    OK(try_layer("model.layers.0.norm"));
    FAILS(try_layer("backbone.norm_f"), RMS_ERROR_UNSUPPORTED, "PEFT adapter");

    /* For an unknown norm, it is enough that the end of the name is the same. */
    FAILS(try_layer("tower.norm_f"), RMS_ERROR_UNSUPPORTED, "PEFT adapter");
    FAILS(try_layer("tower.ln"), RMS_ERROR_UNSUPPORTED, "is not known");
}

TEST(every_norm_is_refused_if_the_adapters_changes_cannot_be_told) {
    write_file("adapter_model.safetensors", "", 0);
    OK(open_with_adapter("{'peft_type':'LORA'}"));
    FAILS(try_layer("model.layers.0.norm"), RMS_ERROR_UNSUPPORTED,
          "adapter_model.safetensors: it is empty");
    OK(open_with_adapter("{'layer_replication':[[0,1],[0,1]]}"));
    FAILS(try_layer("model.layers.0.norm"), RMS_ERROR_UNSUPPORTED, "layer_replication");
}

TEST(a_damaged_adapter_or_one_without_its_model_is_an_error) {
    FAILS(open_with_adapter("{"), RMS_ERROR_FORMAT, "adapter_config.json: its JSON is not valid");
    REQUIRE(remove("config.json") == 0);
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND, "a PEFT adapter and no config.json");
}
