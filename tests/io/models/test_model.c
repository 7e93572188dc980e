/* Listing and finding a model's norms, and the arguments of its public functions. */
#include <string.h>

#include "fixtures/models.h"

TEST(norms_are_listed_in_order_and_found_by_either_name) {
    char long_name[600]; /* too long for a norm, so it is not listed */
    (void)snprintf(long_name, sizeof long_name, "%0550d.norm.weight", 0);
    write_json("config.json", "{'model_type':'mamba2'}");
    write_weights("model.safetensors",
                  NAMES("layers.10.norm.weight", "layers.2.norm.weight",
                        "layers.2.norm.proj.weight", "layers.2.norm.scale",
                        "vision.LayerNorm.weight", "vision.LayerNorm.bias", long_name));
    OK(open_model(".//"));
    CHECK(strcmp(rms_model_type(model), "mamba2") == 0);
    CHECK(strcmp(rms_model_shard(model, 0), "./model.safetensors") == 0 &&
          !rms_model_shard(model, 1));
    const rms_layer *first = rms_model_layer(model, 0);
    CHECK(strcmp(first->name, "layers.2.norm.weight") == 0 && !rms_model_layer(model, 3));
    CHECK(first->dtype == RMS_F32 && first->shape.rank == 1 && first->shape.dims[0] == 2);
    OK(try_layer("layers.10.norm"));
    OK(try_layer("layers.10.norm.weight"));
    FAILS(try_layer("vision.LayerNorm"), RMS_ERROR_UNSUPPORTED, "has a bias");
    FAILS(try_layer("model.layers.10.norm"), RMS_ERROR_NOT_FOUND,
          "the nearest: 'layers.10.norm.weight', 'layers.2.norm.weight'");

    write_weights("model.safetensors", NAMES("proj.weight"));
    FAILS(try_layer("layers.2.norm"), RMS_ERROR_NOT_FOUND, "has no tensor");
    OK(open_model("."));
    FAILS(try_layer("proj"), RMS_ERROR_NOT_FOUND, "it has none at all");
}

TEST(bad_arguments_are_refused) {
    const rms_layer *layer = open_one_norm("{'model_type':'llama'}", "norm.weight");
    const rms_convention negative = {.eps = -1};
    rms_module *norm = NULL;
    FAILS(rms_model_find(NULL, "norm", &layer), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_find(model, NULL, &layer), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_find(model, "norm", NULL), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_load(model, "norm", NULL, reference_device(), NULL), RMS_ERROR_ARGUMENT,
          "NULL");
    FAILS(rms_model_load(model, "norm", NULL, NULL, &norm), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_load(model, "norm", &negative, reference_device(), &norm), RMS_ERROR_ARGUMENT,
          "eps");
    FAILS(rms_model_open(".", NULL), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(open_model(NULL), RMS_ERROR_ARGUMENT, "NULL");
}
