/* The norms of a GGUF model: which tensors are norms, and which convention each one gets. */
#include "fixtures/gguf.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

/* Opens a model that has one tensor, with the elements 1, 2, 3 and so on, and returns its layer. */
static const rms_layer *open_with_tensor(const char *architecture, float eps, const char *name,
                                         uint32_t type, rms_shape shape) {
    FILE *file = begin_gguf("m.gguf", 1, 2);
    append_model_keys(file, architecture, eps);
    append_description(file, name, type, shape, 0);
    end_gguf(file, (const float[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(float));
    OK(open_model("m.gguf"));
    REQUIRE(rms_model_layer(model, 0));
    return rms_model_layer(model, 0);
}

static const rms_layer *open_with_norm(const char *architecture, const char *name) {
    return open_with_tensor(architecture, 1e-5F, name, GGML_F32, RMS_SHAPE(6));
}

static bool has_words(const char *text, const char *words) { return text && strstr(text, words); }
static bool is_known(const rms_layer *layer) { return !layer->problem && !layer->unknown; }

TEST(norms_are_listed_in_order_and_load_whatever_the_files_name) {
    char long_name[600];
    (void)snprintf(long_name, sizeof long_name, "%0550d.attn_norm.weight", 0);
    const char *const *names =
        NAMES("blk.10.attn_norm.weight", "blk.2.ffn_norm", "output_norm.weight", "v.post_ln.weight",
              "v.blk.0.ln1.weight", "v.blk.0.ln1.bias", "blk.2.attn_q.weight", "norm.proj.weight",
              long_name);
    FILE *file = begin_gguf("sha256-0123", count_names(names), 2); /* as Ollama names its files */
    append_model_keys(file, "llama", 1e-5F);
    end_gguf_with_weights(file, names);

    OK(open_model("sha256-0123"));
    CHECK(strcmp(rms_model_type(model), "llama") == 0);
    CHECK(strcmp(rms_model_shard(model, 0), "sha256-0123") == 0 && !rms_model_shard(model, 1));
    REQUIRE(rms_model_layer(model, 4) && !rms_model_layer(model, 5));
    CHECK(strcmp(rms_model_layer(model, 0)->name, "blk.2.ffn_norm") == 0);
    OK(try_layer("blk.2.ffn_norm"));
    OK(try_layer("blk.10.attn_norm"));
    OK(try_layer("output_norm.weight"));
    FAILS(try_layer("v.blk.0.ln1"), RMS_ERROR_UNSUPPORTED, "it has a bias");
    FAILS(try_layer("v.post_ln"), RMS_ERROR_UNSUPPORTED, "'llama' has no known norm of that name");
}

TEST(a_family_that_scales_by_1_plus_w_has_no_offset) {
    static const char *const architectures[] = {"gemma", "gemma2", "gemma3", "qwen3next", "qwen35"};
    for (size_t i = 0; i < COUNT(architectures); i++) {
        const rms_layer *layer = open_with_norm(architectures[i], "blk.0.attn_norm.weight");
        const rms_convention convention = layer->convention;
        CHECK(is_known(layer) && layer->dtype == RMS_F32 && convention.weight_offset == 0);
        CHECK(convention.rounding == RMS_ROUND_ONCE && convention.output == RMS_OUTPUT_INPUT);
    }
}

TEST(eps_is_the_shortest_decimal_of_its_f32) {
    static const double values[] = {1e-5, 1e-6, 1.5625e-7, 1e-12, 0, 0x1p-23F, 1.00000425e-05F};
    static const double expected[] = {1e-5, 1e-6, 1.5625e-7, 1e-12, 0, 1.1920929e-7};
    for (size_t i = 0; i < COUNT(values); i++) {
        const float stored = (float)values[i];
        const rms_layer *layer =
            open_with_tensor("llama", stored, "output_norm.weight", GGML_F32, RMS_SHAPE(6));
        CHECK(is_known(layer) && (float)layer->convention.eps == stored);
        if (i < COUNT(expected)) CHECK(layer->convention.eps == expected[i]);
    }
}

TEST(without_a_valid_eps_a_plain_norm_is_unknown_and_a_gated_one_is_refused) {
    static const float invalid[] = {NAN, INFINITY, -1};
    for (size_t i = 0; i < COUNT(invalid); i++) {
        const rms_layer *layer =
            open_with_tensor("llama", invalid[i], "output_norm.weight", GGML_F32, RMS_SHAPE(6));
        CHECK(has_words(layer->unknown, "is not a finite float of 0 or more"));
    }
    FILE *file = begin_gguf("m.gguf", 2, 1);
    append_string_key(file, "general.architecture", "mamba2");
    end_gguf_with_weights(file, NAMES("output_norm.weight", "blk.0.ssm_norm.weight"));
    OK(open_model("m.gguf"));
    CHECK(has_words(rms_model_layer(model, 0)->problem, "it may have a gate"));
    CHECK(has_words(rms_model_layer(model, 1)->unknown,
                    "the metadata has no mamba2.attention.layer_norm_rms_epsilon"));
}

TEST(only_nemotron_h_takes_the_eps_of_layer_norm) {
    static const char *const keys[][2] = {{"nemotron_h", "nemotron_h.attention.layer_norm_epsilon"},
                                          {"llama", "llama.attention.layer_norm_epsilon"}};
    for (size_t i = 0; i < COUNT(keys); i++) {
        FILE *file = begin_gguf("m.gguf", 1, 2);
        append_string_key(file, "general.architecture", keys[i][0]);
        append_key(file, keys[i][1], GGUF_F32, 4, 0x3f000000);
        end_gguf_with_weights(file, NAMES("output_norm.weight"));
        OK(open_model("m.gguf"));
        const rms_layer *layer = rms_model_layer(model, 0);
        CHECK(i == 0 ? layer->convention.eps == 0.5 : layer->unknown != NULL);
    }
    CHECK(open_with_norm("nemotron_h", "output_norm.weight")->convention.eps == 1e-5);
}

TEST(what_is_not_listed_is_not_guessed) {
    /* These two have the usual names, but groups or another eps. */
    CHECK(has_words(open_with_norm("k2-horizon", "blk.0.attn_norm.weight")->unknown,
                    "the GGUF architecture 'k2-horizon' is not known"));
    CHECK(open_with_norm("gemma4", "per_layer_proj_norm.weight")->unknown);
    CHECK(has_words(open_with_norm("new", "blk.0.ssm_norm.weight")->problem, "may have a gate"));
    CHECK(has_words(open_with_norm("command-r", "output_norm.weight")->problem, "a LayerNorm"));
    CHECK(is_known(open_with_norm("chameleon", "blk.0.attn_norm.weight")));
    CHECK(has_words(open_with_norm("chameleon", "blk.0.attn_q_norm.weight")->problem, "LayerNorm"));

    const char *name = "blk.0.attn_q_norm.weight";
    CHECK(
        has_words(open_with_tensor("new", 1, name, GGML_F32, RMS_SHAPE(2, 3))->problem, "groups"));
    CHECK(has_words(open_with_tensor("qwen3", 1, name, GGML_F32, RMS_SHAPE(2, 3))->problem,
                    "its shape is [2, 3], where llama.cpp has a vector"));
    CHECK(has_words(open_with_tensor("qwen3", 1, name, GGML_Q4_K, RMS_SHAPE(256))->problem,
                    "it has type Q4_K"));

    end_gguf_with_weights(begin_gguf("m.gguf", 1, 0), NAMES("output_norm.weight"));
    OK(open_model("m.gguf"));
    CHECK(has_words(rms_model_layer(model, 0)->unknown, "has no general.architecture"));
}

TEST(a_gated_norm_has_its_order_and_activation) {
    const char *name = "blk.0.ssm_norm.weight";
    rms_convention convention = open_with_norm("qwen3next", name)->convention;
    CHECK(convention.gating == RMS_GATE_REQUIRED && convention.gate_order == RMS_GATE_AFTER &&
          convention.gate_activation == RMS_GATE_SILU);
    convention = open_with_norm("kimi-linear", name)->convention;
    CHECK(convention.gating == RMS_GATE_REQUIRED && convention.gate_activation == RMS_GATE_SIGMOID);
    convention = open_with_norm("mamba2", name)->convention;
    CHECK(convention.gating == RMS_GATE_OPTIONAL && convention.gate_order == RMS_GATE_BEFORE &&
          convention.groups <= 1);
}

TEST(a_weight_with_a_row_for_each_group_loads_flat) {
    const char *name = "blk.0.ssm_norm.weight";
    CHECK(open_with_tensor("mamba2", 1, name, GGML_F32, RMS_SHAPE(0, 3))->problem);
    CHECK(open_with_tensor("mamba2", 1, name, GGML_F32, RMS_SHAPE(2, 3))->convention.groups == 2);
    rms_module *norm = NULL;
    OK(rms_model_load(model, name, NULL, reference_device(), &norm));
    CHECK(is_counting(rms_norm_weight(norm), RMS_F32, "[6]"));
    CHECK(rms_norm_convention(norm)->groups == 2);
    rms_module_release(norm);

    end_gguf_with_weights(begin_gguf("m.gguf", 1, 0), NAMES(name));
    FAILS(try_layer(name), RMS_ERROR_IO, "m.gguf has changed since the model was opened");
}

TEST(a_split_model_needs_all_its_parts) {
    write_gguf_part(PART(1, 2), 1, 2, 2, NAMES("blk.0.attn_norm.weight"));
    FAILS(open_model(PART(1, 2)), RMS_ERROR_NOT_FOUND, PART(2, 2) ": cannot open it");
    write_gguf_part(PART(2, 2), 2, 2, 2, NAMES("output_norm.weight"));
    FAILS(open_model(PART(2, 2)), RMS_ERROR_NOT_FOUND, "give the first, " PART(1, 2));

    OK(open_model(PART(1, 2)));
    CHECK(strcmp(rms_model_shard(model, 1), PART(2, 2)) == 0);
    CHECK(strcmp(rms_model_layer(model, 0)->path, PART(1, 2)) == 0);
    CHECK(strcmp(rms_model_layer(model, 1)->path, PART(2, 2)) == 0);
    OK(try_layer("blk.0.attn_norm"));
    OK(try_layer("output_norm"));
}

TEST(a_near_miss_is_named) {
    REQUIRE(mkdir("download", 0700) == 0);
    write_json("download/b.gguf", "version https://git-lfs.github.com/spec/v1");
    FAILS(open_model("download"), RMS_ERROR_NOT_FOUND, "give its file, such as download/b.gguf");
    FAILS(open_model("download/b.gguf"), RMS_ERROR_FORMAT, "a Git LFS pointer");
    FAILS(open_model("/dev/null"), RMS_ERROR_ARGUMENT, "or a GGUF file");
}
