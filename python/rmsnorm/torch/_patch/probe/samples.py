"""Makes the samples that a layer is measured on. A sample is the operands of one forward call.

They come from a generator of their own, so every measurement sees the same values, and the caller's
random state does not change.
"""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor, bfloat16, float16, float32

from ..._ops.call import Tensors
from .rows import Rows, Shape, with_rows_last

# The rows of a sample take these magnitudes in turn, so that both eps and the range are tested.
# With more extreme ones, PyTorch's squares would leave the range of float32. The first half of each
# list are the large magnitudes, at which eps hardly matters.
MAGNITUDES: tuple[float, ...] = 1.0, 30.0, 1e5, 1e12, 0.0, 1e-12, 1e-6, 1e-3
_FLOAT16_MAGNITUDES = 1.0, 30.0, 300.0, 8e3, 0.0, 1e-4, 1e-3, 0.03
_HUGE_MAGNITUDE = 1e9  # no eps matters beside it

_ENOUGH_ELEMENTS = 4096  # to tell one way of rounding from another
_MEAN = 0.25  # not zero, so that a layer that subtracts the mean differs from RMSNorm
_GATE_SCALE = 4  # reaches both the curved and the flat parts of an activation
_WEIGHT_SPREAD = 3  # weights are scaled by this to a random power, so that their sizes vary widely


@dataclass(frozen=True, kw_only=True)
class Dtypes:
    """The dtype of each operand of a sample. The bias has the weight's."""

    x: torch.dtype
    weight: torch.dtype
    gate: torch.dtype

    def distinct(self) -> set[torch.dtype]:
        return {self.x, self.weight, self.gate}


ALL_FLOAT32 = Dtypes(x=float32, weight=float32, gate=float32)
ALL_BFLOAT16 = Dtypes(x=bfloat16, weight=bfloat16, gate=bfloat16)


class Samples:
    """Samples whose rows have one shape, and lie where `rows` says.

    `operand_names` says which of a weight, a bias and a gate they have.
    """

    def __init__(self, rows: Rows, row_shape: Shape, operand_names: Collection[str]) -> None:
        self.rows, self.row_shape, self.operand_names = rows, row_shape, operand_names
        self.has_gate = "gate" in operand_names
        self.width = prod(row_shape)
        self._generator = torch.Generator().manual_seed(0)

        # Each index of the first leading dimension holds half of the magnitudes. So the large rows
        # are at its even indices, and the small rows at the odd ones.
        self._repeats = max(1, _ENOUGH_ELEMENTS // (len(MAGNITUDES) * self.width))
        half = (4,) if rows.leading_dims == 2 else (2, 2, *[1] * (rows.leading_dims - 3))
        self._leading_shape = 2 * self._repeats, *half
        self._x = self._draw(self._leading_shape + row_shape)
        self._gate = self._draw(self._x.shape)
        self.dy = self._arranged(self._draw(self._x.shape)).contiguous()

        shape = rows.parameter_shape or row_shape
        self._parameters = {}
        if "weight" in operand_names:
            self._parameters["weight"] = self._draw(shape) * _WEIGHT_SPREAD ** self._draw(shape)
        if "bias" in operand_names:
            self._parameters["bias"] = self._draw(shape)

    def with_all_magnitudes(self, dtypes: Dtypes, *, has_zero_rows: bool = True) -> Tensors:
        magnitudes = _FLOAT16_MAGNITUDES if float16 in dtypes.distinct() else MAGNITUDES
        if not has_zero_rows:
            magnitudes = tuple(magnitude or 1.0 for magnitude in magnitudes)
        return self.with_magnitudes(dtypes, magnitudes)

    def with_magnitudes(self, dtypes: Dtypes, magnitudes: tuple[float, ...]) -> Tensors:
        """Its x has the shape of `dy`. The number of magnitudes must divide that of MAGNITUDES."""
        repeats = prod(self._leading_shape) // len(magnitudes)
        of_rows = torch.tensor(magnitudes * repeats, dtype=float32)
        of_rows = of_rows.view(self._leading_shape + (1,) * len(self.row_shape))
        x, gate = (self._arranged(each).contiguous() for each in (self._x * of_rows, self._gate))
        return self._sample(dtypes, x, gate)

    def without_eps_or_bias(self) -> Tensors:
        """In float32, with a bias of zeros, and with rows so large that eps does not matter."""
        sample = self.with_magnitudes(ALL_FLOAT32, (_HUGE_MAGNITUDE,))
        if "bias" in sample:
            sample["bias"].zero_()
        return sample

    def with_leading_shape(self, dtypes: Dtypes, leading_shape: Shape) -> Tensors:
        """Its x is not contiguous, where that can be, to show whether y keeps x's layout.

        With a channel axis it is channels-last. Otherwise its first two dimensions are transposed.
        """
        x = self._draw(leading_shape + self.row_shape)
        gate = self._draw(x.shape)
        if self.rows.channel_axis is None and len(leading_shape) >= 2:
            x, gate = x.transpose(0, 1), gate.transpose(0, 1)
        return self._sample(dtypes, self._arranged(x), self._arranged(gate))

    def first_row(self, tensor: Tensor) -> Tensor:
        """The first row of a tensor that has the shape of `dy`."""
        return with_rows_last(tensor, self.rows.channel_axis).reshape(-1, self.width)[0]

    def _draw(self, shape: Shape) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=float32) + _MEAN

    def _arranged(self, rows_last: Tensor) -> Tensor:
        axis = self.rows.channel_axis
        return rows_last if axis is None else rows_last.movedim(-1, axis)

    def _sample(self, dtypes: Dtypes, x: Tensor, gate: Tensor) -> Tensors:
        """Every tensor is a new one, so the caller may mark it as needing a gradient."""
        sample = {"x": x.to(dtypes.x)}
        for name, parameter in self._parameters.items():
            sample[name] = parameter.to(dtypes.weight, copy=True)
        if self.has_gate:
            sample["gate"] = (_GATE_SCALE * gate).to(dtypes.gate)
        return sample


def large_rows(rows_last: Tensor) -> Tensor:
    """The part of a tensor where `with_all_magnitudes` has its large rows."""
    return rows_last[::2]


def without(name: str, sample: Tensors) -> Tensors:
    return {other: operand for other, operand in sample.items() if other != name}
