"""Recognizes the stock forward, which is torch.nn.RMSNorm's own. It needs no trial."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from ..._ops.call import DTYPES, Tensors
from ..introspection import module_of
from ..runtime.guard import Guard
from ..runtime.stock import StockPlan
from .changeable import find_changeable_operands

_WIDTH = 2  # of the samples; what PyTorch saves does not depend on it


def is_stock_forward(forward: Any) -> bool:
    """Whether it is torch.nn.RMSNorm's, and neither function beneath it has been replaced."""
    return (
        module_of(forward) == nn.modules.normalization.__name__
        and forward.__qualname__ == "RMSNorm.forward"
        and module_of(nn.functional.rms_norm) == nn.functional.__name__
        and inspect.isbuiltin(torch.rms_norm)
    )


def measure_stock(forward: Any) -> StockPlan:
    """Guards the forward and the two functions beneath it, and finds what they save."""
    dependencies = (forward, "__code__"), (nn.functional, "rms_norm"), (torch, "rms_norm")
    attributes = tuple((owner, name, getattr(owner, name)) for owner, name in dependencies)

    samples: list[Tensors] = []
    for x_dtype in DTYPES.values():
        x = torch.ones(2, _WIDTH, dtype=x_dtype)
        samples.append({"x": x})
        samples += [{"x": x, "weight": torch.ones(_WIDTH, dtype=each)} for each in DTYPES.values()]
    return StockPlan(
        guard=Guard(forward=forward, attributes=attributes),
        changeable_operands=find_changeable_operands(_pytorch_forward, samples),
    )


def _pytorch_forward(sample: Tensors) -> Tensor:
    return torch.rms_norm(sample["x"], (_WIDTH,), sample.get("weight"))
