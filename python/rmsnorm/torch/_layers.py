"""The public layers."""

import functools
from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, is_autocast_enabled, nn

from .._functions import Activation, GateOrder
from . import _formula
from ._calls import CONVENTIONS, GATE_ORDERS, RULES, Forward, default_eps
from ._dispatch import add_and_normalize, is_dense, normalize
from ._forward import PLAN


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


def _check_gating(shape: Sequence[int], groups: int, order: str, activation: str) -> None:
    if groups < 1 or prod(shape) % groups:
        raise ValueError(f"a width of {prod(shape)} cannot be cut into {groups} equal groups")
    if order not in ("after", "before"):
        raise ValueError(f"gate_order is {order!r}, but must be after or before")
    if activation not in ("silu", "sigmoid"):
        raise ValueError(f"gate_activation is {activation!r}, but must be silu or sigmoid")


def _check_shapes(x: Tensor, shape: tuple[int, ...], weight: Any, gate: Tensor | None) -> None:
    if not shape or x.shape[-len(shape) :] != shape:
        raise RuntimeError(f"normalized_shape is {list(shape)}, but x has shape {list(x.shape)}")
    if weight is not None and weight.shape != shape:
        raise RuntimeError(
            f"normalized_shape is {list(shape)}, but weight has {list(weight.shape)}"
        )
    if gate is not None and gate.shape != x.shape:
        raise RuntimeError(f"gate has shape {list(gate.shape)}, but x has {list(x.shape)}")


def _run(call: Forward) -> Tensor:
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
        _check_gating(shape, groups, gate_order, gate_activation)
    if is_dense(input):
        _check_shapes(input, shape, weight, gate)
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
            y: Tensor | None = _run(call) if is_gated else normalize(call)
            if y is not None:
                return y
    if is_gated:
        raise TypeError("a gate or groups need a dense x and weight of floating point")
    return nn.functional.rms_norm(input, list(shape), weight, eps)


class RMSNorm(nn.RMSNorm):
    """torch.nn.RMSNorm, with its arguments, attributes and state dict."""

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def __repr__(self) -> str:
        """`_get_name` stays PyTorch's, since other libraries find norms by it."""
        return "rmsnorm." + super().__repr__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """0.2.0 moved a torch.nn.RMSNorm to this class, and marked it with an empty plan."""
        from ._swap import patch_loaded  # which imports this module

        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if PLAN in state and type(self) is RMSNorm:
            self.__class__ = nn.RMSNorm  # type: ignore[assignment]
            patch_loaded(self, None)


class ModelRMSNorm(nn.Module):
    """A norm that rounds, scales and chooses y's dtype as a family of models does.

    Args:
        normalized_shape: The width, or the trailing dimensions that form a row.
        convention: "plain", "llama", "gemma", "t5", "mamba2" or "qwen3-next".
        eps: Added to the mean square.
        groups: So many equal parts of a row are each normalized by themselves.
        gate_order: "after" the weight or "before" the norm. By default the convention's.
        gate_activation: "silu" or "sigmoid".
        elementwise_affine: Whether there is a weight. It starts at what scales by 1.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        convention: str = "plain",
        eps: float = 1e-6,
        *,
        groups: int = 1,
        gate_order: GateOrder | None = None,
        gate_activation: Activation = "silu",
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if convention not in CONVENTIONS:
            raise ValueError(f"convention is {convention!r}, but must be one of {CONVENTIONS}")
        is_several = isinstance(normalized_shape, Sequence)
        shape: Any = tuple(normalized_shape) if is_several else (normalized_shape,)  # type: ignore[arg-type]
        self.normalized_shape, self.convention, self.eps = shape, convention, eps
        self.groups, self.gate_activation = groups, gate_activation
        self.gate_order = gate_order or GATE_ORDERS[convention]
        _check_gating(shape, groups, self.gate_order, gate_activation)
        weight = torch.empty(shape, device=device, dtype=dtype)
        self.weight: nn.Parameter | None
        self.register_parameter("weight", nn.Parameter(weight) if elementwise_affine else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            offset = RULES[self.convention, torch.float32, torch.float32][0]
            nn.init.constant_(self.weight, 1 - offset)

    def _call(self, x: Tensor, dtype: torch.dtype, gate: Tensor | None) -> Forward:
        weight, shape = self.weight, self.normalized_shape
        _check_shapes(x, shape, weight, gate)
        dtypes = dtype, dtype if weight is None else weight.dtype
        if (self.convention, *dtypes) not in RULES:
            raise TypeError(f"x and the weight are {dtypes}, but must be of floating point")
        offset, rounding, y = RULES[(self.convention, *dtypes)]
        norm = -len(shape), self.eps, 0.0 if weight is None else offset, rounding, y
        gating = ("after", "silu") if gate is None else (self.gate_order, self.gate_activation)
        return Forward(x, weight, *norm, torch.preserve_format, gate, self.groups, *gating)

    def forward(
        self, x: Tensor, gate: Tensor | None = None, *, residual: Tensor | None = None
    ) -> Any:
        """y. With a residual, (y, sum), where sum is x + residual and y is its norm."""
        if residual is None:
            return _run(self._call(x, x.dtype, gate))
        call = self._call(x, torch.promote_types(x.dtype, residual.dtype), gate)
        fused = add_and_normalize(call, residual)
        if fused is not None:
            return fused
        total = x + residual
        return _run(self._call(total, total.dtype, gate)), total

    def extra_repr(self) -> str:
        groups = f", groups={self.groups}" if self.groups > 1 else ""
        return f"{self.normalized_shape}, {self.convention!r}, eps={self.eps}{groups}"
