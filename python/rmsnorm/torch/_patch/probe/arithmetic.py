"""Finds what a layer computes: first its formula, then its roundings, then its gradients.

Each step raises `Rejected` if none of our kernels does what the layer does.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import inf

import torch
from torch import bfloat16, float32, float64

from ..._ops.call import default_eps
from ..._ops.conventions import CONVENTIONS, RULES
from ..._ops.keywords import GATE_CHOICES, OptionItems
from ..runtime.plan import Plan
from ..sandbox.rejection import Rejected
from ..sandbox.sandbox import EVERYTHING_ON, OTHER_MODES
from .comparison import gradients_match, operands_for_convention, output_matches
from .samples import ALL_BFLOAT16, ALL_FLOAT32, Dtypes
from .trial import Trial


def find_formula(trial: Trial) -> Plan:
    """Finds the groups, eps, the weight's offset and the gate's options.

    These show in float32, where no convention rounds. So the plan's convention stands only for its
    offset, until `find_convention` has run.
    """
    groups = _find_groups(trial)
    eps_candidates = _eps_candidates(trial, groups)
    # PyTorch's default eps depends on x's dtype, and only float64 tells it from a constant.
    dtypes = replace(ALL_FLOAT32, x=float64) if None in eps_candidates else ALL_FLOAT32
    sample = trial.samples.with_all_magnitudes(dtypes)
    y = trial.sandbox.run(sample)

    weight_name = trial.weight_name if trial.sandbox.has_read_weight else None
    one_for_each_offset = ("plain", "gemma") if weight_name else ("plain",)
    for eps, convention, layer_options in product(
        eps_candidates, one_for_each_offset, _layer_option_candidates(trial, groups)
    ):
        plan = Plan(
            convention=convention,
            eps=eps,
            weight_name=weight_name,
            layer_options=layer_options,
            row_shape=trial.row_shape,
            parameter_names=tuple(parameter.name for parameter in trial.parameters),
        )
        if output_matches(plan, sample, y):
            return plan

    rank = len(trial.samples.row_shape)
    dimensions = "dimension" if rank == 1 else f"{rank} dimensions"
    gate = ", with its second argument as a gate" if trial.samples.has_gate else ""
    raise Rejected(f"its output does not match RMSNorm over the last {dimensions}{gate}")


def _find_groups(trial: Trial) -> int:
    """Returns the number of groups, from the number of x's elements that y's first one depends on.

    That element has a gradient for just those elements of x that are in its group.
    """
    sample = trial.samples.with_all_magnitudes(ALL_FLOAT32, has_zero_rows=False)
    dy = torch.zeros_like(trial.samples.dy)
    dy.view(-1)[0] = 1
    group_size = int(trial.gradients(sample, dy, ["x"])["x"].count_nonzero())
    if group_size < 2 or trial.samples.width % group_size:
        raise Rejected(
            f"an element of its output has a gradient for {group_size} of x's elements, so it does "
            f"not normalize a row of {trial.samples.width} or equal parts of one"
        )
    return trial.samples.width // group_size


def _eps_candidates(trial: Trial, groups: int) -> list[float | None]:
    """Any number that the layer has used so far may be its eps. None is PyTorch's default."""
    settings = trial.sandbox.dependencies.settings.values()
    numbers = [float(value) for value in settings if isinstance(value, float)]
    numbers += sorted(number for number in trial.sandbox.numbers_used if number > 0)
    # A layer may add its eps to the sum of the squares, where we add it to their mean.
    numbers += [number * groups / trial.samples.width for number in numbers]
    candidates: list[float | None] = [number for number in numbers if 0 <= number < inf]
    if "rms_norm" in trial.sandbox.operators_used:
        candidates += [None, default_eps(float32)]
    return [*candidates, 0.0]


def _layer_option_candidates(trial: Trial, groups: int) -> Iterator[OptionItems]:
    choices = GATE_CHOICES if trial.samples.has_gate else {}
    for values in product(*choices.values()):
        yield ("groups", groups), *zip(choices, values, strict=True)


def find_convention(trial: Trial, plan: Plan) -> Plan:
    """Finds a convention that has the layer's roundings and output dtype in every mix of dtypes."""
    # Without a weight, every convention gives the same results as "plain" or as "llama".
    remaining = list(CONVENTIONS if plan.weight_name else ("plain", "llama"))
    for dtypes in trial.dtype_combinations(plan):
        sample = trial.samples.with_all_magnitudes(dtypes)
        y = trial.sandbox.run(sample)

        # Several conventions have the same rules for these dtypes, and one comparison serves them.
        rules_of = {name: RULES[name, dtypes.x, dtypes.weight] for name in remaining}
        plans = {rules: replace(plan, convention=name) for name, rules in rules_of.items()}
        matching = [rules for rules, each in plans.items() if output_matches(each, sample, y)]
        remaining = [name for name in remaining if rules_of[name] in matching]
        if not remaining:
            raise Rejected(
                f"with {_describe(dtypes, plan)}, its rounding or its output dtype matches none of "
                "our conventions"
            )
        is_common = dtypes in (ALL_FLOAT32, ALL_BFLOAT16)
        trial.check_modes(sample, y, OTHER_MODES if is_common else [EVERYTHING_ON])
    return replace(plan, convention=remaining[0])


def _describe(dtypes: Dtypes, plan: Plan) -> str:
    text = f"{dtypes.x} x"
    if plan.weight_name:
        text += f" and a {dtypes.weight} weight"
    if dtypes.gate is not dtypes.x:
        text += f" and a {dtypes.gate} gate"
    return text.replace("torch.", "")


def check_gradients(trial: Trial, plan: Plan) -> None:
    dy = trial.samples.dy.bfloat16().float()  # the same values in either dtype
    for x_dtype, weight_dtype in product((float32, bfloat16), repeat=2):
        dtypes = Dtypes(x=x_dtype, weight=weight_dtype, gate=x_dtype)
        sample = trial.samples.with_all_magnitudes(dtypes, has_zero_rows=False)
        theirs = trial.gradients(sample, dy, names=operands_for_convention(plan, sample))
        if not gradients_match(plan, sample, dy, theirs):
            raise Rejected("its output matches RMSNorm, but its gradients do not")
