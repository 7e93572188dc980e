/* Which files hold a folder's weights. */
#include <string.h>

#include "fixtures/models.h"

TEST(a_folder_without_weights_says_what_it_lacks) {
    write_json("config.json", "{}");
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND, "has neither model.safetensors nor");
    write_file("pytorch_model.bin.index.json", "", 0);
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND, "PyTorch pickles");
    write_file("pytorch_model.bin", "", 0);
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND, "PyTorch pickles");
    write_file("model.safetensors", "", 0);
    FAILS(open_model("."), RMS_ERROR_FORMAT, "model.safetensors: it is empty");
}

static rms_status open_with_named_weights(const char *name) {
    write_json("config.json", "{'transformers_weights':'%s'}", name);
    return open_model(".");
}

static bool norm_comes_from(const char *path) {
    const rms_layer *layer = NULL;
    OK(rms_model_find(model, "norm", &layer));
    return strcmp(layer->path, path) == 0;
}

TEST(the_config_may_name_another_file_or_index) {
    write_weights("model.safetensors", NAMES("norm.weight"));
    write_weights("a.safetensors", NAMES("norm.weight"));
    OK(open_with_named_weights("a.safetensors"));
    CHECK(norm_comes_from("./a.safetensors"));

    /* The later shard holds the norm too, and so it wins, whatever the index says. */
    write_weights("b", NAMES("norm.weight", "layers.0.norm.weight"));
    write_json("c.safetensors.index.json",
               "{'weight_map':{'head':'b','norm.weight':'a.safetensors'}}");
    OK(open_with_named_weights("c.safetensors.index.json"));
    CHECK(norm_comes_from("./b"));

    FAILS(open_with_named_weights("../a.safetensors"), RMS_ERROR_FORMAT, "is outside the folder");
    FAILS(open_with_named_weights("b"), RMS_ERROR_FORMAT,
          "transformers_weights in the config: 'b' is no safetensors");
}

TEST(a_distributed_checkpoint_is_refused_whatever_lies_beside_it) {
    write_weights("model.safetensors", NAMES("norm.weight"));
    write_file("shard-00001-model-00001-of-00001.safetensors", "", 0);
    FAILS(open_with_named_weights("model.safetensors"), RMS_ERROR_UNSUPPORTED,
          "a distributed checkpoint");
}
