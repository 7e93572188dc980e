"""Moves a layer to a subclass that runs its plan, and back.

The module stays the same object, so its parameters, hooks and sharding hold.
"""

import functools
import inspect
from types import MethodType
from typing import Any

from torch import nn

from ._layers import RMSNorm
from ._plan import Plan
from ._subclass import subclass

PLAN = "_rmsnorm_plan"  # the attribute of a swapped layer: its plan, or None for torch.nn.RMSNorm


def _by_position(names: tuple[str, ...], arguments: tuple[Any, ...], keywords: Any) -> Any:
    """Nothing if they do not fit the names, so that the class raises its own error."""
    later = names[len(arguments) : len(arguments) + len(keywords)]
    fits = len(arguments) <= len(names) and {*later} == {*keywords}
    return (*arguments, *[keywords[name] for name in later]) if fits else ()


@functools.cache
def _subclass(original: Any, measured: Any) -> type[nn.Module]:
    """`measured` is the original's forward. Another library may replace that later."""

    @functools.wraps(measured)
    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        plan, y = self._rmsnorm_plan, None
        if plan is not None and original.forward is measured:
            if len(arguments) == 1 and not keywords:
                y = plan.run(self, arguments[0])
            elif given := _by_position(plan.arguments, arguments, keywords):
                y = plan.run(self, *given)
        return original.forward(self, *arguments, **keywords) if y is None else y

    def reduce(self: Any, protocol: Any) -> Any:
        """Pickle cannot find this class by its name."""
        usual = super(ours, self).__reduce_ex__(max(protocol, 2))
        return (unpickle, (original,), *usual[2:]) if type(self) is ours else usual

    body = {"forward": forward, "__reduce_ex__": reduce, "_get_name": RMSNorm._get_name}
    ours = subclass(original, body | {"__module__": __name__, PLAN: None})
    return ours


def unpickle(original: Any) -> nn.Module:
    """Pickled models name this function."""
    return object.__new__(_subclass(original, original.forward))


def _bound_forwards(layer: nn.Module) -> list[str]:
    """Where a wrapper, such as accelerate's for offloading, keeps the class's forward."""
    return [
        name
        for name, each in vars(layer).items()
        if inspect.ismethod(each)
        and each.__self__ is layer
        and each.__func__ is type(layer).forward
    ]


def reaches_its_class(layer: nn.Module) -> bool:
    """False if something has put another forward on the layer, which we cannot get beneath."""
    return "forward" not in vars(layer) or bool(_bound_forwards(layer))


def _move(layer: nn.Module, kind: type[nn.Module]) -> None:
    bound = _bound_forwards(layer)
    layer.__class__ = kind
    vars(layer).update(dict.fromkeys(bound, MethodType(kind.forward, layer)))


def swap(layer: nn.Module, plan: Plan | None) -> None:
    original: Any = type(layer)
    _move(layer, RMSNorm if plan is None else _subclass(original, original.forward))
    vars(layer)[PLAN] = plan


def _without_ours(kind: Any) -> Any:
    """fully_shard and parametrize put classes of their own on top of ours."""
    if kind is RMSNorm or kind.__module__ == __name__:
        return kind.__bases__[-1]
    bases = tuple(map(_without_ours, kind.__bases__))
    return kind if bases == kind.__bases__ else type(kind.__name__, bases, dict(vars(kind)))


def restore(layer: nn.Module) -> None:
    _move(layer, _without_ours(type(layer)))
    del vars(layer)[PLAN]
