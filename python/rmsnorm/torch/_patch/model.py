"""`patch` and `unpatch`, which work on a whole model."""

import warnings
from collections import defaultdict

from torch import nn

from .._layers import ModelRMSNorm, RMSNorm
from .candidates import is_named_a_norm, may_be_a_norm, wraps_a_norm
from .probe.measure import Mismatch
from .runtime.plan import PLAN_ATTRIBUTE, BasePlan
from .survey import Survey, Verdict
from .swap import is_patched, restore, swap, unpatched_class
from .wrappers import calls_forward_of_its_class

# Maps (class name, reason) to the names of the norms that stay unpatched for that reason.
UnpatchedNorms = dict[tuple[str, str], list[str]]


def patch(model: nn.Module, *, strict: bool = False) -> int:
    """Moves the model's RMSNorm layers to our kernels, in place, and returns how many.

    A layer moves only if one of our conventions reproduces its own forward, whatever its class is
    called. One warning lists the norms that stay unpatched, with the reasons. With `strict`, that
    is a ValueError instead, and nothing changes. A layer that has changed since it was patched is
    measured again.
    """
    survey = Survey()
    plans: list[tuple[nn.Module, BasePlan]] = []
    left: UnpatchedNorms = defaultdict(list)
    for name, layer in model.named_modules():
        if not _needs_a_verdict(layer):
            continue
        verdict = _judge(layer, survey)
        if isinstance(verdict, BasePlan):
            plans.append((layer, verdict))
        elif _is_worth_reporting(layer, verdict):
            left[type(layer).__name__, verdict.reason].append(name or "the model")

    if left:
        report = _report(left, patched=len(plans))
        if strict:
            raise ValueError(report)
        warnings.warn(report, stacklevel=2)
    for layer, plan in plans:
        swap(layer, plan)
    return len(plans)


def unpatch(model: nn.Module) -> int:
    """Gives the layers that `patch` moved their own classes again, and returns how many."""
    layers = [layer for layer in model.modules() if PLAN_ATTRIBUTE in vars(layer)]
    for layer in layers:
        restore(layer)
    return len(layers)


def _needs_a_verdict(layer: nn.Module) -> bool:
    if is_patched(layer) or isinstance(layer, (RMSNorm, ModelRMSNorm)):
        return False
    has_outdated_plan = PLAN_ATTRIBUTE in vars(layer)
    return has_outdated_plan or may_be_a_norm(layer)


def _judge(layer: nn.Module, survey: Survey) -> Verdict:
    if not calls_forward_of_its_class(layer):
        return Mismatch(
            reason="its forward has been replaced by one that does not call the class's"
        )
    return survey.judge(layer, unpatched_class(type(layer)))


def _is_worth_reporting(layer: nn.Module, mismatch: Mismatch) -> bool:
    """A wrapper is not reported, since the norm inside it is patched or reported by itself."""
    return mismatch.is_rms_norm or (is_named_a_norm(layer) and not wraps_a_norm(layer))


def _report(left: UnpatchedNorms, *, patched: int) -> str:
    count = sum(len(names) for names in left.values())
    lines = [f"rmsnorm cannot patch {count} of {count + patched} norms:"]
    for (class_name, reason), names in left.items():
        lines.append(f"  {class_name} ({len(names)}, first {names[0]}): {reason}")
    return "\n".join(lines)
