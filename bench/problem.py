"""One case's arrays, and the check of a contestant's results against float64."""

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


def is_close(got: Tensor, exact: Tensor, tolerance: float) -> bool:
    """A NaN passes only where the exact result is one."""
    bound = tolerance * exact.nan_to_num().abs_().max()
    near = (got.detach() - exact).abs_() <= bound
    return bool(near.all() or torch.where(exact.isnan(), got.isnan(), near).all())


class Problem:
    """An operand that the call does not have is None."""

    def __init__(self, case: Case) -> None:
        self.kind = kind = KINDS[case.kind]
        self.rows, self.width = map(int, case.shape.split("x"))
        self.backward = case.direction == "backward"
        self.weight = (1 - kind.weight_offset + normal(self.width, 0) / 4).to(DTYPES[kind.weight])
        self.scale = self.weight.float() + kind.weight_offset
        self.residual = self.sum = self.dy = self.dsum = self.dweight = None
        if self.backward:
            # With a residual, backward's x is the sum.
            self.x = self._random("x", kind.residual or kind.x, 1)
            self.dy = self._random("dy", kind.y, 2)
            self.dsum = self._random("dsum", kind.residual, 3) if kind.residual else None
            self.out = self._empty("out", kind.residual or kind.x)
            # A C program keeps gradients in f32 or more, and PyTorch in the weight's dtype.
            least = torch.float32 if case.entry == "C" else self.weight.dtype
            self.dweight = self.weight.to(torch.promote_types(self.weight.dtype, least), copy=True)
        else:
            self.x = self._random("x", kind.x, 1)
            self.out = self._empty("out", kind.y)
            if kind.residual:
                self.residual = self._random("residual", kind.residual, 2)
                self.sum = self._empty("sum", kind.residual)
        if kind.first_column is not None:
            self.x[:, 0] = kind.first_column
        self.outputs = [t for t in (self.out, self.sum, self.dweight) if t is not None]

    def _empty(self, name: str, dtype: str) -> Tensor:
        strides = (1, self.rows) if name in self.kind.transposed else (self.width, 1)
        return torch.empty_strided((self.rows, self.width), strides, dtype=DTYPES[dtype])

    def _random(self, name: str, dtype: str, seed: int) -> Tensor:
        values = normal(self.rows * self.width, seed).view(self.rows, self.width)
        return self._empty(name, dtype).copy_(values)

    @property
    def bytes_moved(self) -> int:
        """Each operand of x's shape, once."""
        operands = (self.x, self.residual, self.sum, self.dy, self.dsum, self.out)
        return sum(operand.nbytes for operand in operands if operand is not None)

    @cached_property
    def exact(self) -> list[Tensor]:
        """In the order of `outputs`."""
        x = self.x.double() if self.residual is None else self.x.double() + self.residual
        inverse = (x.square().mean(-1, keepdim=True) + EPS).rsqrt()
        xhat = x * inverse
        if self.dy is None:
            results = [xhat.mul_(self.scale), x][: len(self.outputs)]
        else:
            g = self.dy.double() * self.scale
            dx = g.sub_(xhat * (g * xhat).mean(-1, keepdim=True)).mul_(inverse)
            results = [dx if self.dsum is None else dx + self.dsum, xhat.mul_(self.dy).sum(0)]
        return [result.float() for result in results]

    def side(
        self, repeat: Callable[[int], None], results: Callable[[], Sequence[Tensor]] | None = None
    ) -> Side:
        """For a contestant that writes `outputs`, or else whose `results` runs it once."""

        def is_right() -> bool:
            for output in self.outputs:
                output.fill_(torch.inf)  # which no case expects
            if results is None:
                repeat(1)
            tolerance = 2e-2 if "16" in self.kind.x else 1e-4
            pairs = zip(results() if results else self.outputs, self.exact, strict=True)
            return all(is_close(got, exact, tolerance) for got, exact in pairs)

        return Side(repeat, is_right)
