"""Moves a layer to a subclass that runs its plan, and back again.

The layer stays the same object, so its parameters, hooks and sharding are untouched. Our subclass
adds only a forward and the means to be pickled. The plan is an attribute of the layer.

A pickle of a patched layer holds its original class, its attributes, and its plan as a plain
dictionary. The only name of ours in it is `rmsnorm.torch._new_patched_layer`. The layer is measured
again when it is loaded, since its class may have changed.
"""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from types import MethodType
from typing import Any

from torch import nn

from .runtime.forward import ForwardDescriptor
from .runtime.plan import PLAN_ATTRIBUTE, BasePlan, StoredPlan, revive
from .subclass import make_subclass
from .survey import Survey
from .wrappers import references_to_forward


@dataclass(frozen=True, kw_only=True)
class _Origin:
    """How we made one of our subclasses."""

    original: Any  # the class that it extends
    members: dict[str, Any]  # its own, as they were then


_origins: dict[type, _Origin] = {}
# Pickle hands us layers one by one, so they share a survey for each value of `exact`.
_surveys_of_loaded = {exact: Survey(exact=exact) for exact in (True, False)}


def swap(layer: nn.Module, plan: BasePlan) -> None:
    """Patches the layer with this plan, in place of any that it had."""
    restore(layer)
    original: Any = type(layer)
    if not _our_subclasses_in(original):
        setters = references_to_forward(layer)
        layer.__class__ = _patched_class(original, plan.guard.forward)
        for set_reference in setters:
            set_reference(MethodType(type(layer).forward, layer))
    vars(layer)[PLAN_ATTRIBUTE] = plan


def restore(layer: nn.Module) -> None:
    """Removes the layer's plan, and gives it its own class again.

    If something was assigned to our subclass, the layer keeps that class, since the assignment is
    part of what it does. Wrappers keep the forward that they have, which now runs the original.
    """
    if not any(map(_was_assigned_to, _our_subclasses_in(type(layer)))):
        layer.__class__ = unpatched_class(type(layer))
    vars(layer).pop(PLAN_ATTRIBUTE, None)


def is_patched(layer: nn.Module) -> bool:
    """Whether the layer has a plan, and has not changed since that was measured."""
    plan = vars(layer).get(PLAN_ATTRIBUTE)
    if not isinstance(plan, BasePlan):
        return False
    forwards = [_origins[ours].original.forward for ours in _our_subclasses_in(type(layer))]
    return plan.guard.forward in forwards and plan.guard.holds(layer)


def unpatched_class(layer_class: Any) -> Any:
    """The class without our subclass in it.

    fully_shard and parametrize put classes of their own on top of ours. We make those again, on top
    of the original.
    """
    if layer_class in _origins:
        return _origins[layer_class].original
    bases = tuple(map(unpatched_class, layer_class.__bases__))
    if bases == layer_class.__bases__:
        return layer_class
    metaclass = type(layer_class)
    return metaclass(layer_class.__name__, bases, dict(vars(layer_class)))


def _our_subclasses_in(layer_class: type) -> list[type]:
    return [base for base in layer_class.__mro__ if base in _origins]


def _was_assigned_to(ours: type) -> bool:
    """Whether something has changed our subclass, as `type(layer).forward = ...` does."""
    return any(
        _origins[ours].members.get(name) is not value
        for name, value in vars(ours).items()
        if callable(value) or not name.startswith("__")  # Python adds data such as __slotnames__
    )


@functools.cache
def _patched_class(original: Any, measured_forward: Any) -> type[nn.Module]:
    """Our subclass of `original`. There is another for each forward that the class is given."""

    def reduce(layer: Any, protocol: Any) -> Any:
        """Pickle would look this class up by its name, and find the original."""
        create, arguments, *state = super(ours, layer).__reduce_ex__(max(protocol, 2))
        if arguments == (ours,):
            return _new_patched_layer, (original,), *state
        # The class has its own way of being pickled. It is stored as the original.
        create, *arguments = [original if each is ours else each for each in (create, *arguments)]
        return create, tuple(arguments), *state

    def set_state(layer: Any, state: Any) -> None:
        super(ours, layer).__setstate__(state)
        plan = vars(layer).get(PLAN_ATTRIBUTE)
        if isinstance(plan, Mapping):  # it was unpickled; a copy shares the live plan instead
            patch_loaded_layer(layer, plan)

    members = {
        "forward": ForwardDescriptor(original, measured_forward),
        "__reduce_ex__": reduce,
        "__setstate__": set_state,
        PLAN_ATTRIBUTE: None,  # for a new layer that is made by calling this class
    }
    ours = make_subclass(original, members)
    _origins[ours] = _Origin(original=original, members=dict(vars(ours)))
    return ours


def _new_patched_layer(original: Any) -> nn.Module:
    """An empty patched layer, for pickle to fill. Stored files call this by its name."""
    forward = inspect.getattr_static(original, "forward")
    layer_class = _patched_class(original, forward) if inspect.isfunction(forward) else original
    return object.__new__(layer_class)


def patch_loaded_layer(layer: nn.Module, stored: StoredPlan) -> None:
    """Measures a layer that was patched when it was stored, and patches it if it still qualifies.

    If today's class reads an attribute that the stored layer lacks, the class cannot run the layer
    at all. The layer then keeps its stored plan, which can.
    """
    vars(layer).pop(PLAN_ATTRIBUTE, None)
    survey = _surveys_of_loaded[stored.get("exact", True)]
    verdict = survey.judge(layer, unpatched_class(type(layer)))
    if isinstance(verdict, BasePlan):
        swap(layer, verdict)
    elif verdict.lacks_attribute and stored:
        swap(layer, revive(stored, verdict.guard))
    else:
        restore(layer)
