"""The norms of image and video models, as one call of ours and as PyTorch's operations."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from cases import KINDS, Case
from problem import DTYPES, EPS, is_close, normal
from timing import Side, looped
from torch import Tensor
from torch.nn import functional

import rmsnorm.torch

from .pytorch import compiled

WAN_EPS = 1e-12  # the default of torch.nn.functional.normalize


class ImageNorm(NamedTuple):
    """Both functions take the operands in order."""

    operands: list[Tensor]
    ours: Callable[..., Tensor]
    formula: Callable[..., Tensor]


def random(shape: Sequence[int], dtype: torch.dtype, seed: int) -> Tensor:
    return normal(math.prod(shape), seed).view(shape).to(dtype, copy=True)


def wan(shape: list[int], dtype: torch.dtype) -> ImageNorm:
    """The norm of Wan's VAE over dimension 1, and the SiLU that follows it."""
    channels = shape[1]
    factor = math.sqrt(channels)
    gamma = 1 + random([channels, *[1] * (len(shape) - 2)], dtype, seed=0) / 4

    def ours(x: Tensor, gamma: Tensor) -> Tensor:
        return rmsnorm.torch.rms_norm(
            x,
            [channels],
            gamma,
            WAN_EPS,
            channel_axis=1,
            statistic="l2-clamped",
            factor=factor,
            activation="silu",
            early_rounding=dtype,
        )

    def formula(x: Tensor, gamma: Tensor) -> Tensor:
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        return functional.silu(functional.normalize(wide, dim=1).to(x.dtype) * factor * gamma)

    return ImageNorm([random(shape, dtype, seed=1), gamma], ours, formula)


def adaln(shape: list[int], dtype: torch.dtype, for_each_token: bool) -> ImageNorm:
    """norm(x) * (1 + scale) + shift, with a scale and a shift for each sample or each token."""
    width = shape[-1]
    modulation_shape = shape if for_each_token else [shape[0], *[1] * (len(shape) - 2), width]
    scale, shift = (random(modulation_shape, dtype, seed) / 4 for seed in (3, 4))

    def ours(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return rmsnorm.torch.rms_norm(x, [width], scale, EPS, bias=shift, weight_offset=1)

    def formula(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return functional.rms_norm(x, [width], None, EPS) * (1 + scale) + shift

    return ImageNorm([random(shape, dtype, seed=1), scale, shift], ours, formula)


def make_call(
    function: Callable[..., Tensor], operands: Sequence[Tensor], dy: Tensor | None
) -> Callable[[], tuple[Tensor, ...]]:
    """Backward reuses one recorded forward, and gives every operand's gradient."""
    if dy is None:
        return lambda: (function(*operands),)
    leaves = [operand.detach().requires_grad_() for operand in operands]
    y = function(*leaves)
    return lambda: torch.autograd.grad(y, leaves, dy.to(y.dtype), retain_graph=True)


def image_norm_sides(case: Case) -> dict[str, Side]:
    """Every side allocates its outputs, and is checked against the formula in float64."""
    shape, dtype = [int(size) for size in case.shape.split("x")], DTYPES[KINDS[case.kind].x]
    if case.kind.startswith("wan"):
        norm = wan(shape, dtype)
    else:
        norm = adaln(shape, dtype, for_each_token=case.kind == "adaln-token")
    dy = random(shape, dtype, seed=2) if case.direction == "backward" else None
    exact = make_call(norm.formula, [operand.double() for operand in norm.operands], dy)()
    tolerance = 1e-4 if dtype == torch.float32 else 2e-2

    def side_of(function: Any) -> Side:
        call = make_call(function, norm.operands, dy)

        def is_right() -> bool:
            pairs = zip(call(), exact, strict=True)
            return all(is_close(actual, wanted, tolerance) for actual, wanted in pairs)

        return Side(looped(call), is_right)

    torch.compiler.reset()
    return {
        "rmsnorm": side_of(norm.ours),
        "PyTorch": side_of(norm.formula),
        "torch.compile": side_of(compiled(norm.formula)),
    }
