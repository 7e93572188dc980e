"""The rule for torch.vmap. test_autograd.py checks its values under every transform."""

import torch
from pairs import (
    assert_same,
    kernel_calls,
)
from torch import func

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
