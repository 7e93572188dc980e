"""Checks a model's layers in calls other than a plain forward: gates, residuals and gradients."""

from functools import cache

import pytest
import torch
from accuracy import assert_gradients, assert_matches, assert_within, in_float64
from norm_classes import activations, call_with_weight, eps_of, has_gate
from tiny_model import BF16, DTYPE_NAMES, F16, F32, TinyModel
from torch_command import compute, forward_error


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    """Builds each type once."""

    @cache
    def model_of_type(model_type):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return TinyModel(tmp_path_factory.mktemp("tiny"), model_type)

    return model_of_type


def first_norm(model):
    return next(iter(model.norms.items()))


def first_gated_norm(model):
    return next((name, norm) for name, norm in model.norms.items() if has_gate(norm))


def assert_gradients_of_layer(gradients, model, name, x, dy, dsum=0.0):
    norm = model.norms[name]
    exact = in_float64(lambda x, weight: call_with_weight(norm, weight, x), x, norm.weight, dy)
    scale = norm.weight.float() + model.layers[name]["convention"]["weight_offset"]
    assert_gradients(gradients, exact, x=x, scale=scale, dy=dy, eps=eps_of(norm), dsum=dsum)


def test_an_optional_gate_may_be_left_out(model_of):
    model = model_of("mamba2")
    name, _ = first_gated_norm(model)
    model.assert_same(name, BF16, with_gate=False)


def test_a_gate_that_the_class_needs_is_asked_for(model_of, tmp_path):
    model = model_of("qwen3_next")
    name, norm = first_gated_norm(model)
    with pytest.raises((TypeError, AttributeError)):
        norm(activations(norm, BF16))
    x_path = f"{model.path}/model.safetensors:{name}"  # The weight has the right width for an x.
    assert "give --gate Z" in forward_error(tmp_path, x_path, *model.options(name))


@pytest.mark.parametrize("model_type", ["mamba2", "qwen3_next"])
def test_a_gated_layer_has_the_gradients_of_its_class(model_of, model_type, tmp_path):
    model = model_of(model_type)
    name, norm = first_gated_norm(model)
    x, gate, dy = (activations(norm, F32) for _ in range(3))
    ours = compute(tmp_path, "backward", {"x": x, "gate": gate, "grad": dy}, *model.options(name))

    inputs = [tensor.detach().float().requires_grad_() for tensor in (norm.weight, x, gate)]
    theirs = torch.autograd.grad(call_with_weight(norm, *inputs), inputs, dy)
    for output, expected in zip(("dweight", "dx", "dgate"), theirs, strict=True):
        assert_within(ours[output], expected, 1e-5 * expected.abs().amax(-1, keepdim=True))


@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=DTYPE_NAMES.get)
@pytest.mark.parametrize("model_type", ["llama", "gemma2"])
def test_a_residual_is_added_before_the_norm(model_of, model_type, dtype, tmp_path):
    model = model_of(model_type)
    name, norm = first_norm(model)
    x, residual, dy, dsum = (activations(norm, dtype) for _ in range(4))
    options, total = model.options(name), x + residual

    fused = compute(tmp_path, "forward", {"x": x, "residual": residual}, *options)
    assert torch.equal(fused["residual"], total)
    assert torch.equal(fused["y"], compute(tmp_path, "forward", {"x": total}, *options)["y"])

    inputs = {"x": x, "residual": residual, "grad": dy, "grad-residual": dsum}
    gradients = compute(tmp_path, "backward", inputs, *options)
    assert_gradients_of_layer(gradients, model, name, total, dy, dsum.double())


@pytest.mark.parametrize("dtype", [BF16, F32], ids=DTYPE_NAMES.get)
@pytest.mark.parametrize("model_type", ["llama", "gemma2", "olmo2", "t5"])
def test_gradients_match_float64_autograd(model_of, model_type, dtype, tmp_path):
    model = model_of(model_type)
    name, norm = first_norm(model)
    x, dy = activations(norm, dtype), activations(norm, dtype)
    gradients = compute(tmp_path, "backward", {"x": x, "grad": dy}, *model.options(name))
    assert_gradients_of_layer(gradients, model, name, x, dy)


@pytest.mark.parametrize("dtype", [BF16, F16, F32], ids=DTYPE_NAMES.get)
def test_without_a_model_the_command_computes_torch_nn_rmsnorm(dtype, tmp_path):
    norm = torch.nn.RMSNorm((3, 200), eps=1e-6, dtype=dtype)
    torch.nn.init.normal_(norm.weight, 0.5)
    x = torch.randn(200, 3, 200).to(dtype)
    assert_matches(compute(tmp_path, "forward", {"x": x, "weight": norm.weight})["y"], norm(x))
