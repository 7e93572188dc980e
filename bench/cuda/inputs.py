"""The tensors of the calls that peers.py times."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

EPS = 1e-6

# The kinds of call, with their dtypes. Llama's has a residual, and rounds early.
KINDS = {"bf16": torch.bfloat16, "f32": torch.float32, "Llama": torch.bfloat16}

# Timed calls rotate through several sets of tensors, so that no input is still in the L2 cache.
ROTATED_BYTES = 512 << 20  # of x, in all sets together
MAX_SETS = 32


class Inputs(NamedTuple):
    """What forward and backward read. To save memory, `residual` and `dsum` are the same tensor."""

    x: Tensor
    weight: Tensor
    residual: Tensor | None
    dy: Tensor
    dsum: Tensor | None
    rstd: Tensor  # which a peer's forward would have saved for its backward


# A forward returns y, and the sum if there is a residual. A backward returns dx and dweight.
Call = Callable[[Inputs], tuple[Tensor, ...]]


def make_inputs(rows: int, weight: Tensor, has_residual: bool) -> Inputs:
    width = len(weight)
    x = torch.randn(rows, width, dtype=weight.dtype, device=weight.device)
    norm = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=torch.float32)
    residual = torch.randn_like(x) if has_residual else None
    return Inputs(
        x=x,
        weight=weight,
        residual=residual,
        dy=torch.randn_like(x),
        dsum=residual,
        rstd=(norm.square() / width + EPS).rsqrt(),
    )


def make_sets(shape: str, kind: str, device: str, max_sets: int = MAX_SETS) -> list[Inputs]:
    """The sets to rotate through, for a shape such as "8192x4096". They share one weight."""
    rows, width = map(int, shape.split("x"))
    weight = torch.randn(width, dtype=KINDS[kind], device=device)
    count = min(max(ROTATED_BYTES // (rows * weight.nbytes), 1), max_sets)
    return [make_inputs(rows, weight, has_residual=kind == "Llama") for _ in range(count)]
