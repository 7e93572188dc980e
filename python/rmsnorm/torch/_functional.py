"""The public function, and the checks of its arguments, which the layers share."""

import functools
from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, is_autocast_enabled, nn

from .._functions import Activation, GateOrder
from ._ops import formula as _formula
from ._ops.call import RULES, Forward, default_eps
from ._ops.dispatch import is_dense, normalize


def _autocast_dtype(device: torch.device, dtype: torch.dtype) -> torch.dtype:
    """Under autocast. PyTorch's rule differs between its versions and devices, so it is asked."""
    return torch.rms_norm(torch.empty(0, 1, dtype=dtype, device=device), [1]).dtype


_known_autocast_dtype = functools.cache(_autocast_dtype)


def _output_dtype(x: Tensor) -> torch.dtype:
    if not is_autocast_enabled("cuda" if x.is_cuda else "cpu"):
        return x.dtype
    ask = _autocast_dtype if torch.compiler.is_compiling() else _known_autocast_dtype
    return ask(x.device, x.dtype)


def _memory_format(x: Tensor) -> torch.memory_format | None:
    """torch.rms_norm keeps the channels last, and makes any other layout contiguous."""
    if x.ndim not in (4, 5) or x.layout is not torch.strided:
        return None
    least = x.stride(1)
    for dim in (1, *range(x.ndim - 1, 1, -1), 0):
        if x.stride(dim) < least or least == 0:
            return None
        least = x.stride(dim) * x.shape[dim]
    return torch.channels_last if x.ndim == 4 else torch.channels_last_3d


def check_gating(shape: Sequence[int], groups: int, order: str, activation: str) -> None:
    if groups < 1 or prod(shape) % groups:
        raise ValueError(f"a width of {prod(shape)} cannot be cut into {groups} equal groups")
    if order not in ("after", "before"):
        raise ValueError(f"gate_order is {order!r}, but must be after or before")
    if activation not in ("silu", "sigmoid"):
        raise ValueError(f"gate_activation is {activation!r}, but must be silu or sigmoid")


def check_shapes(x: Tensor, shape: tuple[int, ...], weight: Any, gate: Tensor | None) -> None:
    if not shape or x.shape[-len(shape) :] != shape:
        raise RuntimeError(f"normalized_shape is {list(shape)}, but x has shape {list(x.shape)}")
    if weight is not None and weight.shape != shape:
        raise RuntimeError(
            f"normalized_shape is {list(shape)}, but weight has {list(weight.shape)}"
        )
    if gate is not None and gate.shape != x.shape:
        raise RuntimeError(f"gate has shape {list(gate.shape)}, but x has {list(x.shape)}")


def run(call: Forward) -> Tensor:
    y: Tensor | None = normalize(call)
    return _formula.forward(call) if y is None else y


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    gate: Tensor | None = None,
    gate_order: GateOrder = "after",
    gate_activation: Activation = "silu",
    groups: int = 1,
) -> Tensor:
    """torch.nn.functional.rms_norm. As there, eps defaults to float32's for 16-bit inputs too.
    The keywords are those of rmsnorm.rms_norm."""
    shape = tuple(normalized_shape)
    is_gated = gate is not None or groups != 1
    if is_gated:
        check_gating(shape, groups, gate_order, gate_activation)
    if is_dense(input):
        check_shapes(input, shape, weight, gate)
        dtype = input.dtype
        if ("plain", dtype, dtype if weight is None else weight.dtype) in RULES:
            call = Forward(
                input,
                weight,
                -len(shape),
                default_eps(dtype) if eps is None else eps,
                0.0,  # no weight offset
                None,  # no early rounding
                _output_dtype(input),
                _memory_format(input),
                gate,
                groups,
                "after" if gate is None else gate_order,
                "silu" if gate is None else gate_activation,
            )
            y: Tensor | None = run(call) if is_gated else normalize(call)
            if y is not None:
                return y
    if is_gated:
        raise TypeError("a gate or groups need a dense x and weight of floating point")
    return nn.functional.rms_norm(input, list(shape), weight, eps)
