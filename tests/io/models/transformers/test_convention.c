/* Which convention a config and a name lead to, or why they lead to none. This covers the search of
 * the table too. tests/io/interop checks the rows themselves against transformers. */
#include <string.h>

#include "fixtures/models.h"

static bool same_convention(const rms_convention *a, const rms_convention *b) {
    return a->eps == b->eps && a->weight_offset == b->weight_offset && a->rounding == b->rounding &&
           a->output == b->output && a->groups == b->groups && a->gating == b->gating &&
           a->gate_order == b->gate_order && a->gate_activation == b->gate_activation;
}

/* The fields of an rms_convention for each family. */
#define LLAMA .weight_offset = 0, .rounding = RMS_ROUND_TO_INPUT, .output = RMS_OUTPUT_WIDER
#define GEMMA .weight_offset = 1
#define PLAIN .weight_offset = 0
#define T5 .weight_offset = 0, .rounding = RMS_ROUND_TO_WEIGHT, .output = RMS_OUTPUT_WEIGHT
#define MAMBA LLAMA, .gating = RMS_GATE_OPTIONAL, .gate_order = RMS_GATE_BEFORE
#define QWEN3_NEXT .rounding = RMS_ROUND_TO_INPUT, .gating = RMS_GATE_REQUIRED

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
         {.eps = 1e-6, QWEN3_NEXT, .gate_activation = RMS_GATE_SIGMOID}},
        {"{'model_type':'mistral3','text_config':{'model_type':'gemma','rms_norm_eps':7}}",
         "multi_modal_projector.norm.weight",
         {.eps = 7, LLAMA}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        rms_module *norm = NULL;
        const rms_layer *layer = open_one_norm(cases[i].config, cases[i].name);
        OK(rms_model_load(model, layer->name, NULL, reference_device(), &norm));
        CHECK_THAT(same_convention(rms_norm_convention(norm), &cases[i].convention), "%s",
                   cases[i].config);
        rms_module_release(norm);
    }
}

TEST(an_unknown_convention_is_never_guessed) {
    static const struct {
        const char *config, *name, *message;
    } cases[] = {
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
        CHECK(open_one_norm(cases[i].config, cases[i].name)->unknown);
        FAILS(try_layer(cases[i].name), RMS_ERROR_UNSUPPORTED, cases[i].message);
        OK(rms_model_load(model, cases[i].name, &chosen, reference_device(), &norm));
        CHECK(same_convention(rms_norm_convention(norm), &chosen));
        rms_module_release(norm);
    }
}

TEST(another_formula_is_refused_whatever_the_convention) {
    static const struct {
        const char *config, *name, *message;
    } cases[] = {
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
        CHECK(open_one_norm(cases[i].config, cases[i].name)->problem);
        FAILS(rms_model_load(model, cases[i].name, &chosen, reference_device(), &norm),
              RMS_ERROR_UNSUPPORTED, cases[i].message);
    }
}

TEST(what_from_pretrained_skips_or_computes_otherwise_is_refused) {
    static const struct {
        const char *config, *name, *message;
    } cases[] = {
        {"{'model_type':'llama'}", "language_model.norm.weight", "from_pretrained skips it"},
        {"{'model_type':'llama'}", "transformer.norm.weight", "no prefix 'transformer.'"},
        {"{'model_type':'t5'}", "model.encoder.final_layer_norm.weight", "no prefix 'model.'"},
        {"{'model_type':'cohere2_moe','rms_norm_eps':null}", "norm.weight", "LayerNorm"},
        {"{'model_type':'xlstm'}", "blocks.0.mlstm_layer.multihead_norm.weight", "another formula"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *problem = open_one_norm(cases[i].config, cases[i].name)->problem;
        CHECK_THAT(problem && strstr(problem, cases[i].message), "case %zu", i);
    }
}

TEST(groups_must_divide_the_weight) {
    static const struct {
        const char *groups, *message;
    } cases[] = {
        {"0", "n_groups in config.json is 0, but a width of 2"},
        {"1.5", "is 1.5, but"},
        {"3", "is 3, but"},
        {"1e300", "is 1e+300, but"},
        {"'2'", "n_groups in config.json is not a number"},
        {"null", "is not a number"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char config[64];
        (void)snprintf(config, sizeof config, "{'model_type':'mamba2','n_groups':%s}",
                       cases[i].groups);
        CHECK(open_one_norm(config, "layers.0.mixer.norm.weight")->problem);
        FAILS(try_layer("layers.0.mixer.norm"), RMS_ERROR_FORMAT, cases[i].message);
    }
    write_json("config.json", "{'model_type':'mamba2','n_groups':2}");
    write_safetensors(
        "model.safetensors",
        "{'layers.0.mixer.norm.weight':{'dtype':'F16','shape':[3],'data_offsets':[0,6]}}", NULL, 6);
    OK(open_model("."));
    FAILS(try_layer("layers.0.mixer.norm"), RMS_ERROR_FORMAT, "a width of 3 cannot be cut");
}
