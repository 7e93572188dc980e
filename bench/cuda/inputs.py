"""The tensors of the calls that peers.py times."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

EPS = 1e-6
WAN_EPS = 1e-12

# The ranks of x: [rows, width], adaLN's [B, T, C], and a channels-first video's [B, C, T, H, W].
MATRIX, TOKENS, VIDEO = 2, 3, 5


class Kind(NamedTuple):
    name: str
    rank: int
    dtype: torch.dtype = torch.bfloat16
    has_residual: bool = False  # such a call also rounds early
    is_per_token: bool = False


KINDS = (
    Kind("bf16", MATRIX),
    Kind("f32", MATRIX, torch.float32),
    Kind("Llama", MATRIX, has_residual=True),
    Kind("adaLN per sample", TOKENS),
    Kind("adaLN per token", TOKENS, is_per_token=True),
    Kind("Wan bf16", VIDEO),
    Kind("Wan f32", VIDEO, torch.float32),
)

# Timed calls rotate through several sets of tensors, so that no input is still in the L2 cache.
ROTATED_BYTES = 512 << 20  # of x, in all sets together
MAX_SETS = 32


class Inputs(NamedTuple):
    """What forward and backward read. To save memory, `residual` and `dsum` are the same tensor."""

    x: Tensor
    weight: Tensor
    bias: Tensor | None
    residual: Tensor | None
    dy: Tensor
    dsum: Tensor | None
    rstd: Tensor  # which a peer's forward would have saved for its backward, if x is a matrix


# A forward returns y, and the sum if there is a residual. A backward returns dx and dweight, and
# dbias if there is a bias.
Call = Callable[[Inputs], tuple[Tensor, ...]]


def parse_shape(text: str) -> list[int]:
    return [int(size) for size in text.split("x")]


def kinds_of(shape: str) -> list[Kind]:
    """The kinds of call in which a shape such as "8192x4096" is timed."""
    return [kind for kind in KINDS if kind.rank == len(parse_shape(shape))]


def weight_shape(kind: Kind, x_shape: list[int]) -> list[int]:
    if kind.rank == TOKENS:
        return x_shape if kind.is_per_token else [x_shape[0], 1, x_shape[2]]
    return [x_shape[1], 1, 1, 1] if kind.rank == VIDEO else [x_shape[1]]


def make_inputs(kind: Kind, shape: list[int], weight: Tensor) -> Inputs:
    x = torch.randn(shape, dtype=weight.dtype, device=weight.device)
    norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    residual = torch.randn_like(x) if kind.has_residual else None
    return Inputs(
        x=x,
        weight=torch.randn_like(weight) if kind.is_per_token else weight,
        bias=torch.randn_like(weight) if kind.rank == TOKENS else None,
        residual=residual,
        dy=torch.randn_like(x),
        dsum=residual,
        rstd=(norm.square() / shape[-1] + EPS).rsqrt(),
    )


def make_sets(shape: str, kind: Kind, device: str, max_sets: int = MAX_SETS) -> list[Inputs]:
    """The sets to rotate through. They share one weight, unless each token has its own."""
    sizes = parse_shape(shape)
    weight = torch.randn(weight_shape(kind, sizes), dtype=kind.dtype, device=device)
    count = min(max(ROTATED_BYTES // (math.prod(sizes) * weight.itemsize), 1), max_sets)
    return [make_inputs(kind, sizes, weight) for _ in range(count)]
