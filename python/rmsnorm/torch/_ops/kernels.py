"""Allocates a call's outputs and has the C library fill them.

Nothing here records a gradient. A call on a device that the library does not serve runs `formula`
instead. The fake kernels give a compiler the outputs' shapes without computing anything.
"""

import functools
import os
import warnings

import torch

from ... import _native
from ..._arrays.torch_tensors import empty_like, queue_of
from . import formula
from .call import SHAPED_LIKE, Options, Tensors


def forward(operands: Tensors, options: Options) -> Tensors:
    x = operands["x"]
    if not x.is_cpu and not library_serves(operands):
        return formula.forward(operands, options)
    outputs = {"y": empty_like(x, options.dtype, options.memory_format)}
    if "residual" in operands:
        sum_dtype = torch.promote_types(x.dtype, operands["residual"].dtype)
        outputs["sum"] = empty_like(x, sum_dtype, options.memory_format)
    _native.forward(queue_of(x), options.packed, **operands, **outputs)
    return outputs


def backward(operands: Tensors, options: Options) -> Tensors:
    x = operands["x"]
    if not x.is_cpu and not library_serves(operands):
        return formula.backward(operands, options)
    layout = options.gradient_format
    outputs = {
        name: empty_like(operands[SHAPED_LIKE[name]], None, layout) for name in options.gradients
    }
    _native.backward(queue_of(x), options.packed, **operands, **outputs)
    return outputs


def fake_forward(operands: Tensors, options: Options) -> Tensors:
    _check_devices(operands)
    memory_format = options.memory_format or torch.contiguous_format
    return {"y": torch.empty_like(operands["x"], dtype=options.dtype, memory_format=memory_format)}


def fake_backward(operands: Tensors, options: Options) -> Tensors:
    _check_devices(operands)
    memory_format = options.gradient_format or torch.contiguous_format
    return {
        name: torch.empty_like(operands[SHAPED_LIKE[name]], memory_format=memory_format)
        for name in options.gradients
    }


def library_serves(operands: Tensors) -> bool:
    """Whether the C library takes a call that is not on the CPU."""
    x = operands["x"]
    if not x.is_cuda:
        return False
    for operand in operands.values():
        if operand.dtype is torch.float64:
            return False
    # A backend that was asked for by name either runs the call or says why it cannot.
    is_backend_named = os.getenv("RMSNORM_BACKEND", "") not in ("", "auto")
    return is_backend_named or _has_backend(x.device)


@functools.cache
def _has_backend(device: torch.device) -> bool:
    """Warns once if there is none. A package built without CUDA can still run a model on a GPU."""
    try:
        no_rows = torch.empty(0, 1, dtype=torch.float32, device=device)
        _native.forward(queue_of(no_rows), x=no_rows, y=no_rows)
    except (RuntimeError, ValueError) as error:
        warnings.warn(f"rmsnorm runs PyTorch's formula on {device}: {error}", stacklevel=1)
        return False
    return True


def _check_devices(operands: Tensors) -> None:
    """One meta tensor among real ones sends a call to a fake kernel, where it must not succeed."""
    device = operands["x"].device
    for name, operand in operands.items():
        if operand.device != device:
            raise RuntimeError(f"x is on {device}, but {name} is on {operand.device}")
