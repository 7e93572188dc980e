"""Chooses how a layer's call runs: straight in a kernel, through an operator, or not by us at all.

A call goes through an operator only if something *observes* it, such as a compiler, a mode or a
transform. The caller has checked the operands' shapes, and the dtype of x.

Importing this module registers every rule of the operators.
"""

import sys
from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad

from . import autograd, batching, formula, kernels, operators
from .call import DTYPES, MAX_RANK, Options, Tensors
from .observers import is_observed, may_have_tangents

operators.register()
autograd.register()
batching.register()
if torch.distributed.is_available():
    from . import sharding

    sharding.register()

_FLOATS = frozenset(DTYPES.values())
_DEVICE_TYPES = frozenset({"cpu", "cuda", "meta"})
# Of the tensor subclasses that define __torch_dispatch__, these either have a rule for our
# operators or pass them on to the tensor that they wrap.
_KNOWN_SUBCLASSES = "DTensor", "AsyncCollectiveTensor", "FakeTensor", "FunctionalTensor"


def is_dense(value: object) -> bool:
    """Whether it is a tensor with a shape. A nested tensor has none, nor does a tracer's proxy."""
    return isinstance(value, Tensor) and not value.is_nested


def normalize(operands: Tensors, options: Options) -> Tensor | None:
    """Returns y, or None if we cannot take the call. The caller then runs a formula of its own."""
    if not is_observed(operands):
        # The C library checks its limits much faster than Python can, so we let it try first.
        try:
            if is_grad_enabled() or forward_ad._current_level >= 0:
                return autograd.forward_unobserved(operands, options)
            return kernels.forward(operands, options)["y"]
        except (TypeError, ValueError):
            if _is_within_limits(operands, options):
                raise
            return None

    if not _is_within_limits(operands, options) or not _operators_accept(operands):
        return None
    if _is_in_onnx_export():
        # The older exporter traces instead of exporting, and does not know torch.rms_norm.
        return formula.forward(operands, options)["y"] if torch.compiler.is_exporting() else None
    y: Any = autograd.through_operator(operators.forward, operands, options)["y"]
    is_sharded = type(y).__name__ == "DTensor"
    return sharding.shard_like_operands(y, operands, options) if is_sharded else y


def normalize_or_compose(operands: Tensors, options: Options) -> Tensor:
    """Returns y, for a caller that has no formula of its own to fall back on."""
    y = normalize(operands, options)
    return formula.forward(operands, options)["y"] if y is None else y


def add_and_normalize(
    operands: Tensors, residual: Tensor, options_for: Callable[[Tensors, torch.dtype], Options]
) -> tuple[Tensor, Tensor]:
    """Returns y and x + residual. `options_for` takes a call's operands and the dtype of that sum.

    No operator takes a residual, so only a call that nothing observes gets both from one pass.
    """
    x, with_residual = operands["x"], operands | {"residual": residual}
    options = options_for(with_residual, torch.promote_types(x.dtype, residual.dtype))
    if (
        not is_observed(with_residual)
        and not may_have_tangents()
        and residual.shape == x.shape
        and _is_within_limits(with_residual, options)
    ):
        return autograd.add_forward_unobserved(operands, residual, options)
    to_normalize, total = formula.add_residual(x, residual, options)
    operands = operands | {"x": to_normalize}
    return normalize_or_compose(operands, options_for(operands, total.dtype)), total


def _is_within_limits(operands: Tensors, options: Options) -> bool:
    """Whether the C library accepts such a call. PyTorch's own operators accept more."""
    shape, device = operands["x"].shape, operands["x"].device
    for operand in operands.values():
        if operand.device != device or operand.dtype not in _FLOATS:
            return False
    channel_axis = options.channel_axis
    row_shape = shape[options.axis :] if channel_axis is None else (shape[channel_axis],)
    return 0 <= options.eps < inf and len(shape) <= MAX_RANK and 0 not in row_shape


def _operators_accept(operands: Tensors) -> bool:
    for operand in operands.values():
        tensor_class = type(operand)
        has_own_dispatch = tensor_class.__torch_dispatch__ is not Tensor.__torch_dispatch__
        if has_own_dispatch and tensor_class.__name__ not in _KNOWN_SUBCLASSES:
            return False
        if operand.layout is not torch.strided:
            return False
    return operands["x"].device.type in _DEVICE_TYPES


def _is_in_onnx_export() -> bool:
    if torch.compiler.is_dynamo_compiling() or "torch.onnx" not in sys.modules:
        return False
    return torch.onnx.is_in_onnx_export()
