"""The keys that some types need beyond their defaults, to be built with all their norms.

The values only have to be valid. None of them reaches the table.
"""

from configs import Keys

_INDEXER = {"n_heads": 4, "kv_heads": 1, "head_dim": 256, "budget": 64, "compress_ratio": 4}
_EXPERTS = {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8}
_PER_LAYER_EMBEDDINGS = {"ple_layer_ids": [1], "eos_token_id": 1}

# Each of these is both a type NAME_text, and the text_config of the type NAME.
_TEXT_REPAIRS: dict[str, Keys] = {
    "cohere_compass": {"rope_parameters": {"full_attention": None}},
    "deepseek_ocr2": {"mlp_layer_types": ["dense"] * 32},
    "diffusion_gemma": _EXPERTS,
    "gemma4": _EXPERTS,
    "gemma4_assistant": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0},
    "hunyuan_vl": {"head_dim": 128},
    "qwen4_exp": {f"indexer_{key}": value for key, value in _INDEXER.items()}
    | _PER_LAYER_EMBEDDINGS,
    "qwen4_moe": _PER_LAYER_EMBEDDINGS,
}
REPAIRS: dict[str, Keys] = {
    "aya_vision": {"vision_config": {"num_attention_heads": 16}},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "dbrx": {"attn_config": {"rope_theta": 1e4}},
    "dots1": {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "emu3": {"vocabulary_map": {"<image>": 1}},
    "granite4_vision": {
        "deepstack_layer_map": [[-1, 0]],
        "downsample_rate": "4/8",
        "spatial_target_layers": [0],
    },
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "lfm2_moe": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "ministral": {"head_dim": 128},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "nemotron": {"num_key_value_heads": 8},
    "perception_lm": {"vision_config": {"model_args": {"embed_dim": 8}}},
    "qwen3_omni_moe": {
        "talker_config": {
            "spatial_merge_size": 2,
            "text_config": {"shared_expert_intermediate_size": 8},
        }
    },
    "t5gemma2_encoder": {"text_config": {"dropout_rate": 0.0, "attention_dropout": 0.0}},
}
for _type, _keys in _TEXT_REPAIRS.items():
    REPAIRS[f"{_type}_text"] = _keys
    REPAIRS[_type] = {"text_config": _keys}
