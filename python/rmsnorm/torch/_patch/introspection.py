"""Two questions about a layer and its code, which can be answered without running anything."""

from dataclasses import dataclass
from types import FunctionType
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class Weight:
    name: str  # of the layer's attribute
    shape: tuple[int, ...]


def find_weight(layer: nn.Module) -> Weight | None:
    """The layer's tensor that is called "weight", or else its first one. Scalars do not count."""
    attributes = {
        **dict(layer.named_parameters(recurse=False)),
        **dict(layer.named_buffers(recurse=False)),
        **vars(layer),
    }
    found = {
        name: Weight(name=name, shape=tuple(value.shape))
        for name, value in attributes.items()
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value) and value.ndim > 0
    }
    return found.get("weight") or next(iter(found.values()), None)


def module_of(function: Any) -> str:
    """The name of the module in which a function was written.

    We do not trust a Python function's `__module__`, since a wrapper copies it from what it wraps.
    """
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__"))
    owner = getattr(function, "__objclass__", function)  # the class of a method written in C
    return getattr(owner, "__module__", None) or ""
