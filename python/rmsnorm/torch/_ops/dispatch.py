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
from torch import Tensor

from . import autograd, batching, formula, operators
from .call import DTYPES, MAX_RANK, Options, Tensors
from .observers import is_observed, may_have_tangents
from .prepared import Arguments, PreparedCalls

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

_is_inlining = False


def set_inlining(enabled: bool) -> None:
    """Chooses what torch.compile makes of every norm of ours, patched layers included.

    By default a compiled graph calls our kernels, and so has our bits. With inlining it holds the
    formula, which is the class's own for a patched layer. The compiler can then fuse a norm with its
    neighbours, and the last bits are the compiler's. Eager calls and torch.export are not affected.
    A function that is already compiled is compiled again when this changes.
    """
    global _is_inlining
    _is_inlining = bool(enabled)


def is_dense(value: object) -> bool:
    """Whether it is a tensor with a shape. A nested tensor has none, nor does a tracer's proxy."""
    return isinstance(value, Tensor) and not value.is_nested


def normalize(
    operands: Tensors,
    options: Options,
    prepared: PreparedCalls | None = None,
    arguments: Arguments = (),
) -> Tensor | None:
    """Returns y, or None if we cannot take the call. The caller then runs a formula of its own.

    If the call can be repeated, it is added to `prepared` as the one for these `arguments`.
    """
    if not is_observed(operands):
        # The C library checks its limits much faster than Python can, so we let it try first.
        try:
            y = autograd.forward_unobserved(operands, options)
        except (TypeError, ValueError):
            if _is_within_limits(operands, options):
                raise
            return None
        if prepared is not None and not y.requires_grad:
            prepared.add(arguments, operands, options, {"y": y})
        return y

    if _is_inlining and torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting():
        return None
    if not _is_within_limits(operands, options) or not _operators_accept(operands):
        return None
    if _is_in_onnx_export():
        # The older exporter traces instead of exporting, and does not know torch.rms_norm.
        return formula.forward(operands, options)["y"] if torch.compiler.is_exporting() else None
    result: Any = autograd.through_operator(operators.forward, operands, options)["y"]
    is_sharded = type(result).__name__ == "DTensor"
    return sharding.shard_like_operands(result, operands, options) if is_sharded else result


def normalize_or_compose(
    operands: Tensors,
    options: Options,
    prepared: PreparedCalls | None = None,
    arguments: Arguments = (),
) -> Tensor:
    """Returns y, for a caller that has no formula of its own to fall back on."""
    y = normalize(operands, options, prepared, arguments)
    return formula.forward(operands, options)["y"] if y is None else y


def add_and_normalize(
    operands: Tensors,
    residual: Tensor,
    options_for: Callable[[Tensors, torch.dtype], Options],
    prepared: PreparedCalls,
    arguments: Arguments,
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
        y, total = autograd.add_forward_unobserved(operands, residual, options)
        prepared.add(arguments, with_residual, options, {"y": y, "sum": total})
        return y, total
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
