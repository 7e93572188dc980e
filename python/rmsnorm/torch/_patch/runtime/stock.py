"""The plan of a layer with the *stock* forward, which is torch.nn.RMSNorm's own.

Our `rms_norm` is a drop-in for what that forward calls, so this plan covers every shape and eps.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from ..._functional import rms_norm
from ..._ops.dispatch import is_dense
from .plan import NUMBERS, TENSORS, BasePlan
from .snapshots import signature_of, take_snapshots


@dataclass(frozen=True, kw_only=True, eq=False)
class StockPlan(BasePlan):
    def run(self, layer: Any, x: Any, gate: Any = None) -> Tensor | None:
        weight, eps, row_shape = layer.weight, layer.eps, layer.normalized_shape
        # PyTorch refuses a weight with more dimensions, which our function would broadcast.
        if weight is not None and (not isinstance(weight, TENSORS) or weight.ndim > len(row_shape)):
            return None
        if eps is not None and not isinstance(eps, NUMBERS):
            return None
        if is_grad_enabled() and is_dense(x) and not _pytorch_would_fuse(x, weight):
            operands = {"x": x} if weight is None else {"x": x, "weight": weight}
            take_snapshots(operands, self.changeable_operands.get(signature_of(operands)))
            x, weight = operands["x"], operands.get("weight")
        return rms_norm(x, row_shape, weight, eps)


def _pytorch_would_fuse(x: Tensor, weight: Tensor | None) -> bool:
    """Whether PyTorch would run its fused CUDA kernel, which saves its inputs as we do."""
    if not x.is_cuda or torch.is_autocast_enabled("cuda"):
        return False
    return x.is_contiguous() and (weight is None or weight.dtype == x.dtype)
