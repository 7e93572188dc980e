"""io/models/table.inc against the classes of transformers itself.

This takes a sample of the types. RMSNORM_TYPES=all takes each, and RMSNORM_TYPES=glm4,t5 those.
"""

import os
import random
import re
from itertools import cycle
from pathlib import Path

import pytest
import torch
import transformers
from building import TYPES
from configs import ABSENT, changed, leaves
from command import (
    assert_gradients,
    assert_matches,
    assert_within,
    compute,
    eps_of,
    exact,
    rmsnorm,
)
from table import HEADER, lines_for
from tiny_model import BF16, F16, F32, NAMES, Tiny, activations, call, has_gate, norm_kinds, tiny_keys

TABLE = (Path(__file__).parents[3] / "io/models/table.inc").read_text()
KNOWN = sorted(set(re.findall(r'^\{"([\w-]+)", \.convention', TABLE, re.MULTILINE)))
ALWAYS = ["deepseek_v3", "glm4", "granite", "llama4", "gemma4", "qwen3_next", "qwen3_5", "mamba2"]
ALWAYS += ["nemotron_h", "minimax_m2"]
SAMPLE = ALWAYS + random.Random(0).sample(sorted(set(KNOWN) - set(ALWAYS)), 8)
if asked := os.environ.get("RMSNORM_TYPES"):
    SAMPLE = KNOWN if asked == "all" else asked.split(",")
MIXES = [(F16, F16), (F32, F32), (BF16, F32), (F32, BF16), (F16, BF16)]


@pytest.fixture(scope="module", params=SAMPLE)
def family(request, tmp_path_factory):
    torch.manual_seed(0)
    return Tiny(tmp_path_factory.mktemp("tiny"), request.param, tiny_keys(request.param))


def tiny(scratch, model_type, **changes):
    return Tiny(scratch, model_type, changed(tiny_keys(model_type), changes))


def assert_every_norm_is_the_same(model, dtypes=(BF16,)):
    """All that are RMSNorms, and no others, have a convention. Returns their names."""
    known = {name for name, layer in model.layers.items() if layer["convention"]}
    refused = {
        name
        for name, layer in model.layers.items()
        if name in model.norms and type(model.norms[name]).__name__ in str(layer)
    }
    assert known and known == model.norms.keys() - refused
    early = [name for name in sorted(known) if not re.search(r"\.([6-9]|\d\d+)\.", name)]
    for name, dtype in zip(early, cycle(dtypes)):  # a few types keep their many layers
        model.assert_same(name, dtype)
    return sorted(known)


def test_the_table_is_from_this_transformers():
    assert TABLE.startswith(HEADER.format(transformers.__version__))
    assert len(KNOWN) >= 100 and set(ALWAYS) <= set(KNOWN) <= set(TYPES)


@pytest.mark.parametrize("model_type", SAMPLE)
def test_the_table_is_what_the_script_writes(model_type):
    lines = [line for line in TABLE.splitlines() if line.startswith(f'{{"{model_type}",')]
    assert lines and lines == lines_for(model_type)


def test_each_norm_gives_its_own_output(family):
    family.configure({"dtype": "bfloat16"})
    names = assert_every_norm_is_the_same(family)
    kinds = {(type(family.norms[n]), str(family.layers[n]["convention"])): n for n in names}
    for name in kinds.values():
        for x_dtype, weight_dtype in MIXES:
            family.assert_same(name, x_dtype, weight_dtype)
    assert family.is_whole or family.type not in ALWAYS


def test_absent_keys_have_their_defaults_and_f16_its_exceptions(family):
    paths = [path for path, _ in leaves(family.config) if re.search(r"eps|n_?groups$", path)]
    absent = dict.fromkeys(paths, ABSENT)
    if norm_kinds(family.type, changed(family.config, absent)) != norm_kinds(
        family.type, family.config
    ):
        absent = {}  # it needs those keys, to be built or to have RMSNorms
    family.configure(absent | {"dtype": "float16"})
    assert_every_norm_is_the_same(family, (F16, F32))


@pytest.mark.parametrize(
    ("model_type", "changes", "added"),
    [
        ("glm4_moe", {"use_qk_norm": True}, "q_norm"),
        ("falcon_h1", {"mamba_rms_norm": True, "mamba_norm_before_gate": False}, "mamba.norm"),
        ("falcon_h1", {"mamba_rms_norm": True, "mamba_norm_before_gate": True}, "mamba.norm"),
        ("qwen4_text", {"output_gate_type": "sigmoid", "hc_count": 2}, "hc_norm"),
        ("cohere2_moe", {"rms_norm_eps": 0.5}, "input_layernorm"),
    ],
)
def test_keys_that_add_a_norm_or_change_one(tmp_path, model_type, changes, added):
    names = assert_every_norm_is_the_same(tiny(tmp_path, model_type, **changes))
    assert any(name.endswith(f"{added}.weight") for name in names)


@pytest.mark.parametrize(("outer", "inner"), [("llava", "gemma2"), ("mistral3", "qwen3_next")])
def test_the_config_may_choose_the_language_model(tmp_path, outer, inner):
    model = tiny(tmp_path, outer, text_config=tiny_keys(inner))
    assert_every_norm_is_the_same(model)
    model.configure({"text_config.rms_norm_eps": ABSENT})
    assert_every_norm_is_the_same(model)


def test_an_older_flat_config_has_the_same_eps_as_in_transformers(tmp_path):
    model = tiny(tmp_path, "qwen2_5_vl")
    flat = model.config["text_config"] | {"model_type": "qwen2_5_vl", "rms_norm_eps": 0.5}
    model.configure(flat | {"text_config": ABSENT})
    assert_every_norm_is_the_same(model)
    assert eps_of(model.norms["model.norm.weight"]) == 0.5


@pytest.mark.parametrize("family", ["mamba2", "qwen3_next"], indirect=True)
def test_without_a_gate_a_layer_does_as_its_class(family):
    name, norm = next(each for each in family.norms.items() if has_gate(each[1]))
    if family.type == "mamba2":
        family.assert_same(name, BF16, gated=False)
        return
    with pytest.raises((TypeError, AttributeError)):
        norm(activations(norm, BF16))
    x, y = f"{family.path}/model.safetensors:{name}", family.scratch / "y.npy"
    assert "give --gate Z" in rmsnorm("forward", x, *family.options(name), "-o", y, status=2)


@pytest.mark.parametrize("family", ["mamba2", "qwen3_next"], indirect=True)
def test_a_gated_layer_has_the_gradients_of_its_class(family):
    name, norm = next(each for each in family.norms.items() if has_gate(each[1]))
    x, gate, dy = (activations(norm, F32) for _ in range(3))
    tensors = {"x": x, "gate": gate, "grad": dy}
    ours = compute(family.scratch, "backward", tensors, *family.options(name))
    leaves = [each.detach().float().requires_grad_() for each in (norm.weight, x, gate)]
    theirs = torch.autograd.grad(call(norm, *leaves), leaves, dy)
    for key, expected in zip(("dweight", "dx", "dgate"), theirs, strict=True):
        assert_within(ours[key], expected, 1e-5 * expected.abs().amax(-1, keepdim=True))


@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=NAMES.get)
@pytest.mark.parametrize("family", ["llama", "gemma2"], indirect=True)
def test_a_residual_is_add_then_norm(family, dtype, tmp_path):
    name, norm = next(iter(family.norms.items()))
    x, residual, dy, dsum = (activations(norm, dtype) for _ in range(4))
    options, total = family.options(name), x + residual
    fused = compute(tmp_path, "forward", {"x": x, "residual": residual}, *options)
    assert torch.equal(fused["residual"], total)
    assert torch.equal(fused["y"], compute(tmp_path, "forward", {"x": total}, *options)["y"])

    tensors = {"x": x, "residual": residual, "grad": dy, "grad-residual": dsum}
    gradients = compute(tmp_path, "backward", tensors, *options)
    _, dx, dweight = exact(lambda x, w: call(norm, w, x), total, norm.weight, dy)
    scale = norm.weight.float() + family.layers[name]["convention"]["weight_offset"]
    assert_gradients(gradients, dx + dsum, dweight, total, scale, dy, eps_of(norm), dsum.double())


@pytest.mark.parametrize("dtype", [BF16, F32], ids=NAMES.get)
@pytest.mark.parametrize("family", ["llama", "gemma2", "olmo2", "t5"], indirect=True)
def test_gradients_match_float64_autograd(family, dtype, tmp_path):
    name, norm = next(iter(family.norms.items()))
    x, dy = activations(norm, dtype), activations(norm, dtype)
    gradients = compute(tmp_path, "backward", {"x": x, "grad": dy}, *family.options(name))
    _, dx, dweight = exact(lambda x, w: call(norm, w, x), x, norm.weight, dy)
    scale = norm.weight.float() + family.layers[name]["convention"]["weight_offset"]
    assert_gradients(gradients, dx, dweight, x, scale, dy, eps_of(norm))


@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=NAMES.get)
def test_the_defaults_are_torch_nn_rmsnorm(dtype, tmp_path):
    norm = torch.nn.RMSNorm((3, 200), eps=1e-6, dtype=dtype)
    torch.nn.init.normal_(norm.weight, 0.5)
    x = torch.randn(200, 3, 200).to(dtype)
    assert_matches(compute(tmp_path, "forward", {"x": x, "weight": norm.weight})["y"], norm(x))
