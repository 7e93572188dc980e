"""RMSNorm and its gradients, written with PyTorch's own operators.

This is the kernel for export, for higher derivatives, and for devices that the C library does not
serve. It rounds where the C library does (see docs/reference/numerics.md), but it adds in PyTorch's
order, so the last bit of a result may differ.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import silu

from .call import BROADCAST, SHAPED_LIKE, Options, Tensors
from .shapes import broadcast_shape, row_dims


def forward(operands: Tensors, options: Options) -> Tensors:
    outputs = {}
    x = y = operands["x"]
    if "residual" in operands:
        y, x = add_residual(x, operands["residual"], options)
        outputs["sum"] = x

    dtype = _working_dtype(operands)
    y = y.to(dtype)
    if "gate" in operands and options.gate_order == "before":
        y = y * _activate(operands["gate"].to(dtype), options.gate_activation)
    rounding = options.early_rounding
    if rounding is not None and rounding.itemsize > 2:
        rounding = None
    y = _normalize_and_scale(y, _scale(operands, options, dtype), rounding, options)

    # In a model, the steps go on rounding to 16 bits until one has an operand of another dtype.
    if "weight" in operands and operands["weight"].dtype != rounding:
        rounding = None
    if "gate" in operands and options.gate_order == "after":
        y = _rounded(y, rounding) * _activate(operands["gate"].to(dtype), options.gate_activation)
    if "bias" in operands:
        y = _rounded(y, rounding) + _broadcast("bias", operands, options, dtype)
        if operands["bias"].dtype != rounding:
            rounding = None
    if options.activation is not None:
        y = _activate(_rounded(y, rounding), options.activation)
    outputs["y"] = _with_memory_format(y.to(options.dtype or x.dtype), x, options.memory_format)
    return outputs


def add_residual(x: Tensor, residual: Tensor, options: Options) -> tuple[Tensor, Tensor]:
    """Returns the sum as it is to be normalized, and as it is to be stored."""
    total = x + residual
    if options.exact_sum and total.dtype.itemsize == 2:
        return x.float() + residual.float(), total
    return total, total


def backward(operands: Tensors, options: Options) -> Tensors:
    dtype = _working_dtype(operands)
    x, dy = operands["x"].to(dtype), operands["dy"].to(dtype)
    scale = _scale(operands, options, dtype)
    gating = gate_slope = x.new_ones(())
    if "gate" in operands:
        gate = operands["gate"].to(dtype)
        gating = _activate(gate, options.gate_activation)
        gate_slope = _slope(gate, options.gate_activation)
    is_gated_before = options.gate_order == "before"
    gating_before, gating_after = (gating, 1) if is_gated_before else (1, gating)

    rows = _groups_as_rows(x * gating_before, options)
    rstd, dot_multiplier = _statistic(rows, options)
    x_hat = rows * rstd
    unweighted = _rows_like(x, x_hat, options) * options.factor

    # z is the input of the activation, and g is the gradient of x_hat.
    dz = dy * gating_after
    if options.activation is not None:
        bias = _broadcast("bias", operands, options, dtype) if "bias" in operands else 0
        dz = dz * _slope(unweighted * scale + bias, options.activation)
    g = _groups_as_rows(dz * options.factor * scale, options)
    mean_g_xhat = (g * x_hat).sum(-1, keepdim=True) * dot_multiplier
    drows = _rows_like(x, (g - x_hat * mean_g_xhat) * rstd, options)

    # Each of these has x's shape.
    terms = {
        "dx": drows * gating_before,
        "dweight": dz * unweighted,
        "dbias": dz,
        "dgate": (drows * x if is_gated_before else dy * unweighted * scale) * gate_slope,
    }
    outputs = {}
    for name in options.gradients:
        operand, gradient = operands[SHAPED_LIKE[name]], terms[name]
        if SHAPED_LIKE[name] in BROADCAST:
            gradient = _sum_to(gradient, broadcast_shape(operand.shape, x.shape, options))
        gradient = gradient.to(operand.dtype).reshape(operand.shape)
        outputs[name] = _with_memory_format(gradient, operand, options.gradient_format)
    if "dsum" in operands:
        outputs["dx"] = outputs["dx"] + operands["dsum"]
    return outputs


def _normalize_and_scale(
    x: Tensor, scale: Tensor, rounding: torch.dtype | None, options: Options
) -> Tensor:
    """x_hat times the factor and the scale. ONNX has one operator for each torch.rms_norm here."""
    is_rms, has_factor = options.statistic == "rms", options.factor != 1
    has_plain_rows = options.groups == 1 and options.channel_axis is None
    has_one_row = scale.ndim == len(row_dims(x.ndim, options.axis, options.channel_axis))
    if is_rms and has_plain_rows and has_one_row and not has_factor and rounding is None:
        return torch.rms_norm(x, scale.shape, scale, options.eps)

    rows = _groups_as_rows(x, options)
    if is_rms:
        ones = rows.new_ones(rows.shape[-1])  # without a weight, ONNX makes ones as large as x
        x_hat = torch.rms_norm(rows, ones.shape, ones, options.eps)
    else:
        x_hat = rows * _statistic(rows, options)[0]
    y = _rounded(_rows_like(x, x_hat, options), rounding)
    if has_factor:
        y = _rounded(y * options.factor, rounding)
    return y * scale


def _statistic(rows: Tensor, options: Options) -> tuple[Tensor, Tensor | float]:
    """Returns rstd, and what backward multiplies the row's sum of g * x_hat by.

    That is 0 for a clamped row, whose rstd does not depend on its values.
    """
    sum_of_squares = (rows * rows).sum(-1, keepdim=True)
    if options.statistic != "l2-clamped":
        dot_multiplier = 1 / rows.shape[-1] if options.statistic == "rms" else 1.0
        return torch.rsqrt(sum_of_squares * dot_multiplier + options.eps), dot_multiplier
    # A clamped row takes no root of its own, since the root has no derivative at zero.
    is_clamped = sum_of_squares.sqrt() < options.eps
    norm = sum_of_squares.masked_fill(is_clamped, 1).sqrt().masked_fill(is_clamped, options.eps)
    return norm.reciprocal(), ~is_clamped


def _working_dtype(operands: Tensors) -> torch.dtype:
    """float64 if any operand has it, and otherwise float32."""
    dtypes = [operand.dtype for operand in operands.values()]
    return reduce(torch.promote_types, dtypes, torch.float32)


def _rounded(values: Tensor, rounding: torch.dtype | None) -> Tensor:
    return values if rounding is None else values.to(rounding).to(values.dtype)


def _groups_as_rows(tensor: Tensor, options: Options) -> Tensor:
    """Rearranges a tensor of x's shape so that its last dimension is one group."""
    if options.channel_axis is not None:
        tensor = tensor.movedim(options.channel_axis, -1)
    group_size = tensor.shape[options.axis :].numel() // options.groups
    return tensor.reshape(*tensor.shape[: options.axis], options.groups, group_size)


def _rows_like(x: Tensor, rows: Tensor, options: Options) -> Tensor:
    """Undoes `_groups_as_rows`."""
    if options.channel_axis is None:
        return rows.reshape(x.shape)
    channels_last = rows.reshape(*rows.shape[:-2], x.shape[options.channel_axis])
    return channels_last.movedim(-1, options.channel_axis)


def _broadcast(name: str, operands: Tensors, options: Options, dtype: torch.dtype) -> Tensor:
    """The weight or the bias, in a shape that broadcasts against x."""
    operand = operands[name]
    return operand.to(dtype).reshape(broadcast_shape(operand.shape, operands["x"].shape, options))


def _sum_to(terms: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Sums over the dimensions along which a tensor of this shape is broadcast."""
    padded_shape = (1,) * (terms.ndim - len(shape)) + shape
    dims = [dim for dim, size in enumerate(padded_shape) if size == 1]
    return terms.sum(dims) if dims else terms


def _scale(operands: Tensors, options: Options, dtype: torch.dtype) -> Tensor:
    """The weight plus its offset, or else ones."""
    if "weight" not in operands:
        x = operands["x"]
        return torch.ones_like(x.new_empty(broadcast_shape((), x.shape, options), dtype=dtype))
    weight = _broadcast("weight", operands, options, dtype)
    return weight + options.weight_offset if options.weight_offset else weight


def _activate(z: Tensor, function: str) -> Tensor:
    return torch.sigmoid(z) if function == "sigmoid" else silu(z)


def _slope(z: Tensor, function: str) -> Tensor:
    sigmoid = torch.sigmoid(z)
    sigmoid_slope = sigmoid * (1 - sigmoid)
    return sigmoid_slope if function == "sigmoid" else sigmoid + z * sigmoid_slope


def _with_memory_format(
    output: Tensor, like: Tensor, memory_format: torch.memory_format | None
) -> Tensor:
    if memory_format is not torch.preserve_format:
        return output.contiguous(memory_format=memory_format or torch.contiguous_format)
    if like.is_contiguous():
        return output.contiguous()
    # Lay the output's dimensions out in memory in the order that those of `like` have.
    order = torch.empty_like(like).dim_order()
    inverse_order = [order.index(dim) for dim in range(like.ndim)]
    return output.permute(order).contiguous().permute(inverse_order)
