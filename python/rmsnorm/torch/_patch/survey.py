"""Gives each layer its plan, and measures each kind of layer only once."""

import inspect
from collections import defaultdict
from typing import Any

from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from .probe.isolation import in_default_modes
from .probe.measure import Mismatch, measure, weight_of
from .runtime.plan import BasePlan, Plan
from .stock import is_stock, stock_plan


class Survey:
    """Remembers its verdicts, because a large model has hundreds of norms of only a few kinds."""

    def __init__(self) -> None:
        self._verdicts: dict[object, list[BasePlan | Mismatch]] = defaultdict(list)

    def judge(self, layer: nn.Module, kind: type[nn.Module]) -> BasePlan | Mismatch:
        """The layer's plan, or why it has none. `kind` is its class when it is not patched."""
        if not inspect.isfunction(inspect.getattr_static(kind, "forward")):
            return Mismatch("its forward is not a Python method")
        if is_parametrized(layer):  # PyTorch removes a parametrization from the layer's own class
            return Mismatch("it has a parametrization")
        earlier = self._verdicts[kind, weight_of(layer), _attribute_types(layer)]
        for verdict in earlier:
            if _applies(verdict, layer, kind):
                return verdict
        if is_stock(kind.forward):
            verdict = in_default_modes(stock_plan, kind.forward)
        else:
            verdict = measure(layer, kind)
        earlier.append(verdict)
        return verdict


def _attribute_types(layer: nn.Module) -> frozenset[tuple[str, type]]:
    attributes: tuple[tuple[str, Any], ...] = (
        *layer.named_parameters(recurse=False),
        *layer.named_buffers(recurse=False),
        *layer.named_children(),
        *vars(layer).items(),
    )
    return frozenset((name, type(each)) for name, each in attributes)


def _applies(verdict: BasePlan | Mismatch, layer: nn.Module, kind: type[nn.Module]) -> bool:
    if verdict.guard.forward is not kind.forward or not verdict.guard.holds(layer):
        return False
    if isinstance(verdict, Plan) and verdict.eps_name:
        eps = getattr(layer, verdict.eps_name, None)
        return isinstance(eps, (float, int)) and eps == verdict.eps
    return True
