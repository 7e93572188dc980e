"""The operators in PyTorch's own: for export, for higher derivatives, and for other devices."""

from functools import reduce

import torch
from torch import Tensor

from .call import Backward, Forward, Gradients, tensors_of


def _working_dtype(call: Forward | Backward) -> torch.dtype:
    dtypes = [each.dtype for each in tensors_of(call).values()]
    return reduce(torch.promote_types, dtypes, torch.float32)


def _grouped(tensor: Tensor, call: Forward | Backward) -> Tensor:
    """With each group as a row, along the last dimension."""
    size = call.x.shape[call.axis :].numel() // call.groups
    return tensor.reshape(*call.x.shape[: call.axis], call.groups, size)


def _scale(call: Forward | Backward, dtype: torch.dtype) -> Tensor:
    shape = call.x.shape[call.axis :]
    if call.weight is None:
        return torch.ones_like(call.x.new_empty(shape, dtype=dtype))
    scale = call.weight.to(dtype).reshape(shape)
    return scale + call.weight_offset if call.weight_offset else scale


def forward(call: Forward) -> Tensor:
    dtype = _working_dtype(call)
    y, scale = call.x.to(dtype), _scale(call, dtype)
    rounding = call.early_rounding if call.early_rounding != dtype else None
    activate = torch.sigmoid if call.gate_activation == "sigmoid" else torch.nn.functional.silu
    if call.gate is not None and call.gate_order == "before":
        y = y * activate(call.gate.to(dtype))

    if call.groups == 1 and rounding is None:
        y = torch.rms_norm(y, scale.shape, scale, call.eps)
    else:
        rows = _grouped(y, call)
        ones = rows.new_ones(rows.shape[-1])  # or ONNX makes them as large as x
        y = torch.rms_norm(rows, ones.shape, ones, call.eps).reshape(y.shape)
        y = y.to(rounding or dtype).to(dtype) * scale

    if call.gate is not None and call.gate_order == "after":
        if call.weight is not None and call.weight.dtype == rounding:
            y = y.to(rounding).to(dtype)
        y = y * activate(call.gate.to(dtype))
    if call.memory_format is torch.preserve_format:
        return y.to(call.dtype) if call.x.is_contiguous() else _like(call.x, y.to(call.dtype))
    return y.to(call.dtype).contiguous(memory_format=call.memory_format or torch.contiguous_format)


def _like(x: Tensor, y: Tensor) -> Tensor:
    """y, with its dimensions in the order that x's have in memory."""
    order = torch.empty_like(x).dim_order()
    return y.permute(order).contiguous().permute([order.index(each) for each in range(x.ndim)])


def backward(call: Backward) -> Gradients:
    dtype = _working_dtype(call)
    x, dy, scale = call.x.to(dtype), call.dy.to(dtype), _scale(call, dtype)
    activation = slope = x.new_ones(())
    if call.gate is not None:
        z = call.gate.to(dtype)
        activation = torch.sigmoid(z)
        slope = activation * (1 - activation)
        if call.gate_activation == "silu":
            activation, slope = z * activation, activation + z * slope
    is_before = call.gate_order == "before"
    before, after = (activation, 1) if is_before else (1, activation)

    rows, g = _grouped(x * before, call), _grouped(dy * after * scale, call)
    inverse = torch.rsqrt((rows * rows).mean(-1, keepdim=True) + call.eps)
    unit = rows * inverse
    drows = ((g - unit * (g * unit).mean(-1, keepdim=True)) * inverse).reshape(x.shape)
    weighted = dy * unit.reshape(x.shape)
    gradients = (
        drows * before,
        (weighted * after).reshape(-1, scale.numel()).sum(0),
        (drows * x if is_before else weighted * scale) * slope,
    )
    return tuple(
        None if of is None else gradient.to(of.dtype).reshape(of.shape).contiguous()
        for gradient, of in zip(gradients, call.differentiated(), strict=True)
    )
