"""The plan for torch.nn.RMSNorm's own forward, which our `rms_norm` matches at any shape and eps."""

import inspect
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn

from .._functional import rms_norm
from .._ops.call import DTYPES
from .._ops.dispatch import is_dense
from .runtime.guard import Guard
from .runtime.plan import NUMBERS, BasePlan
from .runtime.snapshots import find_saved, to_save
from .sandbox.reads import module_of

_MODULE = nn.modules.normalization


@dataclass(frozen=True)
class StockPlan(BasePlan):
    def run(self, layer: Any, x: Any, gate: Any = None) -> Any:
        weight, eps = layer.weight, layer.eps
        if not (weight is None or isinstance(weight, Tensor)):
            return None
        if not (eps is None or isinstance(eps, NUMBERS)):
            return None
        if is_grad_enabled() and is_dense(x) and not _is_fused(x, weight):
            x, weight, _ = to_save((x, weight, None), self.saved)
        return rms_norm(x, layer.normalized_shape, weight, eps)


def _is_fused(x: Tensor, weight: Tensor | None) -> bool:
    """Whether PyTorch would run its fused CUDA kernel, whose backward reads the inputs as ours does."""
    if not x.is_cuda or torch.is_autocast_enabled("cuda"):
        return False
    return x.is_contiguous() and (weight is None or weight.dtype == x.dtype)


def is_stock(forward: Any) -> bool:
    """Whether it is torch.nn.RMSNorm's, and neither function beneath it has been replaced."""
    return (
        module_of(forward) == _MODULE.__name__
        and forward.__qualname__ == "RMSNorm.forward"
        and module_of(nn.functional.rms_norm) == nn.functional.__name__
        and inspect.isbuiltin(torch.rms_norm)
    )


def stock_plan(forward: Any) -> StockPlan:
    def record(inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        return torch.rms_norm(inputs[0], (2,), weight)

    xs = [[torch.ones(2, 2, dtype=dtype)] for dtype in DTYPES.values()]
    weights = [None, *(torch.ones(2, dtype=dtype) for dtype in DTYPES.values())]
    read = (forward, "__code__"), (nn.functional, "rms_norm"), (torch, "rms_norm")
    guard = Guard(forward, others=tuple((*each, getattr(*each)) for each in read))
    return StockPlan(guard=guard, saved=find_saved(record, product(xs, weights)))
