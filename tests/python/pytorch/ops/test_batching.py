"""The rule for torch.vmap. test_autograd.py checks its values under every transform."""

import pytest
import torch
from pairs import (
    assert_same,
    kernel_calls,
)
from torch import func
from variants import VARIANTS

from rmsnorm.torch import rms_norm


def test_per_sample_gradients_take_one_call_and_have_the_bits_of_separate_calls():
    def loss(x, weight):
        return rms_norm(x, [40], weight).square().sum()

    gradients = func.grad(loss, argnums=(0, 1))
    samples, weight = torch.randn(5, 20, 40), torch.randn(40)
    separate = [gradients(x, weight) for x in samples]
    expected = [torch.stack(of_all_samples) for of_all_samples in zip(*separate)]

    with kernel_calls("forward") as forward_calls, kernel_calls("backward") as backward_calls:
        assert_same(func.vmap(gradients, in_dims=(0, None))(samples, weight), expected)
    for calls in forward_calls, backward_calls:
        assert [call["x"].numel() for call in calls] == [samples.numel()]


@pytest.mark.parametrize("name", VARIANTS)
def test_any_operand_may_differ_between_samples(name):
    variant = VARIANTS[name]
    shared, samples = variant.operands(), [variant.operands() for _ in range(3)]

    def y_and_gradients(operands):
        y, pull_back = func.vjp(lambda operands: variant.ours(**operands), operands)
        return y, *pull_back(y)[0].values()

    for differing in shared:
        separate = [y_and_gradients(shared | {differing: each[differing]}) for each in samples]
        stacked = shared | {differing: torch.stack([each[differing] for each in samples], 1)}
        in_dims = dict.fromkeys(shared) | {differing: 1}
        with kernel_calls() as calls:
            batched = func.vmap(y_and_gradients, (in_dims,))(stacked)
        assert_same(batched, [torch.stack(of_all_samples) for of_all_samples in zip(*separate)])
        assert len(calls) == 1


def test_samples_may_have_as_many_dimensions_as_the_library_takes():
    samples = torch.randn(3, *[1] * 6, 2, 40)
    assert_same(
        func.vmap(rms_norm, (0, None))(samples, [40]), rms_norm(samples[:, 0], [40])[:, None]
    )
