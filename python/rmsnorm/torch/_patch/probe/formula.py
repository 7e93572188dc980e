"""Finds a layer's formula, which is all that it computes apart from its roundings.

That shows in float32, where no convention rounds. So the convention of a plan from here stands only
for its weight offset, until `roundings` has run.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import inf, isclose, sqrt

import torch
from torch import float32, float64

from ..._ops.call import default_eps
from ..._ops.keywords import GATE_CHOICES, OptionItems
from ..runtime.plan import Plan
from ..sandbox.rejection import Rejected
from .comparison import best_fitting_factor, output_matches
from .diagnosis import describe_dependence, describe_formula
from .samples import ALL_FLOAT32, Samples
from .trial import Trial

_AROUND_THE_CLAMP = 8.0, 2.0, 0.5, 0.125  # the norms of rows, as multiples of eps
_FACTOR_TOLERANCE = 1e-6  # a fitted factor is this close to the true one
_FACTOR_RANGE = 1e-30, 1e30  # well within what our kernels take


def find_groups(trial: Trial) -> int:
    """Returns the number of groups, from the elements of x that y's first one depends on.

    That element has a gradient for just those elements of x that are in its group.
    """
    sample = trial.samples.with_magnitudes(ALL_FLOAT32, (1.0,))
    dy = torch.zeros_like(trial.samples.dy)
    dy.view(-1)[0] = 1
    is_in_group = trial.gradients(sample, dy, ["x"])["x"] != 0
    group_size = int(is_in_group.sum())
    is_within_row = int(trial.samples.first_row(is_in_group).sum()) == group_size
    if group_size < 2 or not is_within_row or trial.samples.width % group_size:
        raise Rejected(describe_dependence(is_in_group))
    return trial.samples.width // group_size


def find_formulas(trial: Trial, groups: int) -> list[Plan]:
    """Finds the statistic, eps, the factor, the weight's offset, the bias and the gate's options.

    There can be two answers, since RMSNorm is the L2 norm times the root of the width. Only their
    roundings tell them apart. The one without a factor comes first.
    """
    sandbox = trial.sandbox
    base = Plan(
        convention="plain",
        eps=0.0,
        weight_name=sandbox.attribute_read_for("weight"),
        bias_name=sandbox.attribute_read_for("bias"),
        channel_axis=trial.rows.channel_axis,
        layer_options=(("groups", groups),),
        sublayer_names=sandbox.sublayer_names,
        row_shape=trial.rows.shape,
        parameter_shape=trial.rows.parameter_shape,
        parameter_names=tuple(parameter.name for parameter in trial.parameters),
    )
    # PyTorch's default eps depends on x's dtype, and only float64 tells it from a constant.
    may_have_default_eps = "rms_norm" in sandbox.operators_used
    dtypes = replace(ALL_FLOAT32, x=float64) if may_have_default_eps else ALL_FLOAT32
    sample = trial.samples.with_all_magnitudes(dtypes)
    y = sandbox.run(sample)

    formulas = []
    for statistic in ("l2-clamped",) if sandbox.floors_used else ("rms", "l2"):
        for plan in _candidates(trial, base, statistic):
            if output_matches(plan, sample, y) and clamp_matches(trial, plan, trial.samples):
                formulas.append(plan)
                break
    if not formulas:
        raise Rejected(describe_formula(trial, base))
    return sorted(formulas, key=lambda plan: "factor" in dict(plan.layer_options))


def clamp_matches(trial: Trial, plan: Plan, samples: Samples) -> bool:
    """Whether the layer also matches on both sides of the plan's clamp, if that has one.

    The sandbox allows a forward one clamp. If that is where ours is, the rest of it is smooth.
    """
    options = dict(plan.layer_options)
    if options.get("statistic") != "l2-clamped" or not plan.eps:
        return True
    at_the_clamp = plan.eps / sqrt(samples.width / options["groups"])
    magnitudes = tuple(at_the_clamp * multiple for multiple in _AROUND_THE_CLAMP)
    sample = samples.with_magnitudes(ALL_FLOAT32, magnitudes)
    if "bias" in sample:
        sample["bias"].zero_()  # it would hide small outputs
    return trial.matches(plan, sample)


def _candidates(trial: Trial, base: Plan, statistic: str) -> Iterator[Plan]:
    """Options that are at their defaults are left out, apart from the groups."""
    group_size = trial.samples.width // dict(base.layer_options)["groups"]
    numbers = _numbers_used(trial)
    all_eps = _eps_candidates(trial, statistic, numbers, group_size)
    options = base.layer_options + ((("statistic", statistic),) if statistic != "rms" else ())
    one_for_each_offset = ("plain", "gemma") if base.weight_name else ("plain",)
    for convention in one_for_each_offset:
        plan = replace(base, convention=convention, layer_options=options)
        if trial.samples.has_gate:
            further_options = _gate_options()
        else:
            further_options = _factor_options(trial, plan, [*numbers, sqrt(group_size)])
        for further, eps in product(further_options, all_eps):
            yield replace(plan, eps=eps, layer_options=options + further)


def _numbers_used(trial: Trial) -> list[float]:
    """The layer's settings, and then the other numbers that it has passed to operators."""
    settings = trial.sandbox.dependencies.settings.values()
    numbers = [float(value) for value in settings if isinstance(value, float)]
    numbers += sorted(trial.sandbox.numbers_used)
    return [number for number in dict.fromkeys(numbers) if 0 < number < inf]


def _eps_candidates(
    trial: Trial, statistic: str, numbers: list[float], group_size: int
) -> list[float | None]:
    """Any number that the layer has used may be its eps. None is PyTorch's default."""
    if statistic == "l2-clamped":
        # A layer may clamp the norm or the root mean square, or the square of either.
        floors = [floor for floor in trial.sandbox.floors_used if floor > 0]
        roots = [*floors, *map(sqrt, floors)]
        return [*roots, *(root * sqrt(group_size) for root in roots)]
    if statistic == "l2":
        return [*numbers, 0.0]
    # A layer may add its eps to the sum of the squares, where we add it to their mean.
    candidates: list[float | None] = [*numbers, *(number / group_size for number in numbers)]
    if "rms_norm" in trial.sandbox.operators_used:
        candidates += [None, default_eps(float32)]
    return [*candidates, 0.0]


def _gate_options() -> list[OptionItems]:
    """Our kernels take no factor with a gate."""
    choices = product(*GATE_CHOICES.values())
    return [tuple(zip(GATE_CHOICES, values, strict=True)) for values in choices]


def _factor_options(trial: Trial, plan: Plan, numbers: list[float]) -> list[OptionItems]:
    """Fits the factor, and takes its last digits from the number that the layer has for it."""
    sample = trial.samples.without_eps_or_bias()
    fitted = best_fitting_factor(plan, sample, trial.sandbox.run(sample))
    least, greatest = _FACTOR_RANGE
    if not least < abs(fitted) < greatest:
        return []
    known = [1.0, *numbers, *(1 / number for number in numbers)]
    close = (number for number in known if isclose(number, fitted, rel_tol=_FACTOR_TOLERANCE))
    factor = next(close, fitted)
    return [() if factor == 1 else (("factor", factor),)]
