"""Makes the samples that a layer is measured on. A sample is the operands of one forward call.

They come from a generator of their own, so every measurement sees the same values, and the caller's
random state does not change.
"""

from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor, bfloat16, float16, float32

from ..._ops.call import Tensors

Shape = tuple[int, ...]

# The rows of a sample take these magnitudes in turn, so that both eps and the range are tested.
# With more extreme ones, PyTorch's squares would leave the range of float32. The first half of each
# list are the large magnitudes, at which eps hardly matters.
MAGNITUDES: tuple[float, ...] = 1.0, 30.0, 1e5, 1e12, 0.0, 1e-12, 1e-6, 1e-3
_FLOAT16_MAGNITUDES = 1.0, 30.0, 300.0, 8e3, 0.0, 1e-4, 1e-3, 0.03

_ENOUGH_ELEMENTS = 4096  # to tell one way of rounding from another
_MEAN = 0.25  # not zero, so that a layer that subtracts the mean differs from RMSNorm
_GATE_SCALE = 4  # reaches both the curved and the flat parts of an activation
_WEIGHT_SPREAD = 3  # weights are scaled by this to a random power, so that their sizes vary widely


@dataclass(frozen=True, kw_only=True)
class Dtypes:
    """The dtype of each operand of a sample."""

    x: torch.dtype
    weight: torch.dtype
    gate: torch.dtype

    def distinct(self) -> set[torch.dtype]:
        return {self.x, self.weight, self.gate}


ALL_FLOAT32 = Dtypes(x=float32, weight=float32, gate=float32)
ALL_BFLOAT16 = Dtypes(x=bfloat16, weight=bfloat16, gate=bfloat16)


class Samples:
    """Samples whose rows have one shape."""

    def __init__(self, row_shape: Shape, *, has_weight: bool, has_gate: bool) -> None:
        self.row_shape, self.has_gate = row_shape, has_gate
        self.width = prod(row_shape)
        self._generator = torch.Generator().manual_seed(0)

        # x has two leading dimensions, and the second holds half of the magnitudes. So the large
        # rows are at the even indices of the first one, and the small rows at the odd ones.
        self._repeats = max(1, _ENOUGH_ELEMENTS // (len(MAGNITUDES) * self.width))
        self._leading_shape = 2 * self._repeats, len(MAGNITUDES) // 2
        self._x = self._draw(self._leading_shape + row_shape)
        self._gate = self._draw(self._x.shape)
        self.dy = self._draw(self._x.shape)  # for the samples of `with_all_magnitudes`
        self._weight = None
        if has_weight:
            self._weight = self._draw(row_shape) * _WEIGHT_SPREAD ** self._draw(row_shape)

    def with_all_magnitudes(self, dtypes: Dtypes, *, has_zero_rows: bool = True) -> Tensors:
        magnitudes = _FLOAT16_MAGNITUDES if float16 in dtypes.distinct() else MAGNITUDES
        if not has_zero_rows:
            magnitudes = tuple(magnitude or 1.0 for magnitude in magnitudes)
        of_rows = torch.tensor(magnitudes * self._repeats, dtype=float32)
        of_rows = of_rows.view(self._leading_shape + (1,) * len(self.row_shape))
        return self._sample(dtypes, self._x * of_rows, self._gate)

    def with_leading_shape(self, dtypes: Dtypes, leading_shape: Shape) -> Tensors:
        """The first two leading dimensions are transposed, to show whether y keeps x's layout."""
        x = self._draw(leading_shape + self.row_shape)
        gate = self._draw(x.shape)
        if len(leading_shape) >= 2:
            x, gate = x.transpose(0, 1), gate.transpose(0, 1)
        return self._sample(dtypes, x, gate)

    def _draw(self, shape: Shape) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=float32) + _MEAN

    def _sample(self, dtypes: Dtypes, x: Tensor, gate: Tensor) -> Tensors:
        """Every tensor is a new one, so the caller may mark it as needing a gradient."""
        sample = {"x": x.to(dtypes.x)}
        if self._weight is not None:
            sample["weight"] = self._weight.to(dtypes.weight, copy=True)
        if self.has_gate:
            sample["gate"] = (_GATE_SCALE * gate).to(dtypes.gate)
        return sample


def large_rows(tensor: Tensor) -> Tensor:
    """The part of a tensor in x's shape where `with_all_magnitudes` has its large rows."""
    return tensor[::2]


def without(name: str, sample: Tensors) -> Tensors:
    return {other: operand for other, operand in sample.items() if other != name}
