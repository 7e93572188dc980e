"""A small random model of any type, as save_pretrained writes it and from_pretrained reads it."""

import json
import re
from types import NoneType
from unittest import mock

import torch
from accuracy import assert_matches
from building import build, default_keys, model_class, without_timm
from configs import SMALL_LAYER_COUNTS, changed, last_key, leaves, with_few_layers
from norm_classes import activations, call_with_weight, has_gate, is_rms_norm
from safetensors.torch import load_file
from torch_command import compute, list_layers
from transformers import AutoConfig, PreTrainedModel

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
DTYPE_NAMES = {F32: "f32", BF16: "bf16", F16: "f16"}

# A model that stays larger than this is saved without its matrices.
MAX_PARAMETERS = 2**23

# Each step gives a new size to the keys that match. It is taken if the model then keeps its norms.
SHRINKING_STEPS = [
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


def rms_norm_names(model_type, keys):
    """Returns a model's RMSNorms by name, with # for numbers, or None if it cannot be built."""
    try:
        modules = build(model_type, keys).named_modules()
    except Exception:  # noqa: BLE001
        return None
    return {re.sub(r"\d+", "#", name) for name, module in modules if is_rms_norm(module)}


def _with_rms_norms_in_vision_towers(model_type, keys):
    paths = [
        path
        for path, value in leaves(keys)
        if path.endswith("norm_type") and value == "layer_norm" and "vision" in model_type + path
    ]
    return changed(keys, dict.fromkeys(paths, "rms_norm"))


def _shrunk(model_type, keys):
    names = rms_norm_names(model_type, keys)

    def keeps_norms(smaller):
        return rms_norm_names(model_type, smaller) == names

    with_fewer_layers = (with_few_layers(keys, limit) for limit in SMALL_LAYER_COUNTS)
    keys = next(filter(keeps_norms, with_fewer_layers), keys)
    for step in SHRINKING_STEPS:
        sizes = {
            path: size
            for pattern, size in step.items()
            for path, value in leaves(keys)
            if type(value) is int and value and re.fullmatch(pattern, last_key(path))
        }
        if sizes and keeps_norms(changed(keys, sizes)):
            keys = changed(keys, sizes)
    return keys


def _with_distinct_epsilons(keys):
    """Each eps becomes large and unlike the others, so that taking the wrong one shows in y."""
    paths = [
        path for path, value in leaves(keys) if "eps" in path and type(value) in (float, NoneType)
    ]
    return changed(keys, {path: 0.01 * number for number, path in enumerate(paths, 1)})


def tiny_keys(model_type):
    keys = _with_rms_norms_in_vision_towers(model_type, default_keys(model_type))
    return _with_distinct_epsilons(_shrunk(model_type, keys))


def _fingerprint(vector):
    """The weights are random, so their first values tell them apart."""
    return tuple(vector[:32].tolist())


class TinyModel:
    """A model folder, as both sides see it.

    `layers` is our list of its norms, and `norms` holds the modules that from_pretrained made. Both
    go by the names that the weights have in the file.
    """

    def __init__(self, scratch, model_type, changes=None):
        self.scratch, self.path, self.type = scratch, scratch / "model", model_type
        model = build(model_type, changed(tiny_keys(model_type), changes or {}))
        self.has_matrices = model.num_parameters() <= MAX_PARAMETERS
        state = {
            name: 0.5 + torch.randn(tensor.shape)
            for name, tensor in model.state_dict().items()
            if tensor.is_floating_point() and (self.has_matrices or tensor.ndim == 1)
        }
        model.save_pretrained(self.path, state_dict=state)
        self.config = json.loads((self.path / "config.json").read_text())
        self.configure({"dtype": "bfloat16"})

    def configure(self, changes):
        """Makes these changes to the config as it was first saved, and loads the folder again."""
        (self.path / "config.json").write_text(json.dumps(changed(self.config, changes)))
        self.stored = load_file(self.path / "model.safetensors")
        self.layers = list_layers(self.path)
        self.norms = self._norms_by_stored_name(self._from_pretrained())

    def _from_pretrained(self):
        # Without these steps, a matrix that was not saved stays on the meta device.
        skipped_steps = [
            "_move_missing_keys_from_meta_to_device",
            "_initialize_missing_keys",
            "set_use_kernels",
        ]
        mocks = dict.fromkeys(skipped_steps, mock.DEFAULT)
        with mock.patch.multiple(PreTrainedModel, **mocks), without_timm():
            # A class's own from_pretrained may want more files, such as those of speakers.
            return PreTrainedModel.from_pretrained.__func__(
                model_class(self.type),
                self.path,
                config=AutoConfig.from_pretrained(self.path),
                ignore_mismatched_sizes=True,
            )

    def _norms_by_stored_name(self, model):
        """Takes each module that either side calls an RMSNorm.

        Loading may rename a weight, so its stored name is found by its values.
        """
        stored_names = {
            _fingerprint(tensor.to(dtype)): name
            for name, tensor in self.stored.items()
            if tensor.ndim == 1
            for dtype in DTYPE_NAMES
        }
        norms = {}
        for module in model.modules():
            weight = module._parameters.get("weight")
            if weight is None or weight.is_meta or weight.ndim != 1:
                assert not is_rms_norm(module)
                continue
            name = stored_names.get(_fingerprint(weight))
            if is_rms_norm(module) or self.layers.get(name, {}).get("convention"):
                norms[name] = module
        return norms

    def options(self, name):
        return "--model", self.path, "--layer", name

    def assert_same(self, name, x_dtype, weight_dtype=None, with_gate=True):
        """Asserts that the command gives the y of the norm's own class."""
        norm = self.norms[name]
        inputs = {"x": activations(norm, x_dtype)}
        if with_gate and has_gate(norm):
            inputs["gate"] = (3 * torch.randn(inputs["x"].shape)).to(x_dtype)
        weight, options = norm.weight.detach(), self.options(name)
        if weight_dtype:
            weight = self.stored[name].to(weight_dtype)
            options += "--weight-dtype", DTYPE_NAMES[weight_dtype]

        actual = compute(self.scratch, "forward", inputs, *options)["y"]
        expected = call_with_weight(norm, weight, *inputs.values())
        rounds_like = self.layers[name]["convention"]["rounding_dtype"]
        early_dtype = {"x": x_dtype, "weight": weight.dtype, None: F32}[rounds_like]
        assert_matches(actual, expected, rounded_to=None if early_dtype == F32 else early_dtype)
