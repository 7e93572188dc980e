"""What the operators do beneath autograd: on real tensors, and on those that have only shapes."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._arrays import dtype_name
from .._torch import empty_like, queue_of

Gradients = tuple[Tensor | None, Tensor | None]


def run_forward(
    x: Tensor,
    weight: Tensor | None,
    axis: int,
    eps: float,
    weight_offset: float,
    early_rounding: torch.dtype | None,
    dtype: torch.dtype,
) -> Tensor:
    queue = queue_of(x)
    y = empty_like(x, dtype)
    rounding = early_rounding and dtype_name(early_rounding)
    _native.forward(
        None,
        queue,
        x=x,
        weight=weight,
        y=y,
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
        early_rounding=rounding,
    )
    return y


def run_backward(
    x: Tensor,
    weight: Tensor | None,
    dy: Tensor,
    axis: int,
    eps: float,
    weight_offset: float,
    want_dx: bool,
    want_dweight: bool,
) -> Gradients:
    queue = queue_of(x)
    dx = empty_like(x) if want_dx else None
    dweight = empty_like(weight) if want_dweight and weight is not None else None
    _native.backward(
        None,
        queue,
        x=x,
        weight=weight,
        dy=dy,
        dx=dx,
        dweight=dweight,
        eps=eps,
        axis=axis,
        weight_offset=weight_offset,
    )
    return dx, dweight


def _check_devices(x: Tensor, *others: Tensor | None) -> None:
    """One tensor on the meta device sends a call here, where it must not pass for a real one."""
    for other in others:
        if other is not None and other.device != x.device:
            raise RuntimeError(f"x is on {x.device}, but another operand is on {other.device}")


def fake_forward(x: Tensor, weight: Tensor | None, *options: Any) -> Tensor:
    _check_devices(x, weight)
    return x.new_empty(x.shape, dtype=options[-1])


def fake_backward(x: Tensor, weight: Tensor | None, dy: Tensor, *options: Any) -> Gradients:
    _check_devices(x, weight, dy)
    want_dx, want_dweight = options[-2:]
    return (
        x.new_empty(x.shape) if want_dx else None,
        weight.new_empty(weight.shape) if want_dweight and weight is not None else None,
    )
