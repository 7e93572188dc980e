"""Finds the convention that has a layer's roundings, and the mixes of dtypes for which it does."""

from dataclasses import dataclass, replace
from itertools import product

from torch import bfloat16, float16, float32

from ..._ops.conventions import CONVENTIONS, RULES
from ..runtime.plan import Plan
from ..sandbox.rejection import ForwardRaised, Rejected
from ..sandbox.sandbox import EVERYTHING_ON, OTHER_MODES
from .comparison import gradients_match, operands_for_convention, output_is_close, output_matches
from .samples import ALL_BFLOAT16, ALL_FLOAT32, Dtypes
from .trial import Trial

# A layer that squares x in float16 overflows or underflows at other magnitudes than these.
_SQUARABLE_IN_FLOAT16 = 1.0, 3.0, 0.1, 0.03


@dataclass(frozen=True, kw_only=True)
class Mixes:
    """The mixes of dtypes for which a layer has the formula of its plan."""

    exact: list[Dtypes]  # it has the plan's roundings too
    inexact: list[Dtypes]  # it rounds to 16 bits at other steps
    covered: list[Dtypes]  # the exact ones, and the others if the caller has asked for them


def find_roundings(trial: Trial, formulas: list[Plan], *, exact: bool) -> tuple[Plan, Mixes]:
    """Chooses the formula and the convention that match the layer in the most mixes."""
    # Without a weight, every convention gives the same results as "plain" or as "llama".
    conventions = CONVENTIONS if formulas[0].weight_name else ("plain", "llama")
    matches_of: dict[Plan, list[Dtypes]] = {
        replace(formula, convention=name): [] for formula, name in product(formulas, conventions)
    }
    all_mixes = trial.dtype_combinations(formulas[0])
    for dtypes in all_mixes:
        matching = _matching_plans(trial, list(matches_of), dtypes)
        if dtypes == ALL_FLOAT32:  # the first mix, which every plan must cover
            matches_of = {plan: [] for plan in matching}
        for plan in matching:
            matches_of[plan].append(dtypes)
    if not matches_of:
        raise Rejected("it computes our formula for an x of float64, but not for one of float32")

    plan = max(matches_of, key=lambda each: len(matches_of[each]))
    matches = matches_of[plan]
    inexact = [each for each in all_mixes if each not in matches and _is_close(trial, plan, each)]
    mixes = Mixes(exact=matches, inexact=inexact, covered=matches if exact else matches + inexact)
    _check_modes(trial, mixes)
    _check_gradients(trial, plan, mixes)
    return replace(plan, exact=exact), mixes


def _matching_plans(trial: Trial, plans: list[Plan], dtypes: Dtypes) -> list[Plan]:
    sample = trial.samples.with_all_magnitudes(dtypes)
    try:
        y = trial.sandbox.run(sample)
    except ForwardRaised:
        return []  # the class refuses these dtypes, and will go on doing so itself

    # Several conventions have the same rules for these dtypes, and one comparison serves them.
    def kind_of(plan: Plan) -> object:
        return plan.layer_options, RULES[plan.convention, dtypes.x, dtypes.weight]

    one_of_each_kind = {kind_of(plan): plan for plan in plans}
    matching = [kind for kind, plan in one_of_each_kind.items() if output_matches(plan, sample, y)]
    return [plan for plan in plans if kind_of(plan) in matching]


def _is_close(trial: Trial, plan: Plan, dtypes: Dtypes) -> bool:
    if float16 in dtypes.distinct():
        sample = trial.samples.with_magnitudes(dtypes, _SQUARABLE_IN_FLOAT16)
    elif bfloat16 in dtypes.distinct():
        sample = trial.samples.with_all_magnitudes(dtypes)
    else:
        return False
    try:
        return output_is_close(plan, sample, trial.sandbox.run(sample))
    except ForwardRaised:
        return False


def _check_modes(trial: Trial, mixes: Mixes) -> None:
    for dtypes in mixes.covered:
        sample = trial.samples.with_all_magnitudes(dtypes)
        modes = OTHER_MODES if dtypes in (ALL_FLOAT32, ALL_BFLOAT16) else [EVERYTHING_ON]
        trial.check_modes(sample, trial.sandbox.run(sample), modes)


def _check_gradients(trial: Trial, plan: Plan, mixes: Mixes) -> None:
    dy = trial.samples.dy.bfloat16().float()  # the same values in either dtype
    for dtypes in mixes.covered:
        if dtypes.distinct() <= {float32, bfloat16} and dtypes.gate is dtypes.x:
            sample = trial.samples.with_all_magnitudes(dtypes, has_zero_rows=False)
            theirs = trial.gradients(sample, dy, names=operands_for_convention(plan, sample))
            if not gradients_match(plan, sample, dy, theirs):
                raise Rejected("its output matches our formula, but its gradients do not")
