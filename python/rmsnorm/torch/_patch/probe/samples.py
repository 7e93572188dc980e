"""The inputs that a layer is probed with, and whether its results on them are those of our kernels."""

from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...._functions import rms_norm, rms_norm_backward
from ..._ops.call import DTYPES, RULES, default_eps
from ..runtime.plan import Plan

F32, BF16, F16, F64 = DTYPES.values()
Mix = tuple[torch.dtype, torch.dtype, torch.dtype]  # of x, the weight and the gate
Shape = tuple[int, ...]

# A row of each, the large ones first. Further out, PyTorch's squares leave f32's range.
MAGNITUDES = 1.0, 30.0, 1e5, 1e12, 0.0, 1e-12, 1e-6, 1e-3
F16_MAGNITUDES = 1.0, 30.0, 300.0, 8e3, 0.0, 1e-4, 1e-3, 0.03
ENOUGH_ELEMENTS = 4096  # to tell one rounding from another


class Sample(NamedTuple):
    inputs: list[Tensor]  # x, and perhaps a gate
    weight: Tensor | None

    def without_gate(self) -> "Sample":
        return Sample(self.inputs[:1], self.weight)


class Samples:
    """With rows of one shape."""

    def __init__(self, row: Shape, has_weight: bool, has_gate: bool) -> None:
        self.row, self.has_gate = row, has_gate
        self._generator = torch.Generator().manual_seed(0)
        batch = 2 * max(1, ENOUGH_ELEMENTS // (len(MAGNITUDES) * prod(row)))
        self._leading = batch, len(MAGNITUDES) // 2
        self._x, self._gate, self.dy = (self._draw(self._leading + row) for _ in range(3))
        self._weight = self._draw(row) * 3 ** self._draw(row) if has_weight else None

    def _draw(self, shape: Shape) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=F32) + 0.25

    def _cast(self, mix: Mix, x: Tensor, gate: Tensor) -> Sample:
        weight = None if self._weight is None else self._weight.to(mix[1], copy=True)
        return Sample([x.to(mix[0]), (4 * gate).to(mix[2])][: 1 + self.has_gate], weight)

    def wide_ranging(self, mix: Mix, *, zeros: bool = True) -> Sample:
        sizes = [m or float(not zeros) for m in (F16_MAGNITUDES if F16 in mix else MAGNITUDES)]
        column = torch.tensor(sizes * (self._leading[0] // 2), dtype=F32)
        return self._cast(
            mix, self._x * column.view(self._leading + (1,) * len(self.row)), self._gate
        )

    def of_shape(self, mix: Mix, leading: Shape) -> Sample:
        """With the first two leading dimensions swapped in memory."""
        x, gate = (self._draw(leading + self.row) for _ in range(2))
        if len(leading) >= 2:
            x, gate = x.transpose(0, 1), gate.transpose(0, 1)
        return self._cast(mix, x, gate)

    def _options(self, plan: Plan, sample: Sample) -> dict[str, Any]:
        x, weight = sample.inputs[0], sample.weight if plan.weight_name else None
        of_weight = x.dtype if weight is None else weight.dtype
        offset, rounding, dtype = RULES[plan.convention, x.dtype, of_weight]
        options = {
            "x": x,
            "weight": weight,
            "eps": default_eps(x.dtype) if plan.eps is None else plan.eps,
            "axis": -len(self.row),
            "groups": plan.groups,
            "weight_offset": offset,
            "early_rounding": rounding,
            "dtype": dtype,
            "backend": "cpu",
        }
        if len(sample.inputs) > 1 and plan.gating:
            options["gate_order"], options["gate_activation"] = plan.gating
            options["gate"] = sample.inputs[1]
        return options

    def gives(self, plan: Plan, sample: Sample, theirs: Tensor) -> bool:
        """Within f32's error. Where 16 bits are involved, a few elements may round the other way."""
        ours: Tensor = rms_norm(**self._options(plan, sample))
        if (theirs.dtype, theirs.shape) != (ours.dtype, ours.shape):
            return False
        dtypes = [each.dtype for each in (sample.inputs[0], sample.weight) if each is not None]
        coarsest = max(map(torch.finfo, (F32, *dtypes)), key=lambda info: info.eps)
        theirs, ours = theirs.float(), ours.float()
        error = torch.where(ours.isnan() & theirs.isnan(), 0, theirs - ours).abs_()
        size = ours.nan_to_num().abs_()
        is_near = error <= size * max(3 * coarsest.eps, 4e-6) + coarsest.tiny
        # Only in the large rows: where eps dominates, a root such as 0.001 makes many ties.
        is_other = (error > size * 1e-6)[::2]
        return bool(is_near.all()) and int(is_other.sum()) <= 1 + is_other.numel() // 50

    def gives_gradients(self, plan: Plan, sample: Sample, dy: Tensor, theirs: Any) -> bool:
        """Those of x, the weight and the gate, for a wide-ranging sample."""
        options = self._options(plan, sample)
        del options["early_rounding"], options["dtype"]
        ours = [each for each in rms_norm_backward(dy=dy, **options) if each is not None]
        tolerance = 1e-4 if all(each.dtype is F32 for each in theirs) else 0.05
        for pair in zip(theirs, ours, strict=True):
            # Narrow rows cancel almost wholly, so rows of one magnitude share a bound.
            rows = len(MAGNITUDES) if pair[1].shape == dy.shape else 1
            a, b = (each.float().reshape(-1, rows, prod(self.row)) for each in pair)
            if not ((a - b).abs() <= tolerance * b.abs().amax((0, 2), keepdim=True)).all():
                return False
        return True
