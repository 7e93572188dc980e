"""Gives each layer its plan, and measures each kind of layer only once."""

import inspect
from collections import defaultdict
from typing import Any

from torch import nn

from ._plan import BasePlan, Plan
from ._probe import Mismatch, in_default_modes, measure, weight_of
from ._stock import is_stock, stock_plan


class Survey:
    """A large model has hundreds of norms, of a few kinds."""

    def __init__(self) -> None:
        self._found: dict[object, list[BasePlan | Mismatch]] = defaultdict(list)

    def judge(self, layer: nn.Module, kind: type[nn.Module]) -> BasePlan | Mismatch:
        """`kind` is the class that the layer has when it is not patched."""
        if not inspect.isfunction(inspect.getattr_static(kind, "forward")):
            return Mismatch("its forward is not a Python method")
        held: tuple[Any, ...] = (
            *layer.named_parameters(recurse=False),
            *layer.named_buffers(recurse=False),
        )
        held += *layer.named_children(), *vars(layer).items()
        types = frozenset((name, type(each)) for name, each in held)
        found = self._found[kind, weight_of(layer), types]
        for verdict in found:
            if _applies(verdict, layer, kind):
                return verdict
        if is_stock(kind.forward):
            found.append(in_default_modes(stock_plan, kind.forward))
        else:
            found.append(measure(layer, kind))
        return found[-1]


def _applies(verdict: BasePlan | Mismatch, layer: nn.Module, kind: type[nn.Module]) -> bool:
    if verdict.guard.forward is not kind.forward or not verdict.guard.holds(layer):
        return False
    if isinstance(verdict, Plan) and verdict.eps_name:
        eps = getattr(layer, verdict.eps_name, None)
        return isinstance(eps, (float, int)) and eps == verdict.eps
    return True
