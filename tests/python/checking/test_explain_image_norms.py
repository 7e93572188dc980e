"""rmsnorm.explain on the norms of image and serving models, as eager PyTorch computes them."""

import pytest
import torch
from torch.nn import functional

import rmsnorm

BF16 = torch.bfloat16
CHANNELS = 24


def random(*shape, dtype):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype)


def with_gradients(function, *inputs):
    """Returns y, a random dy, and the gradient of each input."""
    leaves = [each.clone().requires_grad_() for each in inputs]
    y = function(*leaves)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y.dtype)
    return y.detach(), dy, torch.autograd.grad(y, leaves, dy)


def wan(x, weight, bias):
    normalized = functional.normalize(x.float(), dim=1).to(x.dtype)
    return functional.silu(normalized * CHANNELS**0.5 * weight + bias)


def image_inputs(dtype):
    x = random(2, CHANNELS, 6, 7, dtype=dtype)
    x[0, :, 0, 0] = 0  # a pixel of padding, which is clamped
    weight, bias = random(2, CHANNELS, 1, 1, dtype=dtype)
    return x, weight, bias


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_wans_norm_and_its_gradients_pass(dtype):
    x, weight, bias = image_inputs(dtype)
    y, dy, (dx, dweight, dbias) = with_gradients(wan, x, weight, bias)
    call = {"channel_axis": 1, "statistic": "l2-clamped", "factor": CHANNELS**0.5, "bias": bias}
    call |= {"activation": "silu", "early_rounding": dtype}
    assert rmsnorm.explain(x, y, weight, 1e-12, dy=dy, dx=dx, dweight=dweight, dbias=dbias, **call)


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_the_options_of_wans_norm_are_found(dtype):
    x, weight, bias = image_inputs(dtype)
    x[1] *= 0.01  # so that eps shows
    y = wan(x, weight, bias)
    found = rmsnorm.explain(x, y, weight, channel_axis=1, bias=bias)
    assert "activation" in found.codes
    assert rmsnorm.explain(x, y, weight, channel_axis=1, bias=bias, **found.options)


def test_autograd_through_an_exact_sum_is_named_and_then_passes():
    def fused(x, residual, weight):
        return (functional.rms_norm(x.float() + residual, (64,), eps=1e-6) * weight).to(BF16)

    (x, residual), weight = random(2, 16, 64, dtype=BF16), random(64, dtype=BF16)
    y, dy, (dx, _, dweight) = with_gradients(fused, x, residual, weight)
    call = {"residual": residual, "sum": x + residual, "dy": dy, "dx": dx, "dweight": dweight}
    assert rmsnorm.explain(x, y, weight, **call).options["exact_sum"]
    assert rmsnorm.explain(x, y, weight, exact_sum=True, **call)


@pytest.mark.parametrize(
    ("theirs", "stated", "changes"),
    [
        ({"channel_axis": 1}, {}, {"channel_axis": 1}),
        ({"channel_axis": 0}, {"axis": -1}, {"channel_axis": 0, "axis": None}),
        ({"axis": -2}, {}, {"axis": -2}),
        ({}, {"channel_axis": 1}, {"channel_axis": None, "axis": -1}),
    ],
)
def test_other_axes_are_named_and_stating_them_passes(theirs, stated, changes):
    x = rmsnorm.revealing_inputs((6, 8, 5, 16), weight=False)["x"]
    y = rmsnorm.rms_norm(x, **theirs)
    assert rmsnorm.explain(x, y, **stated).options == changes
    assert rmsnorm.explain(x, y, **stated | changes).passed


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_a_mean_over_dimension_1_is_named_beside_a_weight_for_the_last(dtype):
    def mistaken(x, weight):
        rstd = torch.rsqrt(x.float().pow(2).mean(1, keepdim=True) + 1e-6)
        return (x * rstd * weight).to(dtype)

    x, weight = random(2, 12, 40, dtype=dtype), random(40, dtype=dtype)
    found = rmsnorm.explain(x, mistaken(x, weight), weight)
    assert (found.codes, found.options) == (("channel_axis",), None)
    assert "but the weight lies along the stated rows" in found.cause
