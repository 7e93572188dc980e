"""What the operators do beneath autograd: on real tensors, and on those that have only shapes."""

import functools
import os
import warnings
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._arrays import dtype_name
from ..._arrays.torch_tensors import aligned, empty_like, is_aligned, queue_of
from . import formula as _formula
from .call import Backward, Forward, Gradients, tensors_of


@functools.cache
def _has_backend(device: torch.device) -> bool:
    """A package that was built without CUDA still runs a model on a GPU, and says so."""
    try:
        nothing = torch.empty(0, 1, dtype=torch.float32, device=device)
        _native.forward(queue_of(nothing), x=nothing, y=nothing)
    except (RuntimeError, ValueError) as error:
        warnings.warn(f"rmsnorm runs PyTorch's formula on {device}: {error}", stacklevel=1)
        return False
    return True


def _is_served(call: Forward | Backward) -> bool:
    """For a call that is not on the CPU. A backend that was asked for runs, or says why not."""
    if not call.x.is_cuda:
        return False
    for each in call.inputs():
        if each is not None and each.dtype is torch.float64:
            return False
    return os.getenv("RMSNORM_BACKEND", "") not in ("", "auto") or _has_backend(call.x.device)


def _is_aligned(*tensors: Tensor | None) -> bool:
    return all(each is None or is_aligned(each) for each in tensors)


def _aligned(*tensors: Tensor | None) -> list[Any]:
    return [None if each is None else aligned(each) for each in tensors]


def forward(call: Forward, residual: Tensor | None = None, total: Tensor | None = None) -> Tensor:
    """With a residual, it stores x + residual in `total` and normalizes that."""
    x, weight, axis, eps, offset, rounding, dtype, layout, gate, groups, order, activation = call
    if not x.is_cpu and not _is_served(call):
        summed = x if residual is None else torch.add(x, residual, out=total)
        return _formula.forward(call._replace(x=summed))
    y = empty_like(x, dtype, layout)
    early = rounding and dtype_name(rounding)
    try:
        if gate is None and groups == 1 and residual is None:  # each keyword takes time to read
            _native.forward(
                queue_of(x),
                x=x,
                weight=weight,
                y=y,
                axis=axis,
                eps=eps,
                weight_offset=offset,
                early_rounding=early,
            )
            return y
        _native.forward(
            queue_of(x),
            x=x,
            weight=weight,
            residual=residual,
            gate=gate,
            y=y,
            sum=total,
            axis=axis,
            eps=eps,
            weight_offset=offset,
            early_rounding=early,
            groups=groups,
            gate_order=order,
            gate_activation=activation,
        )
    except ValueError:  # the library checks the alignment anyway, so we look only after an error
        if _is_aligned(*call.inputs(), residual):
            raise
        *inputs, residual = _aligned(*call.inputs(), residual)
        return forward(call.given(*inputs), residual, total)
    return y


def backward(call: Backward, dsum: Tensor | None = None) -> Gradients:
    if not call.x.is_cpu and not _is_served(call):
        dx, dweight, dgate = _formula.backward(call)
        return dx if dx is None or dsum is None else dx + dsum, dweight, dgate
    dx, dweight, dgate = [None if of is None else empty_like(of) for of in call.differentiated()]
    try:
        _native.backward(
            queue_of(call.x),
            x=call.x,
            weight=call.weight,
            gate=call.gate,
            dy=call.dy,
            dsum=dsum,
            dx=dx,
            dweight=dweight,
            dgate=dgate,
            axis=call.axis,
            eps=call.eps,
            weight_offset=call.weight_offset,
            groups=call.groups,
            gate_order=call.gate_order,
            gate_activation=call.gate_activation,
        )
    except ValueError:
        if _is_aligned(*call.inputs(), dsum):
            raise
        *inputs, dsum = _aligned(*call.inputs(), dsum)
        return backward(call.given(*inputs), dsum)
    return dx, dweight, dgate


def _check_devices(call: Forward | Backward) -> None:
    """One tensor on the meta device sends a call here, where it must not pass for a real one."""
    for name, other in tensors_of(call).items():
        if other.device != call.x.device:
            raise RuntimeError(f"x is on {call.x.device}, but {name} is on {other.device}")


def fake_forward(call: Forward) -> Tensor:
    _check_devices(call)
    layout = call.memory_format or torch.contiguous_format
    return torch.empty_like(call.x, dtype=call.dtype, memory_format=layout)


def fake_backward(call: Backward) -> Gradients:
    _check_devices(call)
    return tuple(None if of is None else of.new_empty(of.shape) for of in call.differentiated())
