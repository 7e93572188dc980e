"""Questions about a layer and its code, which can be answered without running anything."""

from dataclasses import dataclass
from types import FunctionType
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class NamedShape:
    """One of a layer's tensors, without its values."""

    name: str  # of the layer's attribute
    shape: tuple[int, ...]


def find_weight(layer: nn.Module) -> NamedShape | None:
    """The layer's tensor that is called "weight", or else its first one that is not "bias"."""
    tensors = _tensors_of(layer)
    tensors.pop("bias", None)
    return tensors.get("weight") or next(iter(tensors.values()), None)


def find_bias(layer: nn.Module) -> NamedShape | None:
    """The layer's tensor that is called "bias", or else its first one that is not the weight.

    If there is a weight, only a tensor of the same shape can be the bias.
    """
    weight = find_weight(layer)
    others = {
        name: tensor
        for name, tensor in _tensors_of(layer).items()
        if weight is None or (tensor != weight and tensor.shape == weight.shape)
    }
    return others.get("bias") or next(iter(others.values()), None)


def _tensors_of(layer: nn.Module) -> dict[str, NamedShape]:
    """Scalars do not count."""
    attributes = {
        **dict(layer.named_parameters(recurse=False)),
        **dict(layer.named_buffers(recurse=False)),
        **vars(layer),
    }
    return {
        name: NamedShape(name=name, shape=tuple(value.shape))
        for name, value in attributes.items()
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value) and value.ndim > 0
    }


def module_of(function: Any) -> str:
    """The name of the module in which a function was written.

    We do not trust a Python function's `__module__`, since a wrapper copies it from what it wraps.
    """
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__"))
    owner = getattr(function, "__objclass__", function)  # the class of a method written in C
    return getattr(owner, "__module__", None) or ""
