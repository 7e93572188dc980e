"""From a layer's call to a kernel or an operator, unless it is one that they cannot take."""

import sys
from math import inf
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad

from . import autograd as _autograd
from . import formula as _formula
from . import kernels as _kernels
from . import operators as _operators
from .call import DTYPES, Forward
from .observers import is_observed

if torch.distributed.is_available():
    from . import sharding as _sharding

    _sharding.register(torch.ops.rmsnorm)

_MAX_RANK = 8
# The subclasses with a __torch_dispatch__ that have a rule for our operators, or pass them on.
_SUBCLASSES = "DTensor", "AsyncCollectiveTensor", "FakeTensor", "FunctionalTensor"
_FLOATS = tuple(DTYPES.values())


def is_dense(tensor: object) -> bool:
    """Whether it has a shape to ask about. A nested tensor or a tracer's proxy has none."""
    return isinstance(tensor, Tensor) and not tensor.is_nested


def _is_within_limits(call: Forward) -> bool:
    shape = call.x.shape
    return (
        0 <= call.eps < inf
        and all(each is None or each.device == call.x.device for each in call.inputs())
        and len(shape) <= _MAX_RANK
        and 0 not in shape[call.axis :]
        and (call.gate is None or call.gate.dtype in _FLOATS)
    )


def _is_known(tensor: Tensor | None) -> bool:
    if tensor is None:
        return True
    kind = type(tensor)
    is_plain = kind.__torch_dispatch__ is Tensor.__torch_dispatch__ or kind.__name__ in _SUBCLASSES
    return is_plain and tensor.layout is torch.strided


def _is_in_onnx_export() -> bool:
    if torch.compiler.is_dynamo_compiling() or "torch.onnx" not in sys.modules:
        return False
    return torch.onnx.is_in_onnx_export()


def normalize(call: Forward) -> Any:
    """y, or None where the caller is to run its own formula."""
    inputs = call.x, call.weight, call.gate
    if not is_observed(inputs):
        try:
            if is_grad_enabled() or forward_ad._current_level >= 0:
                return _autograd.run(_kernels.forward, call, inputs)
            return _kernels.forward(call)
        except (TypeError, ValueError):  # the library checks the limits sooner than Python would
            if _is_within_limits(call):
                raise
    if not _is_within_limits(call):
        return None
    if call.x.device.type not in ("cpu", "cuda", "meta") or not all(map(_is_known, inputs)):
        return None
    if _is_in_onnx_export():  # the older exporter traces, and knows no torch.rms_norm
        return _formula.forward(call) if torch.compiler.is_exporting() else None
    y = _autograd.through_operator(_operators.forward, call)
    return _sharding.cut_like_inputs(call, y) if type(y).__name__ == "DTensor" else y


def add_and_normalize(call: Forward, residual: Tensor) -> tuple[Tensor, Tensor] | None:
    """y and the sum from one pass. None where the caller is to add first, which gives the same."""
    if not _is_within_limits(call) or is_observed((call.x, residual, call.weight, call.gate)):
        return None
    fits = residual.shape == call.x.shape and {call.x.dtype, residual.dtype} <= {*_FLOATS}
    return _autograd.add_forward(call, residual) if fits else None
