/* Model folders that MLX's converters wrote. */
#include <string.h>

#include "fixtures/models.h"

/* Headers for model.safetensors. The extra tensor of the last one has 8 elements. */
#define NORM "'model.norm.weight':{'dtype':'F32','shape':[2],'data_offsets':[0,8]}"
#define NORM_ALONE "{" NORM "}"
#define MLX_METADATA "{'__metadata__':{'format':'mlx'}," NORM "}"
#define NORM_AND(name, shape)                                                                      \
    "{" NORM ",'" name "':{'dtype':'F32','shape':" shape ",'data_offsets':[8,40]}}"

/* Opens a folder with these keys in its config, and this header. Returns the reason that the norm's
 * convention is unknown, or else its weight offset in the form "offset 1". */
static const char *offset_or_reason(const char *keys, const char *header) {
    const bool has_extra_tensor = strstr(header, "[8,40]") != NULL;
    write_json("config.json", "{'rms_norm_eps':0.25,%s}", keys);
    write_safetensors("model.safetensors", header, NULL, has_extra_tensor ? 40 : 8);
    const rms_layer *layer = NULL;
    OK(open_model("."));
    OK(rms_model_find(model, "model.norm", &layer));
    if (layer->unknown) return layer->unknown;

    static char text[32];
    (void)snprintf(text, sizeof text, "offset %g", layer->convention.weight_offset);
    return text;
}

TEST(each_sign_of_mlx_makes_an_offset_unknown) {
    static const struct {
        const char *keys, *header;
    } cases[] = {
        {"'model_type':'qwen3_next'", MLX_METADATA},
        {"'model_type':'qwen3_5_text'", MLX_METADATA},
        {"'model_type':'qwen3_next','quantization':{'bits':4,'group_size':64}", NORM_ALONE},
        {"'model_type':'qwen3_next','quantization_config':{'bits':4}", NORM_ALONE},
        {"'model_type':'qwen3_next'",
         NORM_AND("model.layers.0.linear_attn.conv1d.weight", "[2,4,1]")},
        {"'model_type':'qwen3_next'",
         NORM_AND("model.layers.0.mlp.switch_mlp.up_proj.weight", "[8]")},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *text = offset_or_reason(cases[i].keys, cases[i].header);
        CHECK_THAT(strstr(text, "MLX converted") && strstr(text, "--eps 0.25 --weight-offset 0"),
                   "folder %zu: %s", i, text);
    }
}

TEST(the_same_model_from_transformers_keeps_its_offset) {
    static const char *const headers[] = {
        "{'__metadata__':{'format':'pt'}," NORM "}",
        NORM_AND("model.layers.0.linear_attn.conv1d.weight", "[2,1,4]"),
        NORM_AND("model.layers.0.linear_attn.conv1d.weight", "[8,1,1]"),
    };
    for (size_t i = 0; i < COUNT(headers); i++)
        CHECK(strcmp(offset_or_reason("'model_type':'qwen3_next'", headers[i]), "offset 1") == 0);
    const char *gptq =
        "'model_type':'qwen3_next','quantization_config':{'bits':4,'quant_method':'gptq'}";
    CHECK(strcmp(offset_or_reason(gptq, NORM_ALONE), "offset 1") == 0);
}

TEST(norms_that_mlx_stores_unchanged_keep_their_convention) {
    CHECK(strcmp(offset_or_reason("'model_type':'llama'", MLX_METADATA), "offset 0") == 0);
    CHECK(strcmp(offset_or_reason("'model_type':'gemma3_text'", MLX_METADATA), "offset 1") == 0);
}

TEST(a_norm_that_is_unknown_anyway_is_warned_of_the_offset) {
    CHECK(strstr(offset_or_reason("'model_type':'novel'", MLX_METADATA),
                 "may already hold the 1") != NULL);
    CHECK(strstr(offset_or_reason("'model_type':'qwen3_next','rms_norm_eps':'1'", MLX_METADATA),
                 "MLX") != NULL);
    CHECK(!strstr(offset_or_reason("'model_type':'novel'", NORM_ALONE), "MLX"));
}
