"""A small random model of any type, as save_pretrained writes it and from_pretrained reads it."""

import inspect
import json
import re
from contextlib import suppress
from types import NoneType
from unittest import mock

import torch
from building import build, default_keys, head_of, without_timm
from configs import changed, leaves, with_few_layers
from command import assert_matches, compute, is_rms_norm, layers
from safetensors.torch import load_file
from transformers import AutoConfig, PreTrainedModel

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
NAMES = {F32: "f32", BF16: "bf16", F16: "f16"}
MOST_PARAMETERS = 2**23

# Each step is taken if the model still has its norms.
SIZES = [
    {
        r"(hidden|embed|model)_(size|dim)|d_model": 64,
        r"(\w+_)?(heads|n_head)": 4,
        r"mamba_(num|n)_heads|num_heads": 8,
        r"(\w+_)?(head_dim|d_head)|d_kv": 16,
        r"mamba_d_ssm": 128,
    },
    {r"\w*(intermediate|ffn|mlp)\w*_(size|dim)\w*|d_ff|\w+_rank|\w+put_dim": 32},
    {r"\w*vocab_size\w*": 256, r"\w+_token_(id|index)": 1},
    {r"(\w+_)?n(um)?_(\w+_)?experts": 8, r"num_experts_per_tok|top_k\w*": 2},
    {r"(mamba_)?n_?groups": 2},
]


def norm_kinds(model_type, keys):
    """None if the model cannot be built."""
    with suppress(Exception):
        modules = build(model_type, keys).named_modules()
        return {re.sub(r"\d+", "#", name) for name, each in modules if is_rms_norm(each)}


def tiny_keys(model_type):
    """Every eps is large, and differs from the others."""
    keys = default_keys(model_type)
    keys = changed(
        keys,
        {
            path: "rms_norm"
            for path, value in leaves(keys)
            if path.endswith("norm_type")
            and value == "layer_norm"
            and "vision" in model_type + path
        },
    )
    kinds = norm_kinds(model_type, keys)
    fewer = (with_few_layers(keys, most) for most in (2, 4, 6, 12))
    keys = next((each for each in fewer if norm_kinds(model_type, each) == kinds), keys)
    for step in SIZES:
        sizes = {
            path: size
            for pattern, size in step.items()
            for path, value in leaves(keys)
            if type(value) is int and value and re.fullmatch(pattern, path.rpartition(".")[2])
        }
        if sizes and norm_kinds(model_type, changed(keys, sizes)) == kinds:
            keys = changed(keys, sizes)
    paths = [
        path for path, value in leaves(keys) if "eps" in path and type(value) in (float, NoneType)
    ]
    return changed(keys, {path: 0.01 * number for number, path in enumerate(paths, 1)})


class Tiny:
    """A model that cannot be made small is saved without its matrices."""

    def __init__(self, scratch, model_type, keys):
        self.scratch, self.path, self.type = scratch, scratch / "model", model_type
        model = build(model_type, keys)
        self.is_whole = model.num_parameters() <= MOST_PARAMETERS
        state = {
            name: 0.5 + torch.randn(each.shape)
            for name, each in model.state_dict().items()
            if each.is_floating_point() and (self.is_whole or each.ndim == 1)
        }
        model.save_pretrained(self.path, state_dict=state)
        self.config = json.loads((self.path / "config.json").read_text())
        self.configure({"dtype": "bfloat16"})

    def configure(self, changes):
        """Loads the folder again, and finds its RMSNorms' stored names by their values."""
        (self.path / "config.json").write_text(json.dumps(changed(self.config, changes)))
        skipped = [
            "_move_missing_keys_from_meta_to_device",
            "_initialize_missing_keys",
            "set_use_kernels",
        ]
        on_meta = mock.patch.multiple(PreTrainedModel, **dict.fromkeys(skipped, mock.DEFAULT))
        with on_meta, without_timm():
            # Not the class's own, which may want files of speakers and the like.
            model = PreTrainedModel.from_pretrained.__func__(
                head_of(self.type),
                self.path,
                config=AutoConfig.from_pretrained(self.path),
                ignore_mismatched_sizes=True,
            )
        self.stored = load_file(self.path / "model.safetensors")
        vectors = {name: each for name, each in self.stored.items() if each.ndim == 1}
        names = {
            tuple(each[:32].to(dtype).tolist()): name
            for name, each in vectors.items()
            for dtype in NAMES
        }
        self.layers, self.norms = layers(self.path), {}
        for module in model.modules():
            weight = module._parameters.get("weight")
            if weight is None or weight.is_meta or weight.ndim != 1:
                assert not is_rms_norm(module)
                continue
            name = names.get(tuple(weight[:32].tolist()))
            if is_rms_norm(module) or self.layers.get(name, {}).get("convention"):
                self.norms[name] = module

    def assert_same(self, name, x_dtype, weight_dtype=None, gated=True):
        norm, convention = self.norms[name], self.layers[name]["convention"]
        tensors = {"x": activations(norm, x_dtype)}
        if gated and has_gate(norm):
            tensors["gate"] = (3 * torch.randn(tensors["x"].shape)).to(x_dtype)
        options = ["--weight-dtype", NAMES[weight_dtype]] if weight_dtype else []
        y = compute(self.scratch, "forward", tensors, *self.options(name), *options)["y"]
        weight = self.stored[name].to(weight_dtype) if weight_dtype else norm.weight.detach()
        early = {"x": x_dtype, "weight": weight.dtype, None: F32}[convention["rounding_dtype"]]
        assert_matches(y, call(norm, weight, *tensors.values()), None if early == F32 else early)

    def options(self, name):
        return "--model", self.path, "--layer", name


def has_gate(norm):
    return len(inspect.signature(type(norm).forward).parameters) > 2


def call(norm, weight, *inputs):
    return torch.func.functional_call(norm, {"weight": weight}, inputs)


def activations(norm, dtype):
    """Some rows are small enough to tell one usual eps from another."""
    width = norm.weight.numel()
    x = torch.randn(max(8, 2**16 // width), width) * 0.3
    x[::8] *= 0.02
    return x.to(dtype)
