"""Finds the calls for which a layer computes what its plan says.

The plan *covers* those calls. A layer is patched even if its plan covers only some calls, since the
class's own forward takes the others.
"""

from dataclasses import replace
from itertools import product

from torch import Tensor, float32

from ..._ops.call import Tensors
from ..runtime.plan import Plan
from ..runtime.snapshots import signature_of
from ..sandbox.rejection import ForwardRaised, Rejected
from ..sandbox.sandbox import EVERYTHING_ON, Mode
from .changeable import find_changeable_operands
from .comparison import operands_for_convention, options_for, output_matches
from .samples import ALL_BFLOAT16, ALL_FLOAT32, Samples, without
from .trial import TRIAL_WIDTHS, Trial

_MAX_LEADING_DIMS = 4  # enough for a batch of videos
_UNUSUAL_EPS = 1e3, 0.0  # 0 finds a forward that has a default, as in `self.eps or 1e-6`


def complete_plan(trial: Trial, plan: Plan) -> Plan:
    """Adds the calls that the plan covers, what the layer saves for backward, and the guard."""
    plan = _find_ranks_and_layout(trial, plan)
    plan = replace(plan, takes_any_width=_takes_any_width(trial, plan))
    if not plan.takes_any_width and not plan.row_shape:
        raise Rejected(f"it matches RMSNorm at a width of {trial.samples.width}, but not at others")
    plan = replace(plan, eps_name=_find_eps_name(trial, plan), needs_gate=_needs_gate(trial, plan))

    samples = [
        operands_for_convention(plan, trial.samples.with_all_magnitudes(dtypes))
        for dtypes in trial.dtype_combinations(plan)
    ]
    if trial.samples.has_gate and not plan.needs_gate:
        samples += [without("gate", sample) for sample in samples]
    recording = Mode(records_gradients=True)
    changeable = find_changeable_operands(
        lambda sample: trial.sandbox.run(sample, recording), samples
    )

    # These come last, so that they cover everything that any run of the layer has done.
    guard = trial.sandbox.dependencies.guard()
    settings = tuple((name, value) for name, value in guard.settings if name != plan.eps_name)
    return replace(
        plan,
        changeable_operands=changeable,
        prepared_options={signature_of(sample): options_for(plan, sample) for sample in samples},
        follows_autocast="rms_norm" in trial.sandbox.operators_used,
        guard=replace(guard, settings=settings),
    )


def _output_if_matching(trial: Trial, plan: Plan, sample: Tensors) -> Tensor | None:
    """The layer's output, or None if it is not the plan's. Raises if it depends on the mode."""
    y = trial.sandbox.run(sample)
    trial.check_modes(sample, y, [EVERYTHING_ON])
    return y if output_matches(plan, sample, y) else None


def _find_ranks_and_layout(trial: Trial, plan: Plan) -> Plan:
    combinations = [ALL_FLOAT32]
    if trial.sandbox.operators_used & {"ndim", "dim", "shape", "size"}:
        # It may branch on the rank, and one branch may round in another way than the other.
        combinations += [ALL_BFLOAT16, replace(ALL_BFLOAT16, weight=float32)]

    ranks, keeps_layout = [], set()
    for leading_dims in range(_MAX_LEADING_DIMS + 1):
        rank = leading_dims + len(trial.samples.row_shape)
        try:
            for dtypes, size in product(combinations, (1, 2)):  # a size of 1 finds a squeeze
                sample = trial.samples.with_leading_shape(dtypes, (size,) * leading_dims)
                y = _output_if_matching(trial, plan, sample)
                if y is None:
                    shape = list(sample["x"].shape)
                    raise Rejected(f"its output does not match RMSNorm for an x of shape {shape}")
                if not sample["x"].is_contiguous():
                    keeps_layout.add(not y.is_contiguous())
        except ForwardRaised:
            continue  # the class refuses this rank, and will go on doing so itself
        ranks.append(rank)

    if not keeps_layout:
        raise Rejected("it fails on an x that has two or more leading dimensions")
    if len(keeps_layout) > 1:
        raise Rejected("its output keeps the layout of x for some inputs, but not for others")
    return replace(plan, ranks=tuple(ranks), keeps_layout=keeps_layout.pop())


def _takes_any_width(trial: Trial, plan: Plan) -> bool:
    """Whether the plan also holds for rows and a weight of another width than was measured.

    That matters under FSDP1, where the weight is a shard now, and whole when the layer is called.
    """
    asks_for_sizes = trial.sandbox.operators_used & {"shape", "size", "numel"}
    if len(trial.samples.row_shape) > 1 or (plan.row_shape and asks_for_sizes):
        return False  # it may compare the width with its own, which two widths cannot rule out
    first, second = TRIAL_WIDTHS
    other_width = first if trial.samples.width == second else second
    others = Samples(
        (other_width,), has_weight=trial.weight_name is not None, has_gate=trial.samples.has_gate
    )
    try:
        return trial.matches(plan, others.with_all_magnitudes(ALL_FLOAT32))
    except (Rejected, ValueError):  # our kernels raise ValueError if the groups do not divide it
        return False


def _find_eps_name(trial: Trial, plan: Plan) -> str | None:
    """The attribute that holds eps. A later change to it then reaches our kernels."""
    settings = list(trial.sandbox.dependencies.settings.items())
    for name, value in settings:
        if isinstance(value, (int, float)) and value == plan.eps and _sets_eps(trial, plan, name):
            return name
    return None


def _sets_eps(trial: Trial, plan: Plan, name: str) -> bool:
    """Whether changing this attribute changes eps, and nothing else."""
    sample = trial.samples.with_all_magnitudes(ALL_FLOAT32)
    try:
        for eps in _UNUSUAL_EPS:
            with trial.sandbox.overriding(name, eps):
                if not trial.matches(replace(plan, eps=eps), sample):
                    return False
    except Rejected:
        return False
    return True


def _needs_gate(trial: Trial, plan: Plan) -> bool:
    """Whether a call without a gate must go to the class, as it does not give the plain norm."""
    if not trial.samples.has_gate:
        return False
    if trial.parameters[1].default is not None:
        return True
    try:
        for dtypes in trial.dtype_combinations(plan):
            sample = without("gate", trial.samples.with_all_magnitudes(dtypes))
            if _output_if_matching(trial, plan, sample) is None:
                return True
    except Rejected:
        return True
    return False
