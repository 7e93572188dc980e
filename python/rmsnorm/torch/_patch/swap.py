"""Moves a layer to a subclass that runs its plan, and back.

The module stays the same object, so its parameters, hooks and sharding hold. The subclass has the
original's names, and only adds a forward and the means to be pickled.
"""

import functools
import inspect
from types import MethodType
from typing import Any

from torch import nn

from .runtime.forward import PLAN, ForwardDescriptor
from .runtime.plan import BasePlan, Plan
from .subclass import subclass
from .survey import Survey
from .wrappers import holders_of_forward

_bodies: dict[type, dict[str, Any]] = {}  # each of our subclasses, with its members as we made them
_loaded = Survey()  # shared by all unpickled layers, which arrive one by one


@functools.cache
def _subclass(original: Any, measured: Any) -> type[nn.Module]:
    """`measured` is the original's forward. Another library may replace that later."""

    def reduce(self: Any, protocol: Any) -> Any:
        """Pickle cannot find this class by its name."""
        create, arguments, *rest = super(ours, self).__reduce_ex__(max(protocol, 2))
        if arguments == (ours,):
            return unpickle, (original,), *rest
        unpatched = [original if each is ours else each for each in (create, *arguments)]
        return unpatched[0], tuple(unpatched[1:]), *rest

    def set_state(self: Any, state: Any) -> None:
        super(ours, self).__setstate__(state)
        stored = vars(self).get(PLAN)
        if stored is not None and stored.guard.forward is None:  # unpickled, and not just copied
            patch_loaded(self, stored)

    body = {
        "forward": ForwardDescriptor(original, measured),
        "__reduce_ex__": reduce,
        "__setstate__": set_state,
        PLAN: None,
    }
    ours = subclass(original, body)
    _bodies[ours] = dict(vars(ours))
    return ours


def unpickle(original: Any) -> nn.Module:
    """Pickled models name this function."""
    forward = inspect.getattr_static(original, "forward")
    kind = _subclass(original, forward) if inspect.isfunction(forward) else original
    return object.__new__(kind)


def unpatched_class(kind: Any) -> Any:
    """`kind` without our subclass. fully_shard and parametrize put classes of their own on top of
    ours, and those are made again on top of the original."""
    if kind in _bodies:
        return kind.__bases__[-1]
    bases = tuple(map(unpatched_class, kind.__bases__))
    return kind if bases == kind.__bases__ else type(kind)(kind.__name__, bases, dict(vars(kind)))


def _ours_among(kind: type) -> list[Any]:
    return [each for each in kind.__mro__ if each in _bodies]


def _was_changed(kind: type) -> bool:
    """Whether something has assigned to our subclass, as `type(layer).forward = ...` does."""
    return any(
        _bodies[ours].get(name) is not value
        for ours in _ours_among(kind)
        for name, value in vars(ours).items()
        if callable(value) or not name.startswith("__")  # Python adds some, such as __slotnames__
    )


def is_patched(layer: nn.Module) -> bool:
    """Whether the layer has a plan, and is still what that was measured on."""
    plan = vars(layer).get(PLAN)
    forwards = [ours.__bases__[-1].forward for ours in _ours_among(type(layer))]
    return plan is not None and plan.guard.forward in forwards and plan.guard.holds(layer)


def swap(layer: nn.Module, plan: BasePlan) -> None:
    restore(layer)
    original: Any = type(layer)
    if not _ours_among(original):
        holders = holders_of_forward(layer)
        layer.__class__ = _subclass(original, plan.guard.forward)
        for replace in holders:
            replace(MethodType(type(layer).forward, layer))
    vars(layer)[PLAN] = plan


def restore(layer: nn.Module) -> None:
    """Removes the layer's plan, and gives it its own class again.

    If something was assigned to our subclass, the layer keeps that class, since the assignment is part
    of what it does. Wrappers keep the forward that they have, which now runs the original.
    """
    if not _was_changed(type(layer)):
        layer.__class__ = unpatched_class(type(layer))
    vars(layer).pop(PLAN, None)


def patch_loaded(layer: nn.Module, stored: BasePlan | None) -> None:
    """Measures a layer that was patched when it was stored, since its class may have changed.

    If today's class reads an attribute that the stored layer lacks, the class cannot run the layer at
    all. The layer then keeps its stored plan, which can.
    """
    vars(layer).pop(PLAN, None)
    verdict = _loaded.judge(layer, unpatched_class(type(layer)))
    if isinstance(verdict, BasePlan):
        swap(layer, verdict)
    elif verdict.lacks_attribute and isinstance(stored, Plan):
        swap(layer, stored.with_guard(verdict.guard))
    else:
        restore(layer)
