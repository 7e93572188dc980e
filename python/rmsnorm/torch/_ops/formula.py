"""RMSNorm and its gradients, written with PyTorch's own operators.

This is the kernel for export, for higher derivatives, and for devices that the C library does not
serve. It rounds where the C library does (see docs/numerics.md), but it adds in PyTorch's order, so
the last bit of a result may differ.
"""

from functools import reduce

import torch
from torch import Tensor

from .call import SHAPED_LIKE, Options, Tensors


def forward(operands: Tensors, options: Options) -> Tensors:
    outputs = {}
    x, weight, gate = operands["x"], operands.get("weight"), operands.get("gate")
    if "residual" in operands:
        x = outputs["sum"] = x + operands["residual"]

    dtype = _working_dtype(operands)
    y, scale = x.to(dtype), _scale(operands, options, dtype)
    rounding = options.early_rounding if options.early_rounding != dtype else None
    if gate is not None and options.gate_order == "before":
        y = y * _activate(gate.to(dtype), options)

    if options.groups == 1 and rounding is None:
        y = torch.rms_norm(y, scale.shape, scale, options.eps)
    else:
        rows = _groups_as_rows(y, options)
        ones = rows.new_ones(rows.shape[-1])  # without a weight, ONNX makes ones as large as x
        x_hat = torch.rms_norm(rows, ones.shape, ones, options.eps).reshape(y.shape)
        y = x_hat.to(rounding or dtype).to(dtype) * scale

    if gate is not None and options.gate_order == "after":
        # In a model, x_hat times a weight of the same 16-bit dtype is rounded to that dtype too.
        if weight is not None and weight.dtype == rounding:
            y = y.to(rounding).to(dtype)
        y = y * _activate(gate.to(dtype), options)
    outputs["y"] = _with_memory_format(y.to(options.dtype or x.dtype), x, options.memory_format)
    return outputs


def backward(operands: Tensors, options: Options) -> Tensors:
    dtype = _working_dtype(operands)
    x, dy = operands["x"].to(dtype), operands["dy"].to(dtype)
    scale = _scale(operands, options, dtype)
    activation = slope = x.new_ones(())
    if "gate" in operands:
        activation, slope = _activation_and_slope(operands["gate"].to(dtype), options)
    is_gated_before = options.gate_order == "before"
    factor_before, factor_after = (activation, 1) if is_gated_before else (1, activation)

    # The norm itself maps `rows` to x_hat, and g is the gradient of x_hat.
    rows = _groups_as_rows(x * factor_before, options)
    g = _groups_as_rows(dy * factor_after * scale, options)
    rstd = torch.rsqrt((rows * rows).mean(-1, keepdim=True) + options.eps)
    x_hat = rows * rstd
    drows = ((g - x_hat * (g * x_hat).mean(-1, keepdim=True)) * rstd).reshape(x.shape)
    dy_x_hat = dy * x_hat.reshape(x.shape)

    gradients = {
        "dx": drows * factor_before,
        "dweight": (dy_x_hat * factor_after).reshape(-1, scale.numel()).sum(0),
        "dgate": (drows * x if is_gated_before else dy_x_hat * scale) * slope,
    }
    outputs = {}
    for name in options.gradients:
        operand = operands[SHAPED_LIKE[name]]
        outputs[name] = gradients[name].to(operand.dtype).reshape(operand.shape).contiguous()
    if "dsum" in operands:
        outputs["dx"] = outputs["dx"] + operands["dsum"]
    return outputs


def _working_dtype(operands: Tensors) -> torch.dtype:
    """float64 if any operand has it, and otherwise float32."""
    dtypes = [operand.dtype for operand in operands.values()]
    return reduce(torch.promote_types, dtypes, torch.float32)


def _groups_as_rows(tensor: Tensor, options: Options) -> Tensor:
    """Reshapes a tensor of x's shape so that its last dimension is one group."""
    group_size = tensor.shape[options.axis :].numel() // options.groups
    return tensor.reshape(*tensor.shape[: options.axis], options.groups, group_size)


def _scale(operands: Tensors, options: Options, dtype: torch.dtype) -> Tensor:
    """The weight plus its offset, in the shape of a row."""
    x = operands["x"]
    row_shape = x.shape[options.axis :]
    if "weight" not in operands:
        return torch.ones_like(x.new_empty(row_shape, dtype=dtype))
    weight = operands["weight"].to(dtype).reshape(row_shape)
    return weight + options.weight_offset if options.weight_offset else weight


def _activate(gate: Tensor, options: Options) -> Tensor:
    if options.gate_activation == "sigmoid":
        return torch.sigmoid(gate)
    return torch.nn.functional.silu(gate)


def _activation_and_slope(gate: Tensor, options: Options) -> tuple[Tensor, Tensor]:
    sigmoid = torch.sigmoid(gate)
    slope = sigmoid * (1 - sigmoid)
    if options.gate_activation == "sigmoid":
        return sigmoid, slope
    return gate * sigmoid, sigmoid + gate * slope


def _with_memory_format(y: Tensor, x: Tensor, memory_format: torch.memory_format | None) -> Tensor:
    if memory_format is not torch.preserve_format:
        return y.contiguous(memory_format=memory_format or torch.contiguous_format)
    if x.is_contiguous():
        return y
    # Lay y's dimensions out in memory in the order that x's have.
    order = torch.empty_like(x).dim_order()
    return y.permute(order).contiguous().permute([order.index(dim) for dim in range(x.ndim)])
