"""Measures one layer, and returns its plan or the reason why it has none.

The layer itself is only read. Its forward runs on a proxy, with weights of our own, so a
measurement works on the meta device too, and changes no weight, hook or random state.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

from torch import nn

from ..runtime.guard import MISSING, NO_FORWARD, Guard
from ..runtime.plan import Plan
from ..sandbox.rejection import ForwardRaised, Rejected
from .coverage import complete_plan
from .formula import find_formulas, find_groups
from .isolation import run_isolated
from .roundings import find_roundings
from .rows import rows_to_try
from .trial import Trial


class Progress(IntEnum):
    """How far a trial got before it rejected the layer."""

    NONE = 0  # the forward raised, so the guess at the rows may simply have been wrong
    RAN = 1
    FOUND_ROWS = 2
    FOUND_FORMULA = 3


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """The verdict on a layer that cannot be patched."""

    reason: str  # a sentence about the layer, such as "it has a parametrization"
    guard: Guard = NO_FORWARD  # while this holds, measuring again would give the same reason
    progress: Progress = Progress.NONE
    lacks_attribute: bool = False  # its forward raised, because it read one that the layer lacks

    @property
    def is_rms_norm(self) -> bool:
        """Whether it does compute one of our formulas, in float32 at least."""
        return self.progress is Progress.FOUND_FORMULA


def measure(
    layer: nn.Module, layer_class: type[nn.Module], *, exact: bool = True
) -> Plan | Mismatch:
    """Finds what the forward of `layer_class` computes with the settings of this layer.

    Unless `exact`, the plan also covers the dtypes for which only the layer's roundings differ.
    """
    return run_isolated(_measure, layer, layer_class, exact)


def _measure(layer: nn.Module, layer_class: type[nn.Module], exact: bool) -> Plan | Mismatch:
    mismatches = []
    try:
        for rows in rows_to_try(layer):
            verdict = _run_trial(Trial(layer, layer_class, rows), exact)
            if isinstance(verdict, Plan):
                return verdict
            mismatches.append(verdict)
    except Rejected as rejection:  # for its weight's shape or its signature, before any trial
        return Mismatch(reason=str(rejection), guard=Guard(forward=layer_class.forward))

    # Report the trial that got furthest. It stands only while no trial's settings have changed.
    furthest = max(mismatches, key=lambda mismatch: mismatch.progress)
    settings = {name: value for each in mismatches for name, value in each.guard.settings}
    return replace(furthest, guard=replace(furthest.guard, settings=tuple(settings.items())))


def _run_trial(trial: Trial, exact: bool) -> Plan | Mismatch:
    progress = Progress.RAN
    try:
        groups = find_groups(trial)
        progress = Progress.FOUND_ROWS
        formulas = find_formulas(trial, groups)
        progress = Progress.FOUND_FORMULA
        plan, mixes = find_roundings(trial, formulas, exact=exact)
        return complete_plan(trial, plan, mixes)
    except Rejected as rejection:
        if progress is Progress.RAN and isinstance(rejection, ForwardRaised):
            progress = Progress.NONE
        guard = trial.sandbox.dependencies.guard()
        return Mismatch(
            reason=str(rejection),
            guard=guard,
            progress=progress,
            lacks_attribute=_is_missing_setting(rejection.__cause__, guard),
        )
    finally:
        trial.sandbox.close()


def _is_missing_setting(error: BaseException | None, guard: Guard) -> bool:
    """Whether `error` is what the proxy raised for an attribute that the layer does not have."""
    return isinstance(error, AttributeError) and any(
        value is MISSING and error.args == (name,) for name, value in guard.settings
    )
