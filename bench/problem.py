"""One case's arrays, and the check of a side's results against float64."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import torch
from cases import KINDS, Case
from timing import Side
from torch import Tensor

EPS = 1e-6
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "f64": torch.float64}


@cache
def normal(count: int, seed: int) -> Tensor:
    return torch.randn(count, generator=torch.Generator().manual_seed(seed))


def is_close(actual: Tensor, exact: Tensor, tolerance: float) -> bool:
    """The tolerance is relative to the largest exact value. A NaN passes only in place of a NaN."""
    bound = tolerance * exact.nan_to_num().abs_().max()
    near = (actual.detach() - exact).abs_() <= bound
    return bool(near.all() or torch.where(exact.isnan(), actual.isnan(), near).all())


class Problem:
    """The operands of a case. `out` is y or dx, and an operand that the call lacks is None."""

    def __init__(self, case: Case) -> None:
        self.kind = kind = KINDS[case.kind]
        self.rows, self.width = map(int, case.shape.split("x"))
        self.groups = 8 if self.width >= 1024 else 2  # for the cases that have groups
        self.backward = case.direction == "backward"
        self.weight = (1 - kind.weight_offset + normal(self.width, 0) / 4).to(DTYPES[kind.weight])
        self.scale = self.weight.float() + kind.weight_offset  # what multiplies x_hat
        self.residual = self.sum = self.dy = self.dsum = self.dweight = None
        if self.backward:
            # With a residual, backward's x is the sum.
            self.x = self._random("x", kind.residual or kind.x, 1)
            self.dy = self._random("dy", kind.y, 2)
            self.dsum = self._random("dsum", kind.residual, 3) if kind.residual else None
            self.out = self._empty("out", kind.residual or kind.x)
            # A C program keeps gradients in f32 or more, and PyTorch in the weight's dtype.
            narrowest = torch.float32 if case.entry == "C" else self.weight.dtype
            self.dweight = self.weight.to(
                torch.promote_types(self.weight.dtype, narrowest), copy=True
            )
        else:
            self.x = self._random("x", kind.x, 1)
            self.out = self._empty("out", kind.y)
            if kind.residual:
                self.residual = self._random("residual", kind.residual, 2)
                self.sum = self._empty("sum", kind.residual)
        if kind.first_column is not None:
            self.x[:, 0] = kind.first_column
        self.outputs = [each for each in (self.out, self.sum, self.dweight) if each is not None]

    def _empty(self, name: str, dtype: str) -> Tensor:
        strides = (1, self.rows) if name in self.kind.transposed else (self.width, 1)
        return torch.empty_strided((self.rows, self.width), strides, dtype=DTYPES[dtype])

    def _random(self, name: str, dtype: str, seed: int) -> Tensor:
        values = normal(self.rows * self.width, seed).view(self.rows, self.width)
        return self._empty(name, dtype).copy_(values)

    @property
    def bytes_moved(self) -> int:
        """Counts each operand of x's shape once."""
        operands = (self.x, self.residual, self.sum, self.dy, self.dsum, self.out)
        return sum(operand.nbytes for operand in operands if operand is not None)

    @cached_property
    def exact(self) -> list[Tensor]:
        """The right results, in the order of `outputs`. Steps work in place to save memory."""
        x = self.x.double() if self.residual is None else self.x.double() + self.residual
        rstd = (x.square().mean(-1, keepdim=True) + EPS).rsqrt()
        x_hat = x * rstd
        if self.dy is None:
            y = x_hat.mul_(self.scale)
            return [y.float()] if self.sum is None else [y.float(), x.float()]
        dx_hat = self.dy.double() * self.scale
        dx = dx_hat.sub_(x_hat * (dx_hat * x_hat).mean(-1, keepdim=True)).mul_(rstd)
        if self.dsum is not None:
            dx += self.dsum
        dweight = x_hat.mul_(self.dy).sum(0)
        return [dx.float(), dweight.float()]

    def side(
        self, repeat: Callable[[int], None], results: Callable[[], Sequence[Tensor]] | None = None
    ) -> Side:
        """Makes a side that writes `outputs`, or else one whose `results` returns new ones."""

        def is_right() -> bool:
            for output in self.outputs:
                output.fill_(torch.inf)  # no case expects this, so a stale output cannot pass
            if results is None:
                repeat(1)
            tolerance = 2e-2 if "16" in self.kind.x else 1e-4
            pairs = zip(results() if results else self.outputs, self.exact, strict=True)
            return all(is_close(actual, exact, tolerance) for actual, exact in pairs)

        return Side(repeat, is_right)
