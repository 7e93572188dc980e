"""The tensors of one timed call."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

EPS = 1e-6
KINDS = {"bf16": torch.bfloat16, "f32": torch.float32, "Llama": torch.bfloat16}
ROTATED_BYTES = 512 << 20
MOST_SETS = 32


class Inputs(NamedTuple):
    x: Tensor
    weight: Tensor
    addend: Tensor | None  # Llama's residual, or in backward its dsum
    dy: Tensor
    r: Tensor  # the row statistic that a peer's forward would have saved


# Gives y and any sum, or dx and dweight.
Call = Callable[[Inputs], tuple[Tensor, ...]]


def make_sets(shape: str, kind: str, device: str, most: int = MOST_SETS) -> list[Inputs]:
    """Enough different tensors to defeat the L2 cache, unless they are tiny."""
    rows, width = map(int, shape.split("x"))
    weight = torch.randn(width, dtype=KINDS[kind], device=device)
    sets = []
    for _ in range(min(max(ROTATED_BYTES // (rows * weight.nbytes), 1), most)):
        x = torch.randn(rows, width, dtype=weight.dtype, device=device)
        norm = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=torch.float32)
        addend = torch.randn_like(x) if kind == "Llama" else None
        r = (norm.square() / width + EPS).rsqrt()
        sets.append(Inputs(x, weight, addend, torch.randn_like(x), r))
    return sets
