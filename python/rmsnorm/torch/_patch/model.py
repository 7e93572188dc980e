"""Finds a model's norms, and swaps those that our kernels reproduce."""

import inspect
import re
import warnings
from collections import defaultdict

from torch import nn

from .._layers import ModelRMSNorm, RMSNorm
from .probe.measure import Mismatch, weight_of
from .runtime.forward import PLAN
from .runtime.plan import BasePlan
from .sandbox.reads import module_of
from .survey import Survey
from .swap import is_patched, restore, swap, unpatched_class
from .wrappers import reaches_its_class

_RMS = re.compile(r"RMS|Rms|(?<![A-Za-z])rms")
_OTHER_NORMS = re.compile("(Layer|Group|Batch|Instance)Norm")
_ROOTS = frozenset(("rsqrt", "sqrt", "pow", "norm", "vector_norm", "rms_norm"))


def _is_pytorchs(kind: type) -> bool:
    """Whether forward is that of a layer in torch.nn."""
    return module_of(inspect.getattr_static(kind, "forward")).startswith("torch.nn.")


def _is_named_a_norm(layer: nn.Module) -> bool:
    name = type(layer).__name__
    if _RMS.search(name) or isinstance(layer, nn.RMSNorm):
        return True
    is_other_norm = _OTHER_NORMS.search(name) or any(
        _is_pytorchs(base) for base in type(layer).__mro__ if _has_forward(base)
    )
    return "norm" in name.lower() and not is_other_norm and next(layer.children(), None) is None


def _has_forward(kind: type) -> bool:
    return kind is not nn.Module and "forward" in vars(kind)


def may_be_a_norm(layer: nn.Module) -> bool:
    """Whether the layer is worth measuring. `patch` never runs the forward of any other."""
    if _is_named_a_norm(layer):
        return True
    if _is_pytorchs(type(layer)) or next(layer.children(), None) is not None:
        return False
    if weight := weight_of(layer):
        return len(weight[1]) == 1
    methods = [each for kind in type(layer).__mro__[:-2] for each in vars(kind).values()]
    return any(_ROOTS & {*each.__code__.co_names} for each in methods if inspect.isfunction(each))


def _wraps_a_norm(layer: nn.Module) -> bool:
    """Whether it has a norm inside, as an adaptive norm does. That one is patched or reported."""
    return any(_is_named_a_norm(each) for each in layer.modules() if each is not layer)


def patch(model: nn.Module, *, strict: bool = False) -> int:
    """Moves the model's RMSNorm layers to our kernels, in place, and returns how many.

    A layer moves only if one of our conventions reproduces its own forward, whatever its class is
    called. The norms that are left get one warning, with the reasons. With `strict`, they raise
    ValueError instead, and nothing changes. A layer that has changed since it was patched is
    measured again.
    """
    survey = Survey()
    plans: list[tuple[nn.Module, BasePlan]] = []
    left: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, layer in model.named_modules():
        if is_patched(layer) or isinstance(layer, (RMSNorm, ModelRMSNorm)):
            continue
        if PLAN not in vars(layer) and not may_be_a_norm(layer):
            continue
        verdict: BasePlan | Mismatch = Mismatch("its forward has been replaced")
        if reaches_its_class(layer):
            verdict = survey.judge(layer, unpatched_class(type(layer)))
        if not isinstance(verdict, Mismatch):
            plans.append((layer, verdict))
        elif verdict.is_rms_norm or (_is_named_a_norm(layer) and not _wraps_a_norm(layer)):
            left[type(layer).__name__, verdict.reason].append(name or "the model")

    if left:
        count = sum(map(len, left.values()))
        report = f"rmsnorm cannot patch {count} of {count + len(plans)} norms:" + "".join(
            f"\n  {kind} ({len(names)}, first {names[0]}): {reason}"
            for (kind, reason), names in left.items()
        )
        if strict:
            raise ValueError(report)
        warnings.warn(report, stacklevel=2)
    for layer, plan in plans:
        swap(layer, plan)
    return len(plans)


def unpatch(model: nn.Module) -> int:
    """Gives the layers that `patch` moved their own classes again, and returns how many."""
    layers = [layer for layer in model.modules() if PLAN in vars(layer)]
    for layer in layers:
        restore(layer)
    return len(layers)
