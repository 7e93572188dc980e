/* The folder reader. tests/io/interop holds the table against transformers itself. */
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define INDEX "model.safetensors.index.json"

static rms_model *model;

static rms_status reopen(const char *folder) {
    rms_model_release(model);
    model = NULL;
    return rms_model_open(folder, &model);
}

static const rms_layer *only_layer(const char *config, const char *name) {
    clear_folder();
    put_json("config.json", "%s", config);
    put_weights("model.safetensors", NAMES(name));
    OK(reopen("."));
    REQUIRE(rms_model_layer(model, 0) && !rms_model_layer(model, 1));
    return rms_model_layer(model, 0);
}

static rms_status try_layer(const char *name) {
    rms_module *norm = NULL;
    const rms_status status = rms_model_load(model, name, NULL, host(), &norm);
    CHECK((status == RMS_OK) == (norm != NULL));
    if (norm) CHECK(rms_load(rms_tensor_data(rms_norm_weight(norm)), RMS_F32, 1) == 3);
    rms_module_release(norm);
    return status;
}

static bool same(const rms_convention *a, const rms_convention *b) {
    return a->eps == b->eps && a->weight_offset == b->weight_offset && a->rounding == b->rounding &&
           a->output == b->output && a->groups == b->groups && a->gating == b->gating &&
           a->gate_order == b->gate_order && a->gate_activation == b->gate_activation;
}

#define LLAMA .weight_offset = 0, .rounding = RMS_ROUND_TO_INPUT, .output = RMS_OUTPUT_WIDER
#define GEMMA .weight_offset = 1
#define PLAIN .weight_offset = 0
#define T5 .weight_offset = 0, .rounding = RMS_ROUND_TO_WEIGHT, .output = RMS_OUTPUT_WEIGHT
#define MAMBA LLAMA, .gating = RMS_GATE_OPTIONAL, .gate_order = RMS_GATE_BEFORE
#define NEXT .rounding = RMS_ROUND_TO_INPUT, .gating = RMS_GATE_REQUIRED

TEST(a_loaded_norm_has_its_familys_convention) {
    static const struct {
        const char *config, *name;
        rms_convention convention;
    } cases[] = {
        {"{'model_type':'llama','rms_norm_eps':0.25}", "model.norm.weight", {.eps = 0.25, LLAMA}},
        {"\xef\xbb\xbf{'model_type':'phi3','n':99999999999999999999}",
         "norm.weight",
         {.eps = 1e-5, LLAMA}},
        {"{'limit':[NaN,Infinity,-Infinity],'model_type':'llama','rms_norm_eps':0.5,'last':NaN}",
         "norm.weight",
         {.eps = 0.5, LLAMA}},
        {"{'model_type':'phi3','auto_map':{'AutoTokenizer':[],'AutoModel':'modeling_phi3."
         "Phi3ForCausalLM',"
         "'AutoConfig':'configuration_phi3.Phi3Config'}}",
         "norm.weight",
         {.eps = 1e-5, LLAMA}},
        {"{'model_type':'gemma2','rms_norm_eps':0}",
         "layers.0.input_layernorm.weight",
         {.eps = 0, GEMMA}},
        {"{'model_type':'gemma3n_text'}", "per_layer_projection_norm.weight", {.eps = 1e-6, PLAIN}},
        {"{'model_type':'gemma3n_text'}", "model.language_model.norm.weight", {.eps = 1e-6, PLAIN}},
        {"{'model_type':'t5','layer_norm_epsilon':2}",
         "encoder.final_layer_norm.weight",
         {.eps = 2, T5}},
        {"{'model_type':'t5'}",
         "transformer.decoder.block.10.layer.2.layer_norm.weight",
         {.eps = 1e-6, T5}},
        {"{'model_type':'gemma3','text_config':{'rms_norm_eps':3},'rms_norm_eps':4}",
         "language_model.model.norm.weight",
         {.eps = 3, GEMMA}},
        {"{'model_type':'gemma3','vision_config':{'layer_norm_eps':5}}",
         "multi_modal_projector.mm_soft_emb_norm.weight",
         {.eps = 5, GEMMA}},
        {"{'model_type':'qwen2_5_vl','rms_norm_eps':6}", "model.norm.weight", {.eps = 6, LLAMA}},
        {"{'model_type':'qwen2_5_vl','rms_norm_eps':6}",
         "visual.merger.ln_q.weight",
         {.eps = 1e-6, LLAMA}},
        {"{'model_type':'llava','text_config':{'model_type':'gemma'}}",
         "language_model.model.norm.weight",
         {.eps = 1e-6, GEMMA}},
        {"{'model_type':'mistral3','text_config':{}}",
         "model.language_model.norm.weight",
         {.eps = 1e-6, LLAMA}},
        {"{'model_type':'mistral3'}", "language_model.model.norm.weight", {.eps = 1e-5, LLAMA}},
        {"{'model_type':'mistral3','text_config':{'model_type':'olmo2'}}",
         "multi_modal_projector.norm.weight",
         {.eps = 1e-5, LLAMA}},
        {"{'model_type':'mistral3','text_config':{}}",
         "multi_modal_projector.norm.weight",
         {.eps = 1e-6, LLAMA}},
        {"{'model_type':'gemma3','text_config':null}",
         "language_model.norm.weight",
         {.eps = 1e-6, GEMMA}},
        {"{'model_type':'hunyuan_vl_vision','layer_norm_eps':2}",
         "patch_merger.after_rms.weight",
         {.eps = 2, LLAMA}},
        {"{'model_type':'ergo'}",
         "layers.1.feed_forward.shared_expert_output_norm.scale",
         {.eps = 1e-12, PLAIN}},
        {"{'model_type':'deepseek_v3','rms_norm_eps':8}",
         "model.layers.3.self_attn.q_a_layernorm.weight",
         {.eps = 1e-6, LLAMA}},
        {"{'model_type':'cohere2_moe','rms_norm_eps':9}", "norm.weight", {.eps = 9, LLAMA}},
        {"{'model_type':'mamba2','n_groups':2}",
         "backbone.layers.0.mixer.norm.weight",
         {.eps = 1e-5, MAMBA, .groups = 2}},
        {"{'model_type':'nemotron_h','mamba_n_groups':2,'n_groups':1}",
         "backbone.layers.0.mixer.norm.weight",
         {.eps = 1e-5, MAMBA, .groups = 2}},
        {"{'model_type':'falcon_h1','mamba_norm_before_gate':false}",
         "layers.0.mamba.norm.weight",
         {.eps = 1e-5, .groups = 1, .gating = RMS_GATE_OPTIONAL, .gate_order = RMS_GATE_BEFORE}},
        {"{'model_type':'qwen4_text','output_gate_type':'sigmoid'}",
         "layers.0.linear_attn.norm.weight",
         {.eps = 1e-6, NEXT, .gate_activation = RMS_SIGMOID}},
        {"{'model_type':'mistral3','text_config':{'model_type':'gemma','rms_norm_eps':7}}",
         "multi_modal_projector.norm.weight",
         {.eps = 7, LLAMA}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        rms_module *norm = NULL;
        const rms_layer *layer = only_layer(cases[i].config, cases[i].name);
        OK(rms_model_load(model, layer->name, NULL, host(), &norm));
        CHECK_THAT(same(rms_norm_convention(norm), &cases[i].convention), "%s", cases[i].config);
        rms_module_release(norm);
    }
}

TEST(an_unknown_convention_is_never_guessed) {
    static const char *const cases[][3] = {
        {"{'model_type':'new','rms_norm_eps':1}", "norm.weight", "'new' is not a known family"},
        {"{'model_type':'new','text_config':{'model_type':'llama'}}", "norm.weight", "'new'"},
        {"{'model_type':'llava','text_config':{'model_type':'new'}}", "language_model.norm.weight",
         "'new'"},
        {"{'rms_norm_eps':1}", "norm.weight", "has no model_type"},
        {"{'model_type':'gemma3','text_config':1}", "language_model.model.norm.weight",
         "its section is not an object"},
        {"{'model_type':'cohere2_moe','rms_norm_eps':1}", "q_norm.weight", "no known norm"},
        {"{'model_type':'qwen2_vl','text_config':[]}", "model.norm.weight",
         "depends on text_config in config.json"},
        {"{'model_type':'mistral3','text_config':{'model_type':'t5'}}",
         "multi_modal_projector.norm.weight", "text_config.rms_norm_eps in config.json is missing"},
        {"{'model_type':'imagegpt'}", "ln_f.weight", "ImageGPTLayerNorm differs from ours"},
        {"{'model_type':'qwen2_5_omni','thinker_config':'a'}", "thinker.model.norm.weight",
         "its section is not an object"},
        {"{'model_type':'mistral3','text_config':{'model_type':'cohere2'}}",
         "multi_modal_projector.norm.weight", "has no default"},
        {"{'model_type':'llama'}", "layers.x.input_layernorm.weight", "no known norm"},
        {"{'model_type':'llama','auto_map':{'AutoTokenizer':1,'AutoModel':2}}", "norm.weight",
         "auto_map"},
        {"{'model_type':'llava','text_config':{'model_type':'llava_next','text_config':{'model_"
         "type':'llava','text_config':{'model_type':'gemma'}}}}",
         "language_model.language_model.language_model.norm.weight", "is not known"},
        {"{'model_type':'zzz'}", "norm.weight", "'zzz' is not a known family"},
        {"{'model_type':'llama'}", "model.vision.norm.weight",
         "'llama' has no known norm of that name"},
        {"{'model_type':'t5'}", "norm.weight", "'t5' has no known norm"},
        {"{'model_type':'llama','rms_norm_eps':'1e-5'}", "norm.weight", "rms_norm_eps in config"},
        {"{'model_type':'llama','rms_norm_eps':NaN}", "norm.weight", "rms_norm_eps in config"},
        {"{'model_type':'NaN -Infinity'}", "norm.weight", "'NaN -Infinity' is not a known family"},
        {"{'model_type':'llama','rms_norm_eps':-1}", "norm.weight", "not a number of 0 or more"},
        {"{'model_type':'new','text_config':{'model_type':'mpt'}}", "audio.norm.weight", "'new'"},
        {"{'model_type':'mamba9'}", "layers.0.norm.weight", "with no gate, groups or mean"},
        {"{'model_type':'new','dtype':'half'}", "norm.weight", "as --weight-dtype f16 does"},
        {"{'model_type':'llama','auto_map':{'AutoModel':'a.B'}}", "norm.weight", "auto_map"},
        {"{'model_type':'llava','text_config':{'auto_map':{'AutoConfig':[]}}}", "norm.weight",
         "auto_map"},
        {"{'model_type':'llama','per_layer_config':{'0':{},'1':{'rms_norm_eps':1}}}", "norm.weight",
         "per_layer_config"},
        {"{'model_type':'t5','per_layer_config':{'1':{'layer_norm_epsilon':1}}}",
         "encoder.final_layer_norm.weight", "per_layer_config"},
        {"{'model_type':'llama'}", "layers.0.q_proj.rms_norm.weight", "quantization_config"},
    };
    const rms_convention chosen = {.eps = 0.5, GEMMA};
    for (size_t i = 0; i < COUNT(cases); i++) {
        rms_module *norm = NULL;
        CHECK(only_layer(cases[i][0], cases[i][1])->unknown);
        FAILS(try_layer(cases[i][1]), RMS_ERROR_UNSUPPORTED, cases[i][2]);
        OK(rms_model_load(model, cases[i][1], &chosen, host(), &norm));
        CHECK(same(rms_norm_convention(norm), &chosen));
        rms_module_release(norm);
    }
}

TEST(norms_are_listed_in_order_and_found_by_either_name) {
    char long_name[600];
    (void)snprintf(long_name, sizeof long_name, "%0550d.norm.weight", 0);
    clear_folder();
    put_json("config.json", "{'model_type':'mamba2'}");
    put_weights("model.safetensors",
                NAMES("layers.10.norm.weight", "layers.2.norm.weight", "layers.2.norm.proj.weight",
                      "layers.2.norm.scale", "vision.LayerNorm.weight", "vision.LayerNorm.bias",
                      long_name));
    OK(reopen(".//"));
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

    put_weights("model.safetensors", NAMES("proj.weight"));
    FAILS(try_layer("layers.2.norm"), RMS_ERROR_NOT_FOUND, "has no tensor");
    OK(reopen("."));
    FAILS(try_layer("proj"), RMS_ERROR_NOT_FOUND, "it has none at all");
}

TEST(shards_may_be_links_and_a_bad_one_spoils_only_its_layers) {
    clear_folder();
    REQUIRE(mkdir("m", 0700) == 0 && symlink("../blob", "m/a..b") == 0);
    put_weights("blob", NAMES("norm.weight", "layers.4.norm.weight"));
    put_json("m/lfs", "version https://git-lfs.github.com/spec/v1");
    put_safetensors("m/fp8",
                    "{'layers.5.norm.weight':{'dtype':'F8_E5M2','shape':[2],'data_offsets':[0,2]}}",
                    NULL, 2);
    put_json("m/config.json", "{'model_type':'llama'}");
    put_json(
        "m/" INDEX,
        "{'weight_map':{'norm.weight':'a..b','head.weight':'unused','layers.1.norm.weight':'absent'"
        ","
        "'layers.2.norm.weight':'lfs','layers.3.norm.weight':'a..b','layers.4.norm.weight':'a..b',"
        "'layers.4.norm.bias':'unused','layers.5.norm.weight':'fp8'}}");
    OK(reopen("m"));
    OK(try_layer("norm"));
    CHECK(rms_model_shard(model, 4) && !rms_model_shard(model, 5));
    FAILS(try_layer("layers.1.norm"), RMS_ERROR_NOT_FOUND, "m/absent: cannot open it");
    FAILS(try_layer("layers.2.norm"), RMS_ERROR_FORMAT, "m/lfs: it is a Git LFS pointer");
    FAILS(try_layer("layers.3.norm"), RMS_ERROR_FORMAT, "m/a..b lacks it");
    FAILS(try_layer("layers.4.norm"), RMS_ERROR_UNSUPPORTED, "has a bias");
    FAILS(try_layer("layers.5.norm"), RMS_ERROR_UNSUPPORTED, "F8_E5M2");
}

TEST(another_formula_is_refused_whatever_the_convention) {
    static const char *const cases[][3] = {
        {"{'model_type':'new'}", "layers.0.linear_attn.norm.weight", "may have a gate"},
        {"{'model_type':'qwen4_text','auto_map':{'AutoModel':'a.B'}}",
         "hyper_connection_mixer.hc_norm.weight", "in transformers); it may have a gate"},
        {"{'model_type':'llava','text_config':{'model_type':'cohere2'}}",
         "language_model.norm.weight", "Cohere2LayerNorm, has another formula"},
        {"{'model_type':'qwen4_text','output_gate_type':'tanh'}",
         "layers.0.linear_attn.norm.weight", "and is not known for that value"},
        {"{'model_type':'cohere2_moe','rms_norm_eps':'1'}", "norm.weight",
         "depends on rms_norm_eps"},
        {"{'model_type':'cohere2_moe','rms_norm_eps':0}", "norm.weight", "depends on rms_norm_eps"},
        {"{'model_type':'falcon_h1','per_layer_config':{'0':{'mamba_norm_before_gate':false}}}",
         "layers.0.mamba.norm.weight", "depends on mamba_norm_before_gate"},
    };
    const rms_convention chosen = {.eps = 0.5, LLAMA};
    for (size_t i = 0; i < COUNT(cases); i++) {
        rms_module *norm = NULL;
        CHECK(only_layer(cases[i][0], cases[i][1])->problem);
        FAILS(rms_model_load(model, cases[i][1], &chosen, host(), &norm), RMS_ERROR_UNSUPPORTED,
              cases[i][2]);
    }
}

TEST(groups_must_divide_the_weight) {
    static const char *const cases[][2] = {
        {"0", "n_groups in config.json is 0, but a width of 2"},
        {"1.5", "is 1.5, but"},
        {"3", "is 3, but"},
        {"1e300", "is 1e+300, but"},
        {"'2'", "n_groups in config.json is not a number"},
        {"null", "is not a number"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char config[64];
        (void)snprintf(config, sizeof config, "{'model_type':'mamba2','n_groups':%s}", cases[i][0]);
        CHECK(only_layer(config, "layers.0.mixer.norm.weight")->problem);
        FAILS(try_layer("layers.0.mixer.norm"), RMS_ERROR_FORMAT, cases[i][1]);
    }
    put_json("config.json", "{'model_type':'mamba2','n_groups':2}");
    put_safetensors(
        "model.safetensors",
        "{'layers.0.mixer.norm.weight':{'dtype':'F16','shape':[3],'data_offsets':[0,6]}}", NULL, 6);
    OK(reopen("."));
    FAILS(try_layer("layers.0.mixer.norm"), RMS_ERROR_FORMAT, "a width of 3 cannot be cut");
}

TEST(a_gated_layer_applies_its_gate_and_may_need_one) {
    rms_tensor *x = counting(RMS_F32, RMS_SHAPE(2)), *y = counting(RMS_F32, RMS_SHAPE(2));
    rms_module *norm = NULL;
    only_layer("{'model_type':'qwen3_next','rms_norm_eps':1.5}",
               "layers.0.linear_attn.norm.weight");
    OK(rms_model_load(model, "layers.0.linear_attn.norm", NULL, host(), &norm));
    FAILS(rms_module_forward(norm, x, y, NULL), RMS_ERROR_ARGUMENT, "needs a gate");
    OK(rms_norm_forward_gated(norm, x, x, y, NULL));
    CHECK(fabs(rms_load(rms_tensor_data(y), RMS_F32, 1) - 3 * 2 / (1 + exp(-2))) < 1e-5);

    rms_convention newer = *rms_norm_convention(norm);
    newer.reserved = 1;
    FAILS(rms_norm_set_convention(norm, &newer), RMS_ERROR_UNSUPPORTED, "rms_convention");
    newer = (rms_convention){.gating = RMS_GATE_REQUIRED + 1};
    FAILS(rms_norm_set_convention(norm, &newer), RMS_ERROR_UNSUPPORTED, "rms_convention");
    rms_module_release(norm);

    /* In groups of one, each element is normalized to 1. */
    only_layer("{'model_type':'mamba2','n_groups':2,'layer_norm_epsilon':0}",
               "layers.0.mixer.norm.weight");
    OK(rms_model_load(model, "layers.0.mixer.norm", NULL, host(), &norm));
    OK(rms_module_forward(norm, x, y, NULL));
    CHECK(rms_load(rms_tensor_data(y), RMS_F32, 0) == 2 &&
          rms_load(rms_tensor_data(y), RMS_F32, 1) == 3);
    rms_module_release(norm);
    rms_tensor_release(x);
    rms_tensor_release(y);
}

TEST(a_weight_has_the_dtype_that_the_model_is_loaded_in) {
    static const struct {
        const char *config;
        rms_dtype dtype;
    } cases[] = {
        {"{'model_type':'llama','dtype':'bfloat16','torch_dtype':'float16'}", RMS_BF16},
        {"{'model_type':'llama','dtype':null,'torch_dtype':'half'}", RMS_F16},
        {"{'model_type':'llama','dtype':{'':'float64'}}", RMS_F64},
        {"{'model_type':'llama','dtype':'int8'}", RMS_F32},
        {"{'model_type':'llama','dtype':'float','torch_dtype':'half'}", RMS_F32},
        {"{'model_type':'llama','dtype':'double'}", RMS_F64},
        {"{'model_type':'deepseek_v4','dtype':'bfloat16'}", RMS_F32},
        {"{'model_type':'gpt_oss','dtype':'float16'}", RMS_F32},
        {"{'model_type':'gpt_oss','dtype':'bfloat16'}", RMS_BF16},
        {"{'model_type':'llama','quantization_config':{'quant_method':'fbgemm_fp8'}}", RMS_BF16},
        {"{'model_type':'llama','text_config':{'quantization_config':{'quant_method':'fp_quant'}}}",
         RMS_BF16},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        rms_module *norm = NULL;
        CHECK_THAT(only_layer(cases[i].config, "norm.weight")->dtype == cases[i].dtype, "%s",
                   cases[i].config);
        OK(rms_model_load(model, "norm", NULL, host(), &norm));
        CHECK(rms_load(rms_tensor_data(rms_norm_weight(norm)), cases[i].dtype, 1) == 3);
        rms_module_release(norm);
    }
}

TEST(the_config_may_name_other_files) {
    only_layer("{}", "norm.weight");
    put_weights("a.safetensors", NAMES("norm.weight"));
    put_weights("b", NAMES("norm.weight", "layers.0.norm.weight"));
    put_json("c.safetensors.index.json",
             "{'weight_map':{'head':'b','norm.weight':'a.safetensors'}}");
    put_json("config.json",
             "{'configuration_files':[1,'config.4.1.json','config.4.json','config.json',"
             "'config.98.json','config.99.json','config.97.json']}");
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND,
          "configuration_files in config.json: ./config.4.1.json");

    static const char *const found[][2] = {{"a.safetensors", "./a.safetensors"},
                                           {"c.safetensors.index.json", "./b"}};
    for (size_t i = 0; i < COUNT(found); i++) {
        const rms_layer *layer = NULL;
        put_json("config.4.1.json", "{'transformers_weights':'%s'}", found[i][0]);
        OK(reopen("."));
        OK(rms_model_find(model, "norm", &layer));
        CHECK(strcmp(layer->path, found[i][1]) == 0);
    }
    put_json("config.json", "{'transformers_weights':'../a.safetensors'}");
    FAILS(reopen("."), RMS_ERROR_FORMAT, "is outside the folder");
    put_json("config.json", "{'transformers_weights':'b'}");
    FAILS(reopen("."), RMS_ERROR_FORMAT,
          "transformers_weights in the config: 'b' is no safetensors");
    put("shard-00001-model-00001-of-00001.safetensors", "", 0);
    FAILS(reopen("."), RMS_ERROR_UNSUPPORTED, "a distributed checkpoint");
}

TEST(a_layer_under_two_names_is_refused) {
    only_layer("{'model_type':'llama'}", "norm.weight");
    put_weights("model.safetensors",
                NAMES("norm.weight", "model.norm.weight", "model.model.norm.weight",
                      "layers.0.input_layernorm.weight", "layers.1.input_layernorm.weight",
                      "layers.1.post_attention_layernorm.weight"));
    OK(reopen("."));
    FAILS(try_layer("norm"), RMS_ERROR_FORMAT, "are the same layer");
    FAILS(try_layer("model.norm"), RMS_ERROR_FORMAT, "are the same layer");
    OK(try_layer("layers.0.input_layernorm"));
    OK(try_layer("layers.1.input_layernorm"));

    put_json("config.json", "{'model_type':'llava','text_config':{'model_type':'nemotron_h'}}");
    put_weights("model.safetensors", NAMES("language_model.backbone.norm_f.weight",
                                           "model.language_model.norm_f.weight"));
    OK(reopen("."));
    FAILS(try_layer("model.language_model.norm_f"), RMS_ERROR_FORMAT, "are the same layer");
}

TEST(an_adapter_spoils_the_norms_that_it_may_change) {
    only_layer("{'model_type':'nemotron_h'}", "norm.weight");
    put_weights("model.safetensors", NAMES("backbone.norm_f.weight", "model.layers.0.norm.weight",
                                           "tower.norm_f.weight", "tower.ln.weight"));
    put_json("adapter_config.json", "{'peft_type':'LORA','modules_to_save':null}");
    OK(reopen("."));
    OK(try_layer("backbone.norm_f"));
    put_json("adapter_config.json", "{'peft_type':'LORA','modules_to_save':['norm']}");
    OK(reopen("."));
    FAILS(try_layer("backbone.norm_f"), RMS_ERROR_UNSUPPORTED,
          "there is no adapter_model.safetensors");

    put_weights("adapter_model.safetensors",
                NAMES("base_model.model.model.norm_f.weight", "q.lora_A.weight"));
    OK(reopen("."));
    CHECK(strcmp(rms_model_shard(model, 1), "./adapter_model.safetensors") == 0);
    OK(try_layer("model.layers.0.norm"));
    FAILS(try_layer("backbone.norm_f"), RMS_ERROR_UNSUPPORTED, "PEFT adapter");
    FAILS(try_layer("tower.norm_f"), RMS_ERROR_UNSUPPORTED, "PEFT adapter");
    FAILS(try_layer("tower.ln"), RMS_ERROR_UNSUPPORTED, "is not known");

    put("adapter_model.safetensors", "", 0);
    OK(reopen("."));
    FAILS(try_layer("model.layers.0.norm"), RMS_ERROR_UNSUPPORTED,
          "adapter_model.safetensors: it is empty");
    put_json("adapter_config.json", "{'layer_replication':[[0,1],[0,1]]}");
    OK(reopen("."));
    FAILS(try_layer("model.layers.0.norm"), RMS_ERROR_UNSUPPORTED, "layer_replication");
    put_json("adapter_config.json", "{");
    FAILS(reopen("."), RMS_ERROR_FORMAT, "adapter_config.json: its JSON is not valid");
    REQUIRE(unlink("config.json") == 0);
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND, "a PEFT adapter and no config.json");
}

TEST(a_shard_outside_the_folder_is_refused) {
    char absolute[2048];
    clear_folder();
    put_weights("outside", NAMES("norm.weight"));
    REQUIRE(mkdir("m", 0700) == 0 && getcwd(absolute, sizeof absolute));
    put_json("m/config.json", "{'model_type':'llama'}");
    const char *const shards[] = {absolute, "..", "../outside", "a/../../outside", "./.."};
    for (size_t i = 0; i < COUNT(shards); i++) {
        put_json("m/" INDEX, "{'weight_map':{'norm.weight':'%s'}}", shards[i]);
        FAILS(reopen("m"), RMS_ERROR_FORMAT, "is outside the folder");
    }
}

TEST(a_damaged_index_is_named) {
    static const char *const cases[][2] = {
        {"{}", INDEX ": it has no weight_map"},
        {"{'weight_map':{'a':1}}", "names no shard for 'a'"},
        {"{'weight_map':{'a':''}}", "names no shard for 'a'"},
        {"{'weight_map':{'a':'x\\u0000/y'}}", "not valid"},
        {"{'weight_map':{'a':'x','a':'y'}}", "duplicate"},
        {"{\n\n  'a':  Infinity,  }", "not valid at line 3, column 20"},
        {"{'a':NaNs}", "not valid"},
        {"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"},
        {"\xff\xfe{", "UTF-16"},
        {"\xfe\xff", "UTF-16"},
    };
    clear_folder();
    put_json("config.json", "{}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        put_json(INDEX, "%s", cases[i][0]);
        FAILS(reopen("."), RMS_ERROR_FORMAT, cases[i][1]);
    }
    REQUIRE(truncate(INDEX, 0) == 0 && truncate(INDEX, 100000001) == 0);
    FAILS(reopen("."), RMS_ERROR_FORMAT, "100000001 bytes; the limit is 100000000");

    FILE *index = fopen(INDEX, "w");
    REQUIRE(index);
    (void)fputs("{\"weight_map\":{", index);
    for (int i = 0; i <= 10000; i++) (void)fprintf(index, "%s\"%d\":\"%d\"", i ? "," : "", i, i);
    (void)fputs("}}", index);
    (void)fclose(index);
    FAILS(reopen("."), RMS_ERROR_FORMAT, "more shards than the limit of 10000");
}

TEST(a_folder_that_is_no_model_says_what_it_lacks) {
    clear_folder();
    FAILS(reopen("absent"), RMS_ERROR_NOT_FOUND, "absent: cannot open the folder");
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND, "config.json: cannot open it");
    REQUIRE(mkdir("snapshots", 0700) == 0);
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND, "one of the folders in its snapshots/");
    put_json("config.json", "{}");
    FAILS(reopen("config.json"), RMS_ERROR_ARGUMENT, "is a file; give the folder");
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND, "has neither model.safetensors nor");
    put("pytorch_model.bin.index.json", "", 0);
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND, "PyTorch pickles");
    put("pytorch_model.bin", "", 0);
    FAILS(reopen("."), RMS_ERROR_NOT_FOUND, "PyTorch pickles");
    put("model.safetensors", "", 0);
    FAILS(reopen("."), RMS_ERROR_FORMAT, "model.safetensors: it is empty");
}

TEST(bad_arguments_are_refused) {
    const rms_layer *layer = only_layer("{'model_type':'llama'}", "norm.weight");
    const rms_convention negative = {.eps = -1, PLAIN};
    rms_module *norm = NULL;
    FAILS(rms_model_find(NULL, "norm", &layer), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_find(model, NULL, &layer), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_find(model, "norm", NULL), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_load(model, "norm", NULL, host(), NULL), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_load(model, "norm", NULL, NULL, &norm), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_model_load(model, "norm", &negative, host(), &norm), RMS_ERROR_ARGUMENT, "eps");
    FAILS(rms_model_open(".", NULL), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(reopen(NULL), RMS_ERROR_ARGUMENT, "NULL");
}

TEST(what_from_pretrained_skips_or_computes_otherwise_is_refused) {
    static const char *const cases[][3] = {
        {"{'model_type':'llama'}", "language_model.norm.weight", "from_pretrained skips it"},
        {"{'model_type':'llama'}", "transformer.norm.weight", "no prefix 'transformer.'"},
        {"{'model_type':'t5'}", "model.encoder.final_layer_norm.weight", "no prefix 'model.'"},
        {"{'model_type':'cohere2_moe','rms_norm_eps':null}", "norm.weight", "LayerNorm"},
        {"{'model_type':'xlstm'}", "blocks.0.mlstm_layer.multihead_norm.weight", "another formula"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *problem = only_layer(cases[i][0], cases[i][1])->problem;
        CHECK_THAT(problem && strstr(problem, cases[i][2]), "case %zu", i);
    }
}
