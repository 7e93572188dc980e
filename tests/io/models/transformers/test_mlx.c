/* Model folders that MLX's converters wrote. */
#include "fixtures.h"

#define NORM "'model.norm.weight':{'dtype':'F32','shape':[2],'data_offsets':[0,8]}"
#define MARKED "{'__metadata__':{'format':'mlx'}," NORM "}"
#define WITH(name, shape)                                                                          \
    "{" NORM ",'" name "':{'dtype':'F32','shape':" shape ",'data_offsets':[8,40]}}"

/* Why the norm's convention is unknown, or else its weight offset. */
static const char *outcome(const char *config, const char *header) {
    static char text[2048];
    rms_model *model = NULL;
    const rms_layer *layer = NULL;
    put_json("config.json", "{'rms_norm_eps':0.25,%s}", config);
    put_safetensors("model.safetensors", header, NULL, strstr(header, "[8,40]") ? 40 : 8);
    OK(rms_model_open(".", &model));
    OK(rms_model_find(model, "model.norm", &layer));
    (void)snprintf(text, sizeof text, "offset %g", layer->convention.weight_offset);
    if (layer->unknown) (void)snprintf(text, sizeof text, "%s", layer->unknown);
    rms_model_release(model);
    return text;
}

TEST(each_sign_of_mlx_makes_an_offset_unknown) {
    static const char *const folders[][2] = {
        {"'model_type':'qwen3_next'", MARKED},
        {"'model_type':'qwen3_5_text'", MARKED},
        {"'model_type':'qwen3_next','quantization':{'bits':4,'group_size':64}", "{" NORM "}"},
        {"'model_type':'qwen3_next','quantization_config':{'bits':4}", "{" NORM "}"},
        {"'model_type':'qwen3_next'", WITH("model.layers.0.linear_attn.conv1d.weight", "[2,4,1]")},
        {"'model_type':'qwen3_next'", WITH("model.layers.0.mlp.switch_mlp.up_proj.weight", "[8]")},
    };
    for (size_t i = 0; i < COUNT(folders); i++) {
        const char *text = outcome(folders[i][0], folders[i][1]);
        CHECK_THAT(strstr(text, "MLX converted") && strstr(text, "--eps 0.25 --weight-offset 0"),
                   "folder %zu: %s", i, text);
    }
}

TEST(the_same_model_from_transformers_keeps_its_offset) {
    static const char *const headers[] = {
        "{'__metadata__':{'format':'pt'}," NORM "}",
        WITH("model.layers.0.linear_attn.conv1d.weight", "[2,1,4]"),
        WITH("model.layers.0.linear_attn.conv1d.weight", "[8,1,1]"),
    };
    for (size_t i = 0; i < COUNT(headers); i++)
        CHECK(strcmp(outcome("'model_type':'qwen3_next'", headers[i]), "offset 1") == 0);
    const char *gptq =
        "'model_type':'qwen3_next','quantization_config':{'bits':4,'quant_method':'gptq'}";
    CHECK(strcmp(outcome(gptq, "{" NORM "}"), "offset 1") == 0);
}

TEST(norms_that_mlx_stores_unchanged_keep_their_convention) {
    CHECK(strcmp(outcome("'model_type':'llama'", MARKED), "offset 0") == 0);
    CHECK(strcmp(outcome("'model_type':'gemma3_text'", MARKED), "offset 1") == 0);
}

TEST(a_norm_that_is_unknown_anyway_is_warned_of_the_offset) {
    CHECK(strstr(outcome("'model_type':'novel'", MARKED), "may already hold the 1") != NULL);
    CHECK(strstr(outcome("'model_type':'qwen3_next','rms_norm_eps':'1'", MARKED), "MLX") != NULL);
    CHECK(!strstr(outcome("'model_type':'novel'", "{" NORM "}"), "MLX"));
}
