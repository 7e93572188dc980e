"""`ModelRMSNorm`, against the classes whose conventions it names."""

import itertools
import pickle

import pytest
import torch
from diffusers.models.autoencoders.autoencoder_kl_wan import WanRMS_norm
from diffusers.models.normalization import RMSNorm as DiffusersRMSNorm
from pairs import (
    assert_same,
)
from torch import nn
from torch.testing import assert_close
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated
from transformers.models.olmo2.modeling_olmo2 import Olmo2RMSNorm
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated
from transformers.models.t5.modeling_t5 import T5LayerNorm

from rmsnorm.torch import ModelRMSNorm, patch

DTYPES = torch.float32, torch.bfloat16, torch.float16

CLASSES = {
    "plain": lambda: Olmo2RMSNorm(64),
    "llama": lambda: LlamaRMSNorm(64),
    "gemma": lambda: GemmaRMSNorm(64),
    "t5": lambda: T5LayerNorm(64),
    "mamba2": lambda: Mamba2RMSNormGated(64, group_size=16),
    "qwen3-next": lambda: Qwen3NextRMSNormGated(64),
}


@pytest.mark.parametrize("convention", CLASSES)
def test_it_starts_as_its_class_does_and_has_the_bits_of_that_class_when_patched(convention):
    theirs = CLASSES[convention]()
    ours = ModelRMSNorm(64, convention, groups=4 if convention == "mamba2" else 1)
    assert_close(ours.state_dict(), theirs.state_dict())
    assert patch(nn.Sequential(ours, theirs), strict=True) == 1
    for x_dtype, weight_dtype in itertools.product(DTYPES, repeat=2):
        nn.init.normal_(theirs.to(weight_dtype).weight)
        ours.to(weight_dtype).load_state_dict(theirs.state_dict())
        x, gate = torch.randn(2, 5, 64, dtype=x_dtype)
        inputs = (x, gate) if "Gated" in type(theirs).__name__ else (x,)
        assert_same(ours(*inputs), theirs(*inputs))


@pytest.mark.parametrize("x_dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("residual_dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("is_gated", [False, True])
def test_a_residual_gives_what_adding_first_gives(is_gated, residual_dtype, x_dtype):
    layer = ModelRMSNorm(64, "mamba2", dtype=torch.bfloat16)
    x = torch.randn(5, 64, dtype=x_dtype, requires_grad=True)
    residual = torch.randn(5, 64, dtype=residual_dtype, requires_grad=True)
    gate = torch.randn(5, 64, requires_grad=True) if is_gated else None
    leaves = [leaf for leaf in (x, residual, layer.weight, gate) if leaf is not None]

    def gradients(y, total):
        return torch.autograd.grad(y.float().sin().sum() + total.float().sum(), leaves)

    total = x + residual
    expected = layer(total, gate), total
    expected_gradients = gradients(*expected)

    torch.compiler.reset()
    fused = layer(x, gate, residual=residual)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")(x, gate, residual=residual)
    assert type(fused[0].grad_fn).__name__ == "AddRMSNormFunctionBackward"
    for outputs in fused, compiled:
        assert_same(outputs, expected)
        assert_close(gradients(*outputs), expected_gradients, rtol=0.02, atol=0.02)
    with torch.no_grad():
        assert_same(layer(x, gate, residual=residual), expected)


def test_a_residual_may_broadcast_and_either_output_may_go_unused():
    layer, x = ModelRMSNorm(8), torch.randn(3, 8, requires_grad=True)
    assert torch.equal(layer(x, residual=x[0])[0], layer(x + x[0]))
    for index, alone in enumerate((layer(x + x), x + x)):
        fused = layer(x, residual=x)[index]
        assert_close(*(torch.autograd.grad(each.sin().sum(), x) for each in (fused, alone)))


def test_a_residual_gets_its_gradient_when_x_needs_none():
    layer, x, residual = ModelRMSNorm(8), torch.randn(3, 8), torch.randn(3, 8, requires_grad=True)
    fused, separate = layer(x, residual=residual)[0], layer(x + residual)
    assert_close(*(torch.autograd.grad(y.sin().sum(), residual) for y in (fused, separate)))


@pytest.mark.parametrize(
    "options, words",
    [
        ({"convention": "lama"}, "must be one of"),
        ({"groups": 5}, "width of 12 cannot be cut into 5"),
        ({"gate_order": "between"}, "after or before"),
        ({"gate_activation": "gelu"}, "silu or sigmoid"),
    ],
)
def test_bad_options_are_named_at_once(options, words):
    with pytest.raises(ValueError, match=words):
        ModelRMSNorm(12, **options)


def test_each_option_is_an_attribute_that_may_change():
    layer, (x, gate) = ModelRMSNorm(8, "mamba2", gate_order=None), torch.randn(2, 3, 8)
    assert (layer.groups, layer.gate_order, layer.gate_activation) == (1, "before", "silu")
    layer(x, gate)
    layer.eps, layer.groups, layer.gate_order = 0.5, 2, "after"
    other = ModelRMSNorm(8, "mamba2", 0.5, groups=2, gate_order="after")
    assert_same(layer(x, gate), other(x, gate))


def test_a_layer_that_was_stored_without_an_option_gets_its_default():
    layer, x = ModelRMSNorm(8), torch.randn(3, 8)
    expected = layer(x)
    del layer.groups, layer._changed_options
    assert_same(pickle.loads(pickle.dumps(layer))(x), expected)


def test_an_option_may_be_set_on_a_layer_that_was_made_without_any():
    layer, x = ModelRMSNorm(8, groups=2), torch.randn(3, 8)
    layer.activation = "silu"
    assert_same(layer(x), ModelRMSNorm(8, groups=2, activation="silu")(x))


def test_a_residual_in_the_place_of_the_gate_is_refused_with_an_exact_sum():
    with pytest.raises(NotImplementedError, match="residual="):
        ModelRMSNorm(8, exact_sum=True)(torch.ones(2, 8), torch.ones(2, 8))


def test_a_changed_option_is_checked():
    with pytest.raises(ValueError, match="factor is 0"):
        ModelRMSNorm(8).factor = 0


def assert_nearly_the_same_bits(ours, theirs, x, activation=lambda y: y):
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    actual, expected = ours(x), activation(theirs(x))
    assert_close(actual, expected, rtol=0.02, atol=0.02, check_stride=True)
    if actual.dtype.itemsize == 2:
        assert (actual == expected).double().mean() > 0.999
    else:
        assert actual.isclose(expected, atol=1e-6).double().mean() > 0.999


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("x_dtype, dtype", list(itertools.product(DTYPES, repeat=2)))
def test_it_rounds_as_wans_norm_followed_by_silu(x_dtype, dtype, has_bias):
    options = {
        "channel_axis": 1,
        "statistic": "l2-clamped",
        "factor": 96**0.5,
        "activation": "silu",
    }
    ours = ModelRMSNorm(96, "llama", 1e-12, bias=has_bias, dtype=dtype, **options)
    theirs = WanRMS_norm(96, images=False, bias=has_bias).to(dtype)
    x = torch.randn(2, 96, 2, 6, 7, dtype=x_dtype)
    x[0, :, 0, 0, 0] = 0
    assert_nearly_the_same_bits(ours, theirs, x, nn.SiLU())


@pytest.mark.parametrize("x_dtype, dtype, bias_dtype", list(itertools.product(DTYPES, repeat=3)))
def test_it_rounds_as_the_norm_of_diffusers_with_a_bias(x_dtype, dtype, bias_dtype):
    ours, theirs = ModelRMSNorm(96, "t5", 1e-5, bias=True), DiffusersRMSNorm(96, 1e-5, bias=True)
    for layer in ours, theirs:
        layer.to(dtype).bias.data = layer.bias.data.to(bias_dtype)
    assert_nearly_the_same_bits(ours, theirs, torch.randn(200, 96, dtype=x_dtype))


def test_a_stored_parameter_of_another_shape_is_refused():
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        ModelRMSNorm(6, channel_axis=1).load_state_dict({"weight": torch.ones(3, 2, 1)})


def test_an_exact_sum_counts_only_in_a_call_with_a_residual():
    layer, (x, residual) = ModelRMSNorm(64, exact_sum=True), torch.randn(2, 3, 64).bfloat16()
    assert_same(layer(x, residual=residual), (layer(x.float() + residual).bfloat16(), x + residual))
    assert_same(layer(x), ModelRMSNorm(64)(x))
