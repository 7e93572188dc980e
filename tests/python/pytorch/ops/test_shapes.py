"""The shapes that a call refuses. As in PyTorch, each is a RuntimeError."""

import pytest
import torch

from rmsnorm.torch import rms_norm


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    "width, shapes, channel_axis, words",
    [
        (
            3,
            {},
            None,
            r"has shape \[2, 3, 4, 5\]; to normalize over dimension 1, give channel_axis=1",
        ),
        (3, {}, 4, "channel_axis is 4, but x of shape .* has no such dimension"),
        (3, {}, -2, "has 4 channels in dimension -2"),
        (3, {"weight": (3, 1)}, 1, r"weight has shape \[3, 1\]"),
        (3, {"bias": (1, 4, 5)}, 1, r"bias has shape \[1, 4, 5\]; .* holds whole rows"),
        (5, {"bias": ()}, None, r"bias has shape \[\]"),
        (5, {"weight": (2, 5)}, None, r"weight has shape \[2, 5\]"),
        (5, {"weight": (1, 1, 1, 1, 5)}, None, "broadcasts to x's"),
    ],
)
def test_a_wrong_shape_is_named(width, shapes, channel_axis, words, device):
    x = torch.ones(2, 3, 4, 5, device=device)
    operands = {name: x.new_ones(shape) for name, shape in shapes.items()}
    with pytest.raises(RuntimeError, match=words):
        rms_norm(x, [width], **operands, channel_axis=channel_axis)
