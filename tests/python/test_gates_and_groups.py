"""Gates and groups in the package's functions."""

import itertools

import numpy as np
import pytest
import torch
from support import assert_same_bits, noise
from torch.nn import functional
from torch.testing import assert_close

import rmsnorm

GATINGS = list(itertools.product(("after", "before"), ("silu", "sigmoid")))
ACTIVATIONS = {"silu": functional.silu, "sigmoid": torch.sigmoid}


def formula(x, weight, gate, order, activation, groups):
    factor = ACTIVATIONS[activation](gate)
    parts = (x * factor if order == "before" else x).unflatten(-1, (groups, -1))
    y = functional.rms_norm(parts, parts.shape[-1:], eps=1e-6).flatten(-2) * weight
    return y if order == "before" else y * factor


@pytest.mark.parametrize("order, activation", GATINGS)
@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_the_functions_follow_float64_autograd(order, activation, dtype, tolerance):
    x, dy, weight = (noise(*shape, dtype=dtype) for shape in ((5, 60), (5, 60, 1), (60,)))
    dy, gate = dy[..., 0], noise(5, 200, dtype=dtype)[:, 70:130] * 1
    options = {"gate": gate, "gate_order": order, "gate_activation": activation, "groups": 3}
    leaves = [
        torch.tensor(each, dtype=torch.float64).requires_grad_() for each in (x, weight, gate)
    ]
    y = formula(*leaves, order, activation, 3)
    expected = y, *torch.autograd.grad(y, leaves, torch.tensor(dy).double())
    actual = (
        rmsnorm.rms_norm(x, weight, **options),
        *rmsnorm.rms_norm_backward(x, weight, dy, **options),
    )
    for ours, exact in zip(actual, expected, strict=True):
        assert_close(torch.tensor(ours).double(), exact, rtol=tolerance, atol=tolerance)
    report = rmsnorm.check("cpu", "reference", x, weight, **options)
    assert report.outputs["dgate"].between.count == gate.size


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_groups_have_the_bits_of_separate_calls(backend):
    x, dy, weight = noise(37, 120), noise(37, 120, seed=1), noise(120)
    y = rmsnorm.rms_norm(x, weight, groups=5, backend=backend)
    dx, dweight = rmsnorm.rms_norm_backward(x, weight, dy, groups=5, backend=backend)
    for part in (slice(start, start + 24) for start in range(0, 120, 24)):
        assert_same_bits(y[:, part], rmsnorm.rms_norm(x[:, part], weight[part], backend=backend))
        alone = rmsnorm.rms_norm_backward(x[:, part], weight[part], dy[:, part], backend=backend)
        assert_same_bits(dx[:, part], alone[0])
        assert_same_bits(dweight[part], alone[1])


def test_the_fused_sum_may_be_gated():
    x, residual, gate = (noise(3, 40, seed=each) for each in range(3))
    y, total = rmsnorm.add_rms_norm(x, residual, gate=gate, gate_order="before", groups=2)
    assert_same_bits(total, x + residual)
    assert_same_bits(y, rmsnorm.rms_norm(total, gate=gate, gate_order="before", groups=2))


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"groups": 5}, ValueError, "width of 12 cannot be cut into 5"),
        ({"groups": 0}, ValueError, "groups is 0"),
        ({"groups": 2.0}, TypeError, "groups must be an integer"),
        ({"gate": noise(12)}, ValueError, r"gate has shape \[12\]"),
        ({"gate_order": "before"}, ValueError, "no gate"),
        ({"gate": noise(2, 12), "gate_activation": "gelu"}, ValueError, "silu or sigmoid"),
    ],
)
def test_bad_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        rmsnorm.rms_norm(noise(2, 12), **options)
