"""Lays tensors out as matrices of rows, so that two calls compare whatever their shapes.

A port may drop the batch dimension, put heads before tokens, or keep channels last. An engine may
compute only the last token's row.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import inf, nan, prod
from typing import NamedTuple

import torch
from torch import Tensor

from .._ops.call import Tensors
from .formula import Formula

# Tensors that are this near hold the same values in the same order. Unrelated ones are at about 1.4.
_CLEARLY_THE_SAME = 0.25

# How far rounding can move an element, relative to its own size plus the mean size in its row.
_TOLERANCE_IN_EPSILONS = 3  # of the coarsest dtype, for a layer that rounds at every step
_LEAST_TOLERANCE = 2e-5  # for a long sum in float32


class Distance(NamedTuple):
    """A fault may move one row far, or every row by less than rounding moves the worst one."""

    worst: float
    median: float


INFINITELY_FAR = Distance(inf, inf)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A tensor becomes rows if it is viewed in `shape`, and its dimensions are put in `order`."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    width: int

    @property
    def count(self) -> int:
        return prod(self.shape) // self.width

    @property
    def ordered_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[dim] for dim in self.order)

    def to_rows(self, tensor: Tensor) -> Tensor:
        """A tensor of another size than x, as an adaptive norm's condition is, is only flattened."""
        if tensor.numel() == prod(self.shape):
            tensor = tensor.reshape(self.shape).permute(self.order)
        return tensor.reshape(self.count, -1)

    def all_to_rows(self, tensors: Tensors) -> Tensors:
        return {role: self.to_rows(tensor) for role, tensor in tensors.items()}

    def from_rows(self, rows: Tensor, shape: Sequence[int]) -> Tensor:
        """Undoes `to_rows`, for a tensor that had this shape."""
        if rows.numel() == prod(self.shape):
            rows = rows.reshape(self.ordered_shape).movedim(
                tuple(range(len(self.order))), self.order
            )
        return rows.reshape(shape).contiguous()


def _with_last(shape: Sequence[int], dim: int, width: int) -> Layout:
    dim %= len(shape)
    order = *(other for other in range(len(shape)) if other != dim), dim
    return Layout(shape=tuple(shape), order=order, width=width)


def layout_of(x: Tensor, formula: Formula | None) -> Layout:
    """Without a formula we do not know which elements are normalized together, so x is one row."""
    shape = x.shape or (1,)
    if formula is None:
        return _with_last(shape, -1, x.numel())
    if formula.channel_axis is not None:
        return _with_last(shape, formula.channel_axis, shape[formula.channel_axis])
    return _with_last(shape, -1, prod(shape[-formula.row_rank :]))


def matching_layout(tensor: Tensor, other: Tensor, layout: Layout) -> Layout | None:
    """The layout of `tensor` that gives rows such as `other` has in `layout`, if there is one.

    The shapes decide, unless another order of the dimensions clearly gives the same values.
    """
    rows = layout.to_rows(other)
    likeliest = _layout_by_shape(tensor.shape, layout)
    for candidate in (likeliest, *_transposed_layouts(tensor.shape, layout)):
        if candidate and distance(rows, candidate.to_rows(tensor)).worst < _CLEARLY_THE_SAME:
            return candidate
    return likeliest


def _layout_by_shape(shape: Sequence[int], layout: Layout) -> Layout | None:
    sizes, width = _without_ones(shape), layout.width
    is_flat = sizes == (prod(layout.shape),)
    if sizes == _without_ones(layout.shape) or is_flat:
        return layout
    if prod(sizes) % width:
        return None
    if layout.count == 1 and width != layout.ordered_shape[-1]:  # the rows' width may be unknown
        return layout if len(sizes) == 2 and prod(sizes) == width else None
    if sizes[-1] != width and sizes.count(width) == 1 and len(sizes) > 2:
        return _with_last(sizes, sizes.index(width), width)
    has_rows_last = sizes[-1] % width == 0 or sizes[-1] == layout.ordered_shape[-1]
    return _with_last(sizes, -1, width) if has_rows_last else None


def _transposed_layouts(shape: Sequence[int], layout: Layout) -> Iterator[Layout]:
    sizes, wanted = _without_ones(shape), _without_ones(layout.ordered_shape)
    if sorted(sizes) == sorted(wanted):
        for order in permutations(range(len(sizes))):
            candidate = Layout(shape=sizes, order=order, width=layout.width)
            if candidate.ordered_shape == wanted:
                yield candidate


def _without_ones(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1) or (1,)


def distance(rows: Tensor, others: Tensor) -> Distance:
    """How far each of `others` is from its partner in `rows`, relative to that one's size.

    A row counts as no smaller than the median one, since a small row may be what was left of large
    terms. If one side has fewer rows, they are the other's first or last ones. The result is
    infinite if only `others` holds an infinity or a NaN, and is NaN if `rows` does.
    """
    if not rows.isfinite().all():
        return Distance(nan, nan)
    if not others.isfinite().all() or rows.shape[1] != others.shape[1]:
        return INFINITELY_FAR
    count = min(len(rows), len(others))
    if len(rows) != len(others):
        return min(distance(rows[:count], others[:count]), distance(rows[-count:], others[-count:]))
    rows = rows.double()
    sizes, errors = rows.norm(dim=1), (rows - others).norm(dim=1)
    relative = torch.where(errors == 0, 0, errors / sizes.clamp(min=sizes.median()))
    return Distance(float(relative.max()), float(relative.median()))


def excess(expected: Tensor, y: Tensor, dtypes: Collection[torch.dtype]) -> Tensor:
    """For each row of two outputs of the same input, its largest error over what rounding allows.

    So a row is beyond rounding if that is over 1. A row where `expected` is not finite gets 0.
    """
    formats = [torch.finfo(dtype) for dtype in dtypes]
    tolerance = max(_LEAST_TOLERANCE, *(_TOLERANCE_IN_EPSILONS * each.eps for each in formats))
    sizes = expected.float().abs()
    allowed = tolerance * (sizes + sizes.mean(1, keepdim=True) + max(each.tiny for each in formats))
    ratios = ((y.float() - expected.float()).abs() / allowed).nan_to_num(inf)
    return torch.where(expected.isfinite().all(1), ratios.amax(1), 0)
