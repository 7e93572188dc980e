"""A tiny model folder that a test can change file by file, and then load on both sides."""

import json

import torch
from accuracy import assert_matches
from safetensors.torch import load_file, save_file
from torch_command import compute, forward_error
from transformers import AutoConfig, AutoModelForCausalLM

WIDTH = 64
EPS = 0.25
TINY_CONFIG = {
    "hidden_size": WIDTH,
    "intermediate_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 8,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "rms_norm_eps": EPS,
}
FINAL_NORM = "model.norm"
FINAL_WEIGHT = f"{FINAL_NORM}.weight"
SINGLE_FILE = "model.safetensors"


class ModelFolder:
    """It starts as save_pretrained leaves it, with random norms.

    `config` and `tensors` keep what was first saved, whatever a test writes later.
    """

    def __init__(self, scratch, model_type="llama", **keys):
        self.scratch, self.path = scratch, scratch / "model"
        config = AutoConfig.for_model(model_type, **TINY_CONFIG | keys)
        model = AutoModelForCausalLM.from_config(config)
        for name, parameter in model.named_parameters():
            if "norm" in name:
                torch.nn.init.normal_(parameter, 1)
        model.save_pretrained(self.path)
        self.config = json.loads((self.path / "config.json").read_text())
        self.tensors = load_file(self.path / SINGLE_FILE)
        # A second set of tensors, whose final norm shows which of two files was read.
        self.other_tensors = self.tensors | {FINAL_WEIGHT: 2 * self.tensors[FINAL_WEIGHT]}
        self.x = torch.randn(64, WIDTH)

    def write_json(self, name, content):
        (self.path / name).write_text(json.dumps(content))

    def configure(self, **keys):
        self.write_json("config.json", self.config | keys)

    def write_tensors(self, name, tensors):
        (self.path / name).parent.mkdir(exist_ok=True)
        save_file(tensors, self.path / name, metadata={"format": "pt"})

    def write_index(self, name, tensors_by_shard, **metadata):
        weight_map = {
            tensor: shard for shard, tensors in tensors_by_shard.items() for tensor in tensors
        }
        self.write_json(name, {"metadata": metadata, "weight_map": weight_map})

    def from_pretrained(self, **options):
        return AutoModelForCausalLM.from_pretrained(self.path, **options)

    def assert_same(self, *options, layer=FINAL_NORM, stored_as=None, model=None):
        """Asserts that the command gives the y of a layer of `model`, and returns that layer.

        By default the model is what from_pretrained makes of the folder as it is now. `stored_as`
        is the layer's name in the files, if that is another.
        """
        norm = (model or self.from_pretrained()).get_submodule(layer)
        options = ["--model", self.path, "--layer", stored_as or layer, *options]
        x = self.x.to(next(norm.parameters()).dtype)
        assert_matches(compute(self.scratch, "forward", {"x": x}, *options)["y"], norm(x))
        return norm

    def refusal(self, layer=FINAL_NORM):
        """Returns the message with which the command must refuse this layer."""
        x_path = self.scratch / "x.safetensors"
        save_file({"x": self.x}, x_path)
        return forward_error(self.scratch, x_path, "--model", self.path, "--layer", layer)
