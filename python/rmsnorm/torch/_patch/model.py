"""`patch`, `unpatch` and `find_norms`, which work on a whole model."""

import warnings
from collections.abc import Mapping

from torch import nn

from .._layers import ModelRMSNorm, RMSNorm
from .candidates import is_named_a_norm, may_be_a_norm, wraps_a_norm
from .layers import Pipeline, named_layers
from .probe.measure import Mismatch
from .report import FoundNorm, found_norm, warning_about
from .runtime.plan import PLAN_ATTRIBUTE, BasePlan, Plan
from .survey import Survey, Verdict
from .swap import is_patched, restore, swap, unpatched_class
from .wrappers import calls_forward_of_its_class


def patch(model: nn.Module | Pipeline, *, strict: bool = False, exact: bool = True) -> int:
    """Moves the model's RMS and L2 norms to our kernels, in place, and returns how many.

    A layer moves only if our kernels reproduce its own forward, whatever its class is called. It
    goes on running that forward for any mix of dtypes in which they do not. A layer that has changed
    since it was patched is measured again.

    Args:
        model: A module, or a diffusers pipeline.
        strict: One warning lists the norms that will not run our kernels, with the reasons. With
            `strict`, that is a ValueError instead, and nothing changes.
        exact: If false, a layer also runs our kernels for the 16-bit dtypes in which it has the same
            formula, but rounds at other steps. Its results then change in their last bits.
    """
    layers = named_layers(model)
    verdicts = judge_norms(layers, exact=exact)
    if warning := warning_about([found_norm(*each, layers) for each in verdicts.items()]):
        if strict:
            raise ValueError(warning)
        warnings.warn(warning, stacklevel=2)

    new_plans = [
        (layers[name], verdict)
        for name, verdict in verdicts.items()
        if isinstance(verdict, BasePlan) and verdict is not vars(layers[name]).get(PLAN_ATTRIBUTE)
    ]
    for layer, plan in new_plans:
        swap(layer, plan)
    return len(new_plans)


def unpatch(model: nn.Module | Pipeline) -> int:
    """Gives the layers that `patch` moved their own classes again, and returns how many."""
    layers = [layer for layer in named_layers(model).values() if PLAN_ATTRIBUTE in vars(layer)]
    for layer in layers:
        restore(layer)
    return len(layers)


def find_norms(model: nn.Module | Pipeline, *, exact: bool = True) -> list[FoundNorm]:
    """Says for each of the model's norms what it computes, or why `patch` leaves it.

    The arguments are those of `patch`. The model does not change, and may be patched already.
    """
    layers = named_layers(model)
    return [found_norm(*each, layers) for each in judge_norms(layers, exact=exact).items()]


def judge_norms(layers: Mapping[str, nn.Module], *, exact: bool) -> dict[str, Verdict]:
    """The verdict on each layer that is a norm, or says that it is. Our own layers need none."""
    survey = Survey(exact=exact)
    verdicts = {}
    for name, layer in layers.items():
        was_patched = PLAN_ATTRIBUTE in vars(layer)
        if isinstance(layer, (RMSNorm, ModelRMSNorm)) or not (was_patched or may_be_a_norm(layer)):
            continue
        verdict = _valid_plan(layer, exact) or _judge(layer, survey)
        if not isinstance(verdict, Mismatch) or _is_worth_reporting(layer, verdict):
            verdicts[name] = verdict
    return verdicts


def _valid_plan(layer: nn.Module, exact: bool) -> BasePlan | None:
    """The plan that the layer has, if measuring it again would not change that."""
    if not is_patched(layer):
        return None
    plan: BasePlan = vars(layer)[PLAN_ATTRIBUTE]
    has_other_dtypes = isinstance(plan, Plan) and plan.inexact_signatures and plan.exact != exact
    return None if has_other_dtypes else plan


def _judge(layer: nn.Module, survey: Survey) -> Verdict:
    if not calls_forward_of_its_class(layer):
        return Mismatch(
            reason="its forward has been replaced by one that does not call the class's"
        )
    return survey.judge(layer, unpatched_class(type(layer)))


def _is_worth_reporting(layer: nn.Module, mismatch: Mismatch) -> bool:
    """A wrapper is not reported, since the norm inside it is patched or reported by itself."""
    return mismatch.is_rms_norm or (is_named_a_norm(layer) and not wraps_a_norm(layer))
