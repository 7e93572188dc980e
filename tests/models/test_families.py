"""Every row of io/models/families.c against the classes of transformers itself.

Each model is built without memory. Only its vectors get values, and transformers saves those, so
the folder has the names and the config of a real checkpoint.
"""

import json
import re
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from harness import (
    assert_gradients,
    assert_matches,
    compute,
    eps_of,
    exact,
    is_rms_norm,
    layers,
    rmsnorm,
)
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel
from transformers.models.auto import modeling_auto

SOURCE = (Path(__file__).parents[2] / "io/models/families.c").read_text()
TYPES = sorted(set(re.findall(r'^    \{"(\w+)", ', SOURCE, re.MULTILINE)))
# These types cannot be built from their default configs.
REPAIRS = {"ministral": {"head_dim": 128}, "smolvlm": {"text_config": {"vocab_size": 2**17}}}
EPS_KEYS = ["rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps"]
F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
NAMES = {F32: "f32", BF16: "bf16", F16: "f16"}
DTYPES = [(BF16, BF16), (F16, F16), (F32, F32), (BF16, F32), (F32, BF16), (F16, BF16)]


def build(config):
    heads = [
        modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
        modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        modeling_auto.MODEL_MAPPING_NAMES,
    ]
    name = next(head[config.model_type] for head in heads if config.model_type in head)
    from_config = AutoModel.from_config

    def without_timm(config, **options):
        return (
            torch.nn.Identity()
            if config.model_type == "gemma3n_vision"
            else from_config(config, **options)
        )

    with torch.device("meta"), mock.patch.object(AutoModel, "from_config", without_timm):
        return getattr(transformers, name)(config)


def save(model, folder):
    """Returns the model's RMSNorms by their names in the checkpoint."""
    vectors = {
        name: 0.5 + torch.randn(parameter.shape)
        for name, parameter in model.named_parameters()
        if parameter.ndim == 1 and (".experts." not in name)
    }
    saved_as = {}
    model.save_pretrained(folder, state_dict=dict(vectors))
    for name, vector in load_file(folder / "model.safetensors").items():
        saved_as[vector.numpy().tobytes()] = name
    norms = {}
    for name, module in model.named_modules():
        if is_rms_norm(module):
            module.weight = torch.nn.Parameter(vectors[f"{name}.weight"])
            norms[saved_as[module.weight.detach().numpy().tobytes()]] = module
    return norms


def sections(config):
    yield config
    yield from (getattr(config, name) for name in config.sub_configs)


@pytest.fixture(scope="module", params=TYPES)
def family(request, tmp_path_factory):
    torch.manual_seed(0)
    config = AutoConfig.for_model(request.param, **REPAIRS.get(request.param, {}))
    for index, section in enumerate(sections(config)):
        for key in EPS_KEYS:
            if hasattr(section, key):
                setattr(section, key, 0.01 * (index + 1))
    folder = tmp_path_factory.mktemp(request.param)
    model = build(config)
    return folder, model, save(model, folder)


def known_layers(folder):
    return {name: layer for name, layer in layers(folder).items() if layer["convention"]}


def distinct(folder, norms):
    """One layer for each class and convention."""
    listed = known_layers(folder)
    kinds = {(type(norm), str(listed[name]["convention"])): name for name, norm in norms.items()}
    assert kinds
    return [(name, norms[name], listed[name]["convention"]) for name in kinds.values()]


def call(norm, x, weight):
    return torch.func.functional_call(norm, {"weight": weight}, (x,))


def activations(norm, dtype):
    width = norm.weight.numel()
    return (torch.randn(2**17 // width, width) * 0.3).to(dtype)


def test_the_table_has_every_family_of_the_docs():
    docs = (Path(__file__).parents[2] / "docs/models.md").read_text()
    assert len(TYPES) > 30 and all(f"`{name}`" in docs for name in TYPES)


def test_exactly_the_rms_norms_are_known_with_their_eps(family):
    folder, _, norms = family
    listed = {name: layer["convention"]["eps"] for name, layer in known_layers(folder).items()}
    assert listed and listed == {name: eps_of(norm) for name, norm in norms.items()}


def test_eps_has_the_default_of_the_config_class(family, tmp_path):
    folder, model, norms = family
    text = (folder / "config.json").read_text()
    config = json.loads(
        text, object_hook=lambda keys: {k: v for k, v in keys.items() if k not in EPS_KEYS}
    )
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").symlink_to(folder / "model.safetensors")
    rebuilt = build(AutoConfig.from_pretrained(tmp_path))
    twins = dict(zip(model.modules(), rebuilt.modules(), strict=True))
    listed = {name: layer["convention"]["eps"] for name, layer in known_layers(tmp_path).items()}
    assert listed == {name: eps_of(twins[norm]) for name, norm in norms.items()}


def test_forward_matches_the_class(family, tmp_path):
    folder, _, norms = family
    for name, norm, convention in distinct(folder, norms):
        for x_dtype, weight_dtype in DTYPES:
            x = activations(norm, x_dtype)
            options = ["--model", folder, "--layer", name, "--weight-dtype", NAMES[weight_dtype]]
            y = compute(tmp_path, "forward", {"x": x}, *options)["y"]
            early = {"x": x_dtype, "weight": weight_dtype, None: F32}[convention["rounding_dtype"]]
            expected = call(norm, x, norm.weight.detach().to(weight_dtype))
            assert_matches(y, expected, None if early == F32 else early)


def test_gradients_match_float64_autograd(family, tmp_path):
    folder, _, norms = family
    for name, norm, convention in distinct(folder, norms):
        for dtype in [F32, BF16]:
            x, dy = activations(norm, dtype), activations(norm, dtype)
            tensors = {"x": x, "grad": dy}
            gradients = compute(tmp_path, "backward", tensors, "--model", folder, "--layer", name)
            _, dx, dweight = exact(lambda x, w, norm=norm: call(norm, x, w), x, norm.weight, dy)
            scale = norm.weight + convention["weight_offset"]
            assert_gradients(gradients, dx, dweight, x, scale, dy, eps_of(norm))


@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=NAMES.get)
@pytest.mark.parametrize("family", ["llama", "gemma2"], indirect=True)
def test_a_residual_is_add_then_norm(family, dtype, tmp_path):
    folder, _, norms = family
    name, norm, convention = distinct(folder, norms)[0]
    x, residual, dy, dsum = (activations(norm, dtype) for _ in range(4))
    options, total = ["--model", folder, "--layer", name], x + residual
    fused = compute(tmp_path, "forward", {"x": x, "residual": residual}, *options)
    assert torch.equal(fused["residual"], total)
    assert torch.equal(fused["y"], compute(tmp_path, "forward", {"x": total}, *options)["y"])

    tensors = {"x": x, "residual": residual, "grad": dy, "grad-residual": dsum}
    gradients = compute(tmp_path, "backward", tensors, *options)
    _, dx, dweight = exact(lambda x, w: call(norm, x, w), total, norm.weight, dy)
    scale = norm.weight + convention["weight_offset"]
    assert_gradients(gradients, dx + dsum, dweight, total, scale, dy, eps_of(norm), dsum.double())


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen2_5_vl"], indirect=True)
def test_an_older_flat_config_has_the_same_eps_as_in_transformers(family, tmp_path):
    folder, model, _ = family
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": model.config.model_type, "rms_norm_eps": 0.5})
    )
    (tmp_path / "model.safetensors").symlink_to(folder / "model.safetensors")
    expected = AutoConfig.from_pretrained(tmp_path).text_config.rms_norm_eps
    assert layers(tmp_path)["model.norm.weight"]["convention"]["eps"] == expected == 0.5


@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=NAMES.get)
def test_the_defaults_are_torch_nn_rmsnorm(dtype, tmp_path):
    norm = torch.nn.RMSNorm((3, 200), eps=1e-6, dtype=dtype)
    torch.nn.init.normal_(norm.weight, 0.5)
    x = torch.randn(200, 3, 200).to(dtype)
    assert_matches(compute(tmp_path, "forward", {"x": x, "weight": norm.weight})["y"], norm(x))


def test_a_family_that_only_looks_like_a_known_one_is_refused(tmp_path):
    """Qwen3-Next has Qwen3's names and config keys, and Gemma's offset."""
    save(build(AutoConfig.for_model("qwen3_next")), tmp_path)
    x = f"{tmp_path}/model.safetensors:model.norm.weight"
    message = rmsnorm(
        "forward",
        x,
        "--model",
        tmp_path,
        "--layer",
        "model.norm",
        "-o",
        tmp_path / "y.npy",
        status=2,
    )
    assert "'qwen3_next' is not a known family; give --eps E --weight-offset F" in message
