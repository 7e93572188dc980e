"""Gives each layer its verdict, and measures each kind of layer only once.

A verdict is either a plan for running the layer on our kernels, or a mismatch that says why there
is none. A large model has hundreds of norms of only a few kinds, and a measurement takes a tenth of
a second.
"""

import inspect
from collections import defaultdict

from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from .introspection import find_bias, find_weight
from .probe.isolation import run_isolated
from .probe.measure import Mismatch, measure
from .probe.stock import is_stock_forward, measure_stock
from .runtime.plan import BasePlan, Plan

Verdict = BasePlan | Mismatch


class Survey:
    """Remembers verdicts. Layers share one if they are built alike and its guard holds for each."""

    def __init__(self, *, exact: bool = True) -> None:
        self._exact = exact  # as in `measure`
        self._verdicts: dict[object, list[Verdict]] = defaultdict(list)

    def judge(self, layer: nn.Module, layer_class: type[nn.Module]) -> Verdict:
        """The layer's plan, or why it has none. `layer_class` is its unpatched class."""
        if not inspect.isfunction(inspect.getattr_static(layer_class, "forward")):
            return Mismatch(reason="its forward is not a method written in Python")
        # To remove a parametrization, PyTorch edits the layer's class. That would fail once we had
        # put our subclass in its place.
        if is_parametrized(layer):
            return Mismatch(reason="it has a parametrization")

        kind = layer_class, find_weight(layer), find_bias(layer), _attribute_types(layer)
        of_similar_layers = self._verdicts[kind]
        for verdict in of_similar_layers:
            if _applies_to(verdict, layer, layer_class):
                return verdict
        if is_stock_forward(layer_class.forward):
            verdict = run_isolated(measure_stock, layer_class.forward)
        else:
            verdict = measure(layer, layer_class, exact=self._exact)
        of_similar_layers.append(verdict)
        return verdict


def _attribute_types(layer: nn.Module) -> frozenset[tuple[str, type]]:
    attributes: tuple[tuple[str, object], ...] = (
        *layer.named_parameters(recurse=False),
        *layer.named_buffers(recurse=False),
        *layer.named_children(),
        *vars(layer).items(),
    )
    return frozenset((name, type(value)) for name, value in attributes)


def _applies_to(verdict: Verdict, layer: nn.Module, layer_class: type[nn.Module]) -> bool:
    if verdict.guard.forward is not layer_class.forward or not verdict.guard.holds(layer):
        return False
    if isinstance(verdict, Plan) and verdict.eps_name:  # the guard leaves that attribute out
        eps = getattr(layer, verdict.eps_name, None)
        return isinstance(eps, (float, int)) and eps == verdict.eps
    return True
