"""Which of x's dimensions form a row, and how the other operands line up with x.

A row is x's trailing dimensions, or its channel axis. The weight and the bias are each flat, or
have a shape that broadcasts to x's and holds whole rows. A *modulated* one differs between rows:

    x             row             may be
    [B, T, C]     the last        [C]; modulated, [B, 1, C] or [B, T, C]
    [B, C, H, W]  channel axis 1  [C] or [C, 1, 1]; modulated, [B, C, 1, 1]

Every other operand has x's shape.
"""

from collections.abc import Sequence

from torch import Tensor

from .call import Options, Tensors


def row_dims(rank: int, axis: int, channel_axis: int | None) -> range:
    """The dimensions that form a row, counted from the front of an x of this rank."""
    if channel_axis is None:
        return range(axis % rank, rank)
    return range(channel_axis % rank, channel_axis % rank + 1)


def broadcast_shape(
    shape: Sequence[int], x_shape: Sequence[int], options: Options
) -> tuple[int, ...]:
    """The shape in which a weight or a bias broadcasts against x. Only a flat one has to change."""
    if len(shape) > 1:
        return tuple(shape)
    dims = row_dims(len(x_shape), options.axis, options.channel_axis)
    return *x_shape[dims.start : dims.stop], *[1] * (len(x_shape) - dims.stop)


def checked_operands(
    x: Tensor,
    weight: Tensor | None,
    gate: Tensor | None,
    bias: Tensor | None,
    row_shape: tuple[int, ...],
    channel_axis: int | None,
) -> Tensors:
    """Gathers a layer's operands. As in PyTorch, a wrong shape is a RuntimeError."""
    shape, row_rank = x.shape, len(row_shape)
    if channel_axis is not None:
        _check_channels(shape, row_shape, channel_axis)
    elif row_rank != 1 or not shape or shape[-1] != row_shape[0]:  # quicker than a slice
        _check_trailing_dims(shape, row_shape)

    operands = {"x": x}
    if weight is not None:
        # The ranks come first, or else an exporter would note that the batch size is not the width.
        weight_shape = weight.shape
        if len(weight_shape) != row_rank or weight_shape != row_shape:
            _check_broadcast("weight", weight_shape, shape, row_shape, channel_axis)
        operands["weight"] = weight
    if gate is not None:
        if gate.shape != shape:
            raise RuntimeError(f"gate has shape {list(gate.shape)}, but x has shape {list(shape)}")
        operands["gate"] = gate
    if bias is not None:
        if isinstance(bias, bool):
            raise TypeError(f"bias is {bias}, but a function takes a tensor or None for it")
        if bias.ndim != row_rank or bias.shape != row_shape:
            _check_broadcast("bias", bias.shape, shape, row_shape, channel_axis)
        operands["bias"] = bias
    return operands


def _check_trailing_dims(x_shape: Sequence[int], row_shape: tuple[int, ...]) -> None:
    if row_shape and x_shape[-len(row_shape) :] == row_shape:
        return
    could_be_channels = len(x_shape) > 2 and x_shape[1:2] == row_shape
    advice = "; to normalize over dimension 1, give channel_axis=1" if could_be_channels else ""
    raise RuntimeError(
        f"normalized_shape is {list(row_shape)}, but x has shape {list(x_shape)}{advice}"
    )


def _check_channels(x_shape: Sequence[int], row_shape: tuple[int, ...], channel_axis: int) -> None:
    if not -len(x_shape) <= channel_axis < len(x_shape):
        raise RuntimeError(
            f"channel_axis is {channel_axis}, but x of shape {list(x_shape)} has no such dimension"
        )
    if (x_shape[channel_axis],) != row_shape:
        raise RuntimeError(
            f"normalized_shape is {list(row_shape)}, but x of shape {list(x_shape)} has "
            f"{x_shape[channel_axis]} channels in dimension {channel_axis}"
        )


def _check_broadcast(
    name: str,
    shape: Sequence[int],
    x_shape: Sequence[int],
    row_shape: tuple[int, ...],
    channel_axis: int | None,
) -> None:
    dims = row_dims(len(x_shape), -len(row_shape), channel_axis)
    missing_dims = len(x_shape) - len(shape)
    if 0 <= missing_dims <= dims.start and all(
        (not dims.start <= dim < dims.stop and size == 1) or size == x_shape[dim]
        for dim, size in enumerate(shape, missing_dims)
    ):
        return
    raise RuntimeError(
        f"normalized_shape is {list(row_shape)}, but {name} has shape {list(shape)}; it must have "
        f"that shape, or one that holds whole rows and broadcasts to x's, which is {list(x_shape)}"
    )
