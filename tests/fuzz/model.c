/* The model folder reader. An input is four lines: config.json, the index (empty for a single
 * file), an adapter's config (empty for none), and the weights, which are the adapter's too. */
#include <stdio.h>

#include "fuzz.h"

static size_t put_line(const char *path, const uint8_t **data, size_t *size) {
    const uint8_t *end = memchr(*data, '\n', *size);
    const size_t length = end ? (size_t)(end - *data) : *size;
    put(path, "", 0, *data, length);
    *data += length + (end != NULL);
    *size -= length + (end != NULL);
    return length;
}

static void load_everything(const rms_model *model) {
    for (size_t i = 0; rms_model_shard(model, i); i++) {
        const char *path = rms_model_shard(model, i);
        require(strncmp(path, "./", 2) == 0 && !strstr(path, "/../"), "a shard is in the folder");
    }
    for (size_t i = 0; rms_model_layer(model, i); i++) {
        const rms_layer *layer = rms_model_layer(model, i);
        rms_module *norm = NULL;
        if (!succeeded(rms_model_load(model, layer->name, NULL, reference(), &norm))) continue;
        require(!layer->problem && !layer->unknown && rms_norm_eps(norm) == layer->convention.eps,
                "a norm is what its layer says");
        rms_module_release(norm);
    }
    const rms_layer *layer = NULL;
    succeeded(rms_model_find(model, rms_model_type(model), &layer));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    put_line("config.json", &data, &size);
    const bool sharded = put_line("model.safetensors.index.json", &data, &size) > 0;
    if (sharded) (void)remove("model.safetensors");
    if (put_line("adapter_config.json", &data, &size) == 0) (void)remove("adapter_config.json");
    put_framed("adapter_model.safetensors", data, size);
    put_framed(sharded ? "shard" : "model.safetensors", data, size);
    rms_model *model = NULL;
    if (succeeded(rms_model_open(".", &model))) load_everything(model);
    rms_model_release(model);
    return 0;
}
