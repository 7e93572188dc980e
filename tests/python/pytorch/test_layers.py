"""`RMSNorm`, against torch.nn.RMSNorm."""

import inspect
import pickle

import pytest
import torch
from pairs import (
    assert_same,
    drop_in_pair,
    results_of,
)
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from variants import EPS, VARIANTS, WAN

from rmsnorm.torch import ModelRMSNorm, RMSNorm

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def test_the_signatures_are_pytorchs_but_for_keywords():
    def names_and_defaults(function):
        parameters = inspect.signature(function).parameters.values()
        positional = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        return [(parameter.name, parameter.default) for parameter in positional]

    assert names_and_defaults(RMSNorm) == names_and_defaults(nn.RMSNorm)
    assert names_and_defaults(RMSNorm.forward) == names_and_defaults(nn.RMSNorm.forward)


def test_only_its_repr_shows_that_it_is_ours():
    assert repr(RMSNorm(8)) == "rmsnorm." + repr(nn.RMSNorm(8))
    assert RMSNorm(8)._get_name() == "RMSNorm"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("shape", [40, (5, 40)])
def test_values_and_gradients_match_pytorchs(shape, affine, dtype):
    ours, theirs = drop_in_pair(shape, 1e-5, affine, dtype=dtype)
    x = torch.randn(5, 3, 40, dtype=dtype).transpose(0, 1)
    assert_close(results_of(ours, x), results_of(theirs, x))


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("first", [nn.Identity, lambda: nn.Linear(40, 40)])
def test_it_matches_pytorch_under_autocast(first):
    before, x = first(), torch.randn(6, 40)
    ours, theirs = (nn.Sequential(before, norm) for norm in drop_in_pair(40))
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        actual, expected = results_of(ours, x), results_of(theirs, x)
    assert_close(actual, expected, rtol=0.02, atol=0.02)


def test_gradients_that_have_no_memory_of_their_own():
    ours, theirs = drop_in_pair((2, 8))
    x = torch.randn(3, 2, 8, requires_grad=True)
    assert not torch.autograd.grad(ours(x).sgn().sum(), x)[0].any()
    assert_close(*(torch.autograd.grad(each(x).sum(), [x, each.weight]) for each in (ours, theirs)))


def test_a_negated_view_under_checkpointing():
    ours, theirs = drop_in_pair(16)
    x = torch.randn(4, 16, requires_grad=True)
    gradients = [
        torch.autograd.grad(
            checkpoint(layer, torch.complex(x, x).conj().imag, use_reentrant=False).sum(),
            [x, layer.weight],
        )
        for layer in (ours, theirs)
    ]
    assert_close(*gradients)


def test_an_empty_batch():
    ours, theirs = drop_in_pair(8)
    y, dx, dweight = results_of(ours, torch.empty(0, 8))
    assert_close((y, dx, dweight), results_of(theirs, torch.empty(0, 8)))


@torch.inference_mode()
def test_inference_mode():
    (ours, theirs), x = drop_in_pair(8), torch.randn(2, 8)
    assert_close(ours(x), theirs(x))


def test_the_meta_device_gives_shapes_and_does_not_mix_with_a_real_one():
    layer = RMSNorm(8, device="meta")
    y, dx, dweight = results_of(layer, torch.empty(2, 8, device="meta"))
    assert (y.shape, dx.shape, dweight.shape) == ((2, 8), (2, 8), (8,))
    with pytest.raises(RuntimeError, match="meta"):
        layer(torch.randn(2, 8))


def test_changing_x_before_backward_raises():
    x = torch.randn(2, 8)
    y = RMSNorm(8)(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_bias_and_options_act_as_in_the_function():
    variant, layer = VARIANTS["wan"], RMSNorm(6, EPS, bias=True, **WAN)
    assert not layer.bias.any() and "bias=True, channel_axis=1" in repr(layer)
    state = variant.operands()
    x = state.pop("x")
    layer.load_state_dict(state)
    assert state["bias"].shape == (6, 1, 1) and layer.bias.shape == (6,)
    for each in layer, pickle.loads(pickle.dumps(layer)):
        assert_same(each(x), variant.ours(x, **state))
    layer.reset_parameters()
    assert not layer.bias.any()


@pytest.mark.parametrize("base", [RMSNorm, ModelRMSNorm])
def test_a_subclass_may_have_a_bias_and_an_activation_of_its_own(base):
    class WithBias(base):
        def __init__(self):
            super().__init__(8)
            self.bias, self.activation = nn.Parameter(torch.ones(8)), nn.ReLU()

        def forward(self, x):
            return self.activation(super().forward(x) + self.bias)

    x = torch.randn(2, 8)
    assert_same(WithBias()(x), (base(8)(x) + 1).relu())
