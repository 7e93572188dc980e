"""One benchmark case: its arrays, and the check that every contestant passes before it is timed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch

EPS = 1e-6
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

# "training" is forward plus backward through a torch module, and "residual" is add plus forward.
Task = Literal["forward", "backward", "training", "residual"]


@dataclass
class Side:
    """A contestant, with all that can be built ahead already built."""

    repeat: Callable[[int], None]
    results: Callable[[], tuple[torch.Tensor, ...]] | None  # of the last call; None for a copy


class Problem:
    def __init__(self, rows: int, width: int, dtype: str, task: Task) -> None:
        self.rows, self.width, self.dtype, self.task = rows, width, dtype, task
        torch.manual_seed(1)
        self.x, self.dy = (torch.randn(rows, width).to(DTYPES[dtype]) for _ in range(2))
        self.weight = (1 + torch.randn(width) / 4).to(DTYPES[dtype])
        self.weight_f32 = self.weight.float()
        self.out = torch.empty_like(self.x)
        self.dweight = torch.empty(width)
        self.expected = self._exact()

    def _exact(self) -> tuple[torch.Tensor, ...]:
        x, dy = self.x.double(), self.dy.double()
        if self.task == "residual":
            x += dy
        inverse = (x.square().mean(-1, keepdim=True) + EPS).rsqrt()
        x *= inverse
        if self.task in ("forward", "residual"):
            return ((x * self.weight).float(),)
        g = dy * self.weight
        dx = (g - x * (g * x).mean(-1, keepdim=True)) * inverse
        return dx.float(), (dy * x).sum(0).float()

    def accepts(self, side: Side) -> bool:
        """Runs the side once on poisoned outputs. A NaN fails the comparison."""
        self.out.fill_(torch.nan)
        self.dweight.fill_(torch.nan)
        side.repeat(1)
        if side.results is None:
            return torch.equal(self.out, self.x)
        tolerance = 1e-4 if self.dtype == "f32" else 2e-2
        return all(
            bool((got.detach().float() - exact).abs().max() <= tolerance * exact.abs().max())
            for got, exact in zip(side.results(), self.expected, strict=True)
        )
