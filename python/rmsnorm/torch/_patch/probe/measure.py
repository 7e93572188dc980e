"""Measures one layer, and returns its plan or the reason why it has none.

The layer itself is only read. Its forward runs on a proxy, with weights of our own, so a
measurement works on the meta device too, and changes no weight, hook or random state.
"""

import inspect
from dataclasses import dataclass, replace
from math import prod

from torch import nn

from ..introspection import find_weight
from ..runtime.guard import MISSING, NO_FORWARD, Guard
from ..runtime.plan import Plan
from ..sandbox.rejection import Rejected
from .arithmetic import check_gradients, find_convention, find_formula
from .coverage import complete_plan
from .isolation import run_isolated
from .samples import Shape
from .trial import Trial

_MAX_WIDTH = 2**20  # samples of wider rows would take too much time and memory
_EMPTY_SHARD = (0,)  # the shape that FSDP1 leaves a weight in, on a process that holds none of it


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """The verdict on a layer that cannot be patched."""

    reason: str  # a sentence about the layer, such as "it has a parametrization"
    guard: Guard = NO_FORWARD  # while this holds, measuring again would give the same reason
    is_rms_norm: bool = False  # it does compute RMSNorm, in float32 at least
    lacks_attribute: bool = False  # its forward raised, because it read one that the layer lacks


def measure(layer: nn.Module, layer_class: type[nn.Module]) -> Plan | Mismatch:
    """Finds what the forward of `layer_class` computes with the settings of this layer."""
    return run_isolated(_measure, layer, layer_class)


def _measure(layer: nn.Module, layer_class: type[nn.Module]) -> Plan | Mismatch:
    mismatches = []
    for row_shape in _row_shapes_to_try(layer):
        if row_shape and not _can_be_measured(row_shape):
            reason = (
                f"its weight has shape {list(row_shape)}, but each size must be at least 2 and "
                f"their product at most {_MAX_WIDTH}"
            )
            return Mismatch(reason=reason, guard=Guard(forward=layer_class.forward))
        verdict = _run_trial(Trial(layer, layer_class, row_shape))
        if isinstance(verdict, Plan):
            return verdict
        mismatches.append(verdict)

    # Report the trial that got furthest. It stands only while no trial's settings have changed.
    furthest = max(mismatches, key=lambda mismatch: mismatch.is_rms_norm)
    settings = {name: value for each in mismatches for name, value in each.guard.settings}
    return replace(furthest, guard=replace(furthest.guard, settings=tuple(settings.items())))


def _row_shapes_to_try(layer: nn.Module) -> list[Shape | None]:
    """A row has the shape of the weight.

    Without a weight, a layer either takes any width, which is None here, or has the shape of a row
    in one of its attributes.
    """
    weight = find_weight(layer)
    if weight and weight.shape != _EMPTY_SHARD:
        return [weight.shape]
    row_shapes: list[Shape | None] = [None]
    for value in vars(layer).values():
        sizes = tuple(value) if isinstance(value, (tuple, list)) else (value,)
        is_shape = bool(sizes) and all(type(size) is int for size in sizes)
        if is_shape and _can_be_measured(sizes) and sizes not in row_shapes:
            row_shapes.append(sizes)
    return row_shapes


def _can_be_measured(row_shape: Shape) -> bool:
    """A size of 1 would broadcast, so a weight that has one says little about the rows."""
    return min(row_shape) >= 2 and prod(row_shape) <= _MAX_WIDTH


def _run_trial(trial: Trial) -> Plan | Mismatch:
    is_rms_norm = False
    try:
        _check_parameters(trial.parameters)
        plan = find_formula(trial)
        is_rms_norm = True
        plan = find_convention(trial, plan)
        check_gradients(trial, plan)
        return complete_plan(trial, plan)
    except Rejected as rejection:
        guard = trial.sandbox.dependencies.guard()
        return Mismatch(
            reason=str(rejection),
            guard=guard,
            is_rms_norm=is_rms_norm,
            lacks_attribute=_is_missing_setting(rejection.__cause__, guard),
        )
    finally:
        trial.sandbox.close()


def _check_parameters(parameters: list[inspect.Parameter]) -> None:
    are_plain = all(each.kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for each in parameters)
    if len(parameters) not in (1, 2) or not are_plain:
        names = ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)
        raise Rejected(f"its forward takes ({names}), and we support only x and a gate")


def _is_missing_setting(error: BaseException | None, guard: Guard) -> bool:
    """Whether `error` is what the proxy raised for an attribute that the layer does not have."""
    return isinstance(error, AttributeError) and any(
        value is MISSING and error.args == (name,) for name, value in guard.settings
    )
