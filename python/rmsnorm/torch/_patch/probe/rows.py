"""Guesses which of x's dimensions a layer normalizes. Each guess gets a trial of its own."""

from dataclasses import dataclass, replace
from itertools import dropwhile
from math import prod

from torch import Tensor, nn

from ..introspection import find_bias, find_weight
from ..sandbox.rejection import Rejected

Shape = tuple[int, ...]

_MAX_WIDTH = 2**20  # samples of wider rows would take too much time and memory
_EMPTY_SHARD = (0,)  # the shape that FSDP1 leaves a weight in, on a process that holds none of it
_CHANNELS_FIRST_RANKS = 4, 5, 3  # images, videos and sound


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Where in x a layer's rows are."""

    shape: Shape | None  # None is one dimension of any width
    channel_axis: int | None = None  # None is the last dimensions
    leading_dims: int = 2  # the number of other dimensions in the samples
    parameter_shape: Shape | None = None  # of the weight and the bias, if it is not `shape`

    def allow(self, leading_dims: int) -> bool:
        """Whether the channel axis and the parameters line up with an x of that many."""
        rank = leading_dims + len(self.shape or (1,))
        if self.channel_axis is None:
            return rank >= len(self.parameter_shape or ())
        if self.parameter_shape is not None:
            return leading_dims == self.leading_dims
        return -rank <= self.channel_axis < rank

    def describe(self) -> str:
        if self.channel_axis is not None:
            return f"dimension {self.channel_axis}"
        rank = len(self.shape or (1,))
        return "the last dimension" if rank == 1 else f"the last {rank} dimensions"


def with_rows_last(tensor: Tensor, channel_axis: int | None) -> Tensor:
    return tensor if channel_axis is None else tensor.movedim(channel_axis, -1)


def rows_to_try(layer: nn.Module) -> list[Rows]:
    """The likeliest guess comes first.

    A row has the shape of the weight. Without one, a layer either takes any width, or has the shape
    of a row in one of its attributes.
    """
    parameter = find_weight(layer) or find_bias(layer)
    shapes: list[Shape | None]
    if parameter is None or parameter.shape == _EMPTY_SHARD:
        shapes = [None, *_shapes_in_attributes(layer)]
    elif _can_be_measured(parameter.shape):
        shapes = [parameter.shape]
    else:
        return [_rows_of_broadcast_parameter(parameter.shape)]

    guesses = []
    for shape in shapes:
        guesses.append(last := Rows(shape=shape))
        if shape is None or len(shape) == 1:
            guesses.append(replace(last, leading_dims=3))  # it may take only images, or only heads
            guesses += [
                replace(last, channel_axis=axis, leading_dims=rank - 1)
                for axis in (1, *_axes_in_attributes(layer))
                for rank in _CHANNELS_FIRST_RANKS
                if -rank <= axis < rank - 1
            ]
    return guesses


def _rows_of_broadcast_parameter(shape: Shape) -> Rows:
    """A weight such as [C, 1, 1] or [1, 1, C] says by itself where the rows are."""
    rest = tuple(dropwhile(lambda size: size == 1, shape))
    if _can_be_measured(rest):
        leading_dims = max(2, len(shape) - len(rest))
        return Rows(shape=rest, leading_dims=leading_dims, parameter_shape=shape)
    if _can_be_measured(rest[:1]) and prod(rest) == rest[0]:
        rank = max(len(shape), len(rest) + 1)
        axis = rank - len(rest)
        return Rows(shape=rest[:1], channel_axis=axis, leading_dims=rank - 1, parameter_shape=shape)
    raise Rejected(
        f"its weight has shape {list(shape)}, where we support one row of 2 to {_MAX_WIDTH} elements"
    )


def _shapes_in_attributes(layer: nn.Module) -> list[Shape]:
    shapes = []
    for value in vars(layer).values():
        sizes = tuple(value) if isinstance(value, (tuple, list)) else (value,)
        if all(type(size) is int for size in sizes) and _can_be_measured(sizes):
            shapes.append(sizes)
    return list(dict.fromkeys(shapes))


def _axes_in_attributes(layer: nn.Module) -> list[int]:
    """Apart from 1 and -1, which are tried anyway."""
    return [
        value
        for name, value in vars(layer).items()
        if ("dim" in name or "axis" in name) and type(value) is int and abs(value) != 1
    ]


def _can_be_measured(row_shape: Shape) -> bool:
    """A size of 1 would broadcast, so it cannot be that of a row's dimension."""
    return min(row_shape, default=0) >= 2 and prod(row_shape) <= _MAX_WIDTH
