#include "io/models/gguf/architectures.h"

#include <string.h>

#include "io/models/table/patterns.h"

/* The final norm, and these norms in each block. */
#define IN_BLOCKS(names) "{output_norm,blk.#.{" names "}}"

#define LLAMA_NORMS "attn_norm,ffn_norm"
#define QK_NORMS "attn_q_norm,attn_k_norm"
#define POST_NORMS "post_attention_norm,post_ffw_norm"
#define LATENT_NORMS "attn_q_a_norm,attn_kv_a_norm"

/* An architecture may be in several rows. No norm is in two. */
static const gguf_norms rows[] = {
    {"{arcee,arctic,baichuan,bailingmoe,bitnet,chameleon,chatglm,cogvlm,deci,deepseek,"
     "deepseek2-ocr,dream,ernie4_5,ernie4_5-moe,eurobert,exaone,falcon-h1,gemma,granite,"
     "granite_swa,granitehybrid,granitemoe,graniteswitch,internlm2,jamba,llada,llama,llama-embed,"
     "llama4,mimo2,minicpm,minimax-01,mistral3,moshi,nanbeige,paddleocr,pangu-embedded,phi3,qwen,"
     "qwen2,qwen2moe,qwen2vl,refact,smallthinker,smollm3,spark2_5,xverse,zaya1}",
     .names = IN_BLOCKS(LLAMA_NORMS)},
    {"{apertus,bailingmoe2,dots1,exaone-moe,flint,grovemoe,hunyuan-dense,hunyuan-moe,hunyuan_vl,"
     "hy_v3,laguna,llada-moe,maincoder,maple,mellum,minimax-m2,minimax-m3,olmoe,openelm,qwen3,"
     "qwen3moe,qwen3vl,qwen3vlmoe,rnd1,step35}",
     .names = IN_BLOCKS(LLAMA_NORMS "," QK_NORMS)},
    {"{gemma2,glm4}", .names = IN_BLOCKS(LLAMA_NORMS "," POST_NORMS)},
    {"{afmoe,beam,gemma-embedding,gemma-embedding2,gemma3,gemma3n,gemma4,kolibri1,lfm3,maion-coder,"
     "plamo3,ricursive}",
     .names = IN_BLOCKS(LLAMA_NORMS "," QK_NORMS "," POST_NORMS)},
    {"{deepseek2,deepseek32,deepseek4,deepseek41,glm-dsa,glm5-next,hy_v4,kimi-k3,kimi-k31,minicpm3,"
     "mistral4,xing4_0}",
     .names = IN_BLOCKS(LLAMA_NORMS "," LATENT_NORMS)},
    {"{kimi-linear,plm}", .names = IN_BLOCKS(LLAMA_NORMS ",attn_kv_a_norm")},
    {"{exaone4,olmo2}", .names = IN_BLOCKS(QK_NORMS "," POST_NORMS)},
    {"{clover_moe,glm4moe,qwen35,qwen35moe,qwen3next}",
     .names = IN_BLOCKS("attn_norm,post_attention_norm," QK_NORMS)},
    {"{gpt-oss,seed_oss}", .names = IN_BLOCKS("attn_norm,post_attention_norm")},
    {"{mamba,mamba2,plamo}", .names = IN_BLOCKS("attn_norm")},
    {"{nemotron_h,nemotron_h_moe}", .names = IN_BLOCKS("attn_norm"),
     .may_use_layer_norm_eps = true},
    {"grok", .names = IN_BLOCKS(LLAMA_NORMS ",attn_output_norm,layer_output_norm,post_ffw_norm")},
    {"{lfm2,lfm2moe}", .names = "{token_embd_norm,blk.#.{" LLAMA_NORMS "," QK_NORMS "}}"},
    {"{t5,t5encoder}", .names = "{enc,dec}." IN_BLOCKS(LLAMA_NORMS ",cross_attn_norm")},

    /* Norms that some of those have besides. */
    {"arctic", .names = "blk.#.ffn_norm_exps"},
    {"bitnet", .names = "blk.#.{attn_sub_norm,ffn_sub_norm}"},
    {"{gemma-embedding2,gemma3n}", .names = "{per_layer_proj_norm,blk.#.post_norm}"},
    {"gemma3n", .names = "blk.#.{altup_router_norm,laurel_post_norm}"},
    {"gemma4", .names = "blk.#.{post_norm,pre_ffw_norm_2,post_ffw_norm_1,post_ffw_norm_2}"},
    {"jamba", .names = "blk.#.{ssm_dt_norm,ssm_b_norm,ssm_c_norm}"},
    {"{kimi-k3,kimi-k31}", .names = "blk.#.ffn_routed_norm"},
    {"minimax-m3", .names = "blk.#.indexer.{q_norm,k_norm}"},
    {"{deepseek2,deepseek32,glm-dsa,glm4moe,qwen35,qwen35moe,qwen3next,step35}",
     .names = "blk.#.nextn.{enorm,hnorm,shared_head_norm}"},

    /* Gated norms. A gate that comes before the norm is optional, since the caller may have applied
       it already. */
    {"{falcon-h1,granitehybrid,mamba2}", .names = "blk.#.ssm_norm", .has_groups = true,
     .gating = RMS_GATE_OPTIONAL, .gate_order = RMS_GATE_BEFORE},
    {"{nemotron_h,nemotron_h_moe}", .names = "blk.#.ssm_norm", .may_use_layer_norm_eps = true,
     .has_groups = true, .gating = RMS_GATE_OPTIONAL, .gate_order = RMS_GATE_BEFORE},
    {"{clover_moe,qwen35,qwen35moe,qwen3next}", .names = "blk.#.ssm_norm",
     .gating = RMS_GATE_REQUIRED},
    {"{glm5-next,kimi-k3,kimi-k31,kimi-linear}", .names = "blk.#.ssm_norm",
     .gating = RMS_GATE_REQUIRED, .gate_activation = RMS_GATE_SIGMOID},

    /* LayerNorms that may have no bias to give them away. */
    {"{cohere2,command-r,dbrx,modern-bert,mpt,stablelm}",
     .names = "{token_embd_norm," IN_BLOCKS(LLAMA_NORMS "," QK_NORMS ",attn_output_norm") "}",
     .is_layer_norm = true},
    {"chameleon", .names = "blk.#.{" QK_NORMS "}", .is_layer_norm = true},
};

static bool matches(const char *pattern, const char *text) {
    norm_identity unused;
    *unused.text = '\0';
    return pattern_matches(pattern, text, text + strlen(text), &unused);
}

const gguf_norms *gguf_find_norms(const char *architecture, const char *name) {
    for (const gguf_norms *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        if (matches(row->architectures, architecture) && (!name || matches(row->names, name)))
            return row;
    }
    return NULL;
}
