"""A config as config.json holds it, with dotted paths for its nested keys."""

import copy
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from transformers import CONFIG_MAPPING, PreTrainedConfig

Keys = dict[str, Any]
ABSENT: Any = ...

# What a type's defaults lack for it to be built, with all its norms. No value here reaches the table.
_INDEXER = {"n_heads": 4, "kv_heads": 1, "head_dim": 256, "budget": 64, "compress_ratio": 4}
_EXPERTS = {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8}
_PLE = {"ple_layer_ids": [1], "eos_token_id": 1}
_TEXT_REPAIRS: dict[str, Keys] = {
    "cohere_compass": {"rope_parameters": {"full_attention": None}},
    "deepseek_ocr2": {"mlp_layer_types": ["dense"] * 32},
    "diffusion_gemma": _EXPERTS,
    "gemma4": _EXPERTS,
    "gemma4_assistant": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0},
    "hunyuan_vl": {"head_dim": 128},
    "qwen4_exp": {f"indexer_{key}": value for key, value in _INDEXER.items()} | _PLE,
    "qwen4_moe": _PLE,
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


def parse(model_type: str, keys: Keys) -> Any:
    # from_dict formats the config for a log, which takes longer than building the model.
    with mock.patch.object(PreTrainedConfig, "__repr__", object.__repr__):
        return CONFIG_MAPPING[model_type].from_dict(copy.deepcopy(keys))


def keys_of(config: Any) -> Keys:
    keys: Keys = json.loads(json.dumps(config.to_dict()))
    return keys


def get(keys: Any, path: str) -> Any:
    for key in path.split("."):
        keys = keys.get(key, ABSENT) if isinstance(keys, dict) else ABSENT
    return keys


def changed(keys: Keys, changes: Keys) -> Keys:
    """A copy. A change inside a section that is not there is dropped."""
    keys = dict(keys)
    for path, value in changes.items():
        key, _, rest = path.partition(".")
        if rest and isinstance(keys.get(key), dict):
            keys[key] = changed(keys[key], {rest: value})
        elif not rest and value is ABSENT:
            keys.pop(key, None)
        elif not rest:
            keys[key] = value
    return keys


def leaves(keys: Keys, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def sections(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The config and those in it, each with the prefix of its keys. An unset one is None."""
    yield prefix, config
    for key in getattr(config, "sub_configs", ()):
        yield from sections(getattr(config, key, None), f"{prefix}{key}.")


def mark(path: str, value: float) -> float:
    """Nearly the value, and like no other key's, so that a layer's eps shows where it came from."""
    return value * (1 + zlib.crc32(path.encode()) / 2**42)


def marked(keys: Keys) -> Keys:
    small = {
        path: mark(path, value or 1e-6)
        for path, value in leaves(keys)
        if type(value) is float and (0 < value < 0.01 or "eps" in path)
    }
    return changed(keys, small)


def with_few_layers(keys: Keys, most: int) -> Keys:
    """Cuts each count of layers, and the lists that have an entry for each layer."""
    counts = {
        key: value
        for key, value in keys.items()
        if re.search(r"(layers?|depth|blocks)$", key) and type(value) is int and value > most
    }
    cut = keys | dict.fromkeys(counts, most)
    for key, value in keys.items():
        if key == "per_layer_config" and isinstance(value, dict):
            cut[key] = {layer: own for layer, own in value.items() if int(layer) < most}
        elif isinstance(value, dict):
            cut[key] = with_few_layers(value, most)
        elif isinstance(value, list) and len(value) in counts.values():
            cut[key] = value[:most]
    return cut


def kind_of(value: Any) -> str:
    """How the table's conditions name a value."""
    if value is ABSENT:
        return "absent"
    if isinstance(value, str):
        return f"'{value}'"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        return "number" if value else "0"
    return "object" if isinstance(value, dict) else "array"
