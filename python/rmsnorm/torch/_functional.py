"""`rms_norm`, the drop-in for torch.nn.functional.rms_norm."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, is_autocast_enabled, nn
from typing_extensions import Unpack

from ._ops.caching import cached_outside_dynamo
from ._ops.call import (
    DTYPES,
    LayerOptionItems,
    LayerOptions,
    Options,
    Tensors,
    check_layer_options,
    default_eps,
    options_in_effect,
)
from ._ops.dispatch import is_dense, normalize, normalize_or_compose

_FLOATS = frozenset(DTYPES.values())


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    gate: Tensor | None = None,
    **options: Unpack[LayerOptions],
) -> Tensor:
    """torch.nn.functional.rms_norm, with the dtype and the layout that it gives.

    Args:
        input: The tensor to normalize.
        normalized_shape: The trailing dimensions that form a row.
        weight: Multiplies each row. It has that shape.
        eps: Added to the mean square. As in PyTorch, the default is the machine epsilon of float32,
            or of float64 for an input of that dtype.
        gate: A tensor with the input's shape, whose activation multiplies the result.
        **options: `groups`, `gate_order` and `gate_activation`, as in `rmsnorm.rms_norm`.
    """
    row_shape, has_gate = tuple(normalized_shape), gate is not None
    layer_options: LayerOptionItems = ()
    pytorch_can_compute = not has_gate
    if options:
        check_layer_options(options, row_shape)
        layer_options = tuple(options.items())
        pytorch_can_compute = not has_gate and not options_in_effect(layer_options, has_gate)

    if is_dense(input):
        operands, dtype = checked_operands(input, weight, gate, row_shape), input.dtype
        if dtype in _FLOATS and (weight is None or weight.dtype in _FLOATS):
            if eps is None:
                eps = default_eps(dtype)
            y_dtype = dtype
            if is_autocast_enabled("cuda" if input.is_cuda else "cpu"):
                y_dtype = _dtype_under_autocast(input.device, dtype)
            memory_format = _channels_last_format(input) if input.ndim in (4, 5) else None
            axis = -len(row_shape)
            call_options = _options(axis, eps, y_dtype, memory_format, has_gate, layer_options)
            if not pytorch_can_compute:
                return normalize_or_compose(operands, call_options)
            if (y := normalize(operands, call_options)) is not None:
                return y
    if not pytorch_can_compute:
        raise TypeError("with a gate or groups, x and the weight must be dense and floating-point")
    return nn.functional.rms_norm(input, list(row_shape), weight, eps)


def checked_operands(
    x: Tensor, weight: Tensor | None, gate: Tensor | None, row_shape: tuple[int, ...]
) -> Tensors:
    """Gathers a layer's operands. As in PyTorch, a wrong shape is a RuntimeError."""
    shape = x.shape
    if not row_shape or shape[-len(row_shape) :] != row_shape:
        raise RuntimeError(f"normalized_shape is {list(row_shape)}, but x has shape {list(shape)}")
    operands = {"x": x}
    if weight is not None:
        if weight.shape != row_shape:
            raise RuntimeError(
                f"normalized_shape is {list(row_shape)}, but weight has shape {list(weight.shape)}"
            )
        operands["weight"] = weight
    if gate is not None:
        if gate.shape != shape:
            raise RuntimeError(f"gate has shape {list(gate.shape)}, but x has shape {list(shape)}")
        operands["gate"] = gate
    return operands


@cached_outside_dynamo
def _options(
    axis: int,
    eps: float,
    y_dtype: torch.dtype,
    memory_format: torch.memory_format | None,
    has_gate: bool,
    layer_options: LayerOptionItems,
) -> Options:
    in_effect = options_in_effect(layer_options, has_gate)
    return Options(axis=axis, eps=eps, dtype=y_dtype, memory_format=memory_format, **in_effect)


def _dtype_under_autocast(device: torch.device, x_dtype: torch.dtype) -> torch.dtype:
    """The dtype of torch.rms_norm's result while autocast is on.

    PyTorch's rule differs between its versions and between devices, so we try an empty call.
    """
    ask = _ask_autocast if torch.compiler.is_compiling() else _ask_autocast_once
    return ask(device, x_dtype)


def _ask_autocast(device: torch.device, x_dtype: torch.dtype) -> torch.dtype:
    return torch.rms_norm(torch.empty(0, 1, dtype=x_dtype, device=device), [1]).dtype


_ask_autocast_once = functools.cache(_ask_autocast)


def _channels_last_format(x: Tensor) -> torch.memory_format | None:
    """The memory format of an x with 4 or 5 dimensions if that is channels-last, and else None.

    torch.rms_norm keeps such a layout, even with gaps in it, and makes any other one contiguous.
    """
    if x.layout is not torch.strided:
        return None
    channels, batch, spatial = 1, 0, range(x.ndim - 1, 1, -1)
    least_stride = x.stride(channels)
    for dim in (channels, *spatial, batch):  # from the innermost to the outermost
        if least_stride == 0 or x.stride(dim) < least_stride:
            return None
        least_stride = x.stride(dim) * x.shape[dim]
    return torch.channels_last if x.ndim == 4 else torch.channels_last_3d
