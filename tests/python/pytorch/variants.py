"""Calls of `rms_norm` that go beyond PyTorch's, and their formula, written as plainly as it can be."""

from dataclasses import dataclass, field

import torch
from torch.nn import functional

from rmsnorm.torch import rms_norm

WIDTH = 6
EPS = 2.0  # about the L2 norm of a row, so that some rows are clamped and some are not


@dataclass
class Variant:
    shapes: dict  # of the operands
    options: dict = field(default_factory=dict)

    def operands(self, dtype=torch.float32):
        return {name: torch.randn(shape).to(dtype) for name, shape in self.shapes.items()}

    def ours(self, x, **others):
        return rms_norm(x, [WIDTH], eps=EPS, **others, **self.options)

    def formula(self, x, **others):
        return plain_formula(x, eps=EPS, **others, **self.options)


def plain_formula(
    x,
    eps,
    weight=None,
    bias=None,
    gate=None,
    channel_axis=-1,
    statistic="rms",
    factor=1,
    weight_offset=0,
    activation=None,
    groups=1,
):
    def along_channels(operand):
        is_flat = operand.ndim == 1
        return (
            operand.reshape(-1, *[1] * (x.ndim - 1 - channel_axis % x.ndim)) if is_flat else operand
        )

    def normalized(part):
        squares = part.square().sum(channel_axis, keepdim=True)
        if statistic == "l2-clamped":
            return part / squares.sqrt().clamp(min=eps)
        return (
            part / (squares / (part.shape[channel_axis] if statistic == "rms" else 1) + eps).sqrt()
        )

    y = (
        torch.cat([normalized(part) for part in x.chunk(groups, channel_axis)], channel_axis)
        * factor
    )
    if weight is not None:
        y = y * (along_channels(weight) + weight_offset)
    if bias is not None:
        y = y + along_channels(bias)
    if gate is not None:
        y = y * functional.silu(gate)
    return functional.silu(y) if activation else y


TOKENS, IMAGES = (2, 5, 6), (2, 6, 3, 4)
WAN = {"channel_axis": 1, "statistic": "l2-clamped", "factor": 6**0.5, "activation": "silu"}
VARIANTS = {
    "bias": Variant({"x": TOKENS, "weight": 6, "bias": 6}),
    "bias alone": Variant({"x": TOKENS, "bias": 6}, {"activation": "silu"}),
    "l2": Variant({"x": TOKENS}, {"statistic": "l2", "factor": -0.5}),
    "wan": Variant({"x": IMAGES, "weight": (6, 1, 1), "bias": (6, 1, 1)}, WAN),
    "flat weight": Variant({"x": (2, 6, 6), "weight": 6}, {"channel_axis": -2, "groups": 2}),
    "first axis": Variant({"x": (6, 3, 4), "weight": 6, "bias": 6}, {"channel_axis": 0}),
    "gated images": Variant({"x": IMAGES, "weight": 6, "gate": IMAGES}, {"channel_axis": 1}),
    "per sample": Variant(
        {"x": TOKENS, "weight": (2, 1, 6), "bias": (2, 1, 6)}, {"weight_offset": 1}
    ),
    "per token": Variant({"x": TOKENS, "weight": TOKENS, "bias": TOKENS}, {"weight_offset": 1}),
    "weight alone": Variant({"x": TOKENS, "weight": (5, 6)}),
    "crossed": Variant({"x": TOKENS, "weight": (2, 1, 6), "bias": (5, 6)}, {"activation": "silu"}),
    "per image": Variant({"x": IMAGES, "weight": 6, "bias": (2, 6, 1, 1)}, WAN),
}


def results(function, operands):
    """y and each operand's gradient, for a dy that is the same in every call and in every dtype."""
    leaves = {name: operand.detach().requires_grad_() for name, operand in operands.items()}
    y = function(**leaves)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y)
    return y, *torch.autograd.grad(y, list(leaves.values()), dy)
