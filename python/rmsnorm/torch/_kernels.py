"""What the operators do beneath autograd: on real tensors, and on those that have only shapes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._arrays import dtype_name
from .._torch import empty_like, queue_of

Gradients = tuple[Tensor | None, ...]
_GATED_OPTIONS = "groups", "gate_order", "gate_activation", "axis", "eps", "weight_offset"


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


def run_gated_forward(
    x: Tensor, weight: Tensor | None, gate: Tensor | None, *options: Any
) -> Tensor:
    *shared, early_rounding, dtype = options
    keywords = dict(zip(_GATED_OPTIONS, shared, strict=True))
    queue = queue_of(x)
    y = empty_like(x, dtype)
    rounding = early_rounding and dtype_name(early_rounding)
    _native.forward(
        None, queue, x=x, weight=weight, gate=gate, y=y, early_rounding=rounding, **keywords
    )
    return y


def run_backward(x: Tensor, weight: Tensor | None, dy: Tensor, *options: Any) -> Gradients:
    return run_gated_backward(x, weight, None, dy, 1, "after", "silu", *options, False)[:2]


def run_gated_backward(
    x: Tensor, weight: Tensor | None, gate: Tensor | None, dy: Tensor, *options: Any
) -> Gradients:
    """The last three options say which gradients are wanted."""
    keywords = dict(zip(_GATED_OPTIONS, options[:-3], strict=True))
    queue = queue_of(x)
    dx, dweight, dgate = _wanted(empty_like, (x, weight, gate), options[-3:])
    _native.backward(
        None,
        queue,
        x=x,
        weight=weight,
        gate=gate,
        dy=dy,
        dx=dx,
        dweight=dweight,
        dgate=dgate,
        **keywords,
    )
    return dx, dweight, dgate


def _wanted(
    make: Callable[[Tensor], Tensor], inputs: Gradients, wanted: tuple[Any, ...]
) -> Gradients:
    pairs = zip(inputs, wanted, strict=True)
    return tuple([make(each) if want and each is not None else None for each, want in pairs])


def _check_devices(x: Tensor, *arguments: object) -> None:
    """One tensor on the meta device sends a call here, where it must not pass for a real one."""
    for other in arguments:
        if isinstance(other, Tensor) and other.device != x.device:
            raise RuntimeError(f"x is on {x.device}, but another operand is on {other.device}")


def fake_forward(x: Tensor, *arguments: Any) -> Tensor:
    _check_devices(x, *arguments)
    return x.new_empty(x.shape, dtype=arguments[-1])


def fake_backward(inputs: int, *arguments: Any) -> Gradients:
    _check_devices(*arguments)
    return _wanted(lambda each: each.new_empty(each.shape), arguments[:inputs], arguments[-inputs:])
