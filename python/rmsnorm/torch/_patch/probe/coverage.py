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
from .comparison import operands_for_convention, options_for, output_is_close, output_matches
from .formula import clamp_matches
from .roundings import Mixes
from .samples import ALL_BFLOAT16, ALL_FLOAT32, Dtypes, Samples, without
from .trial import TRIAL_WIDTHS, Trial

_MAX_LEADING_DIMS = 4  # enough for a batch of videos
_UNUSUAL_EPS = 1e3, 0.0  # 0 finds a forward that has a default, as in `self.eps or 1e-6`


def complete_plan(trial: Trial, plan: Plan, mixes: Mixes) -> Plan:
    """Adds the calls that the plan covers, what the layer saves for backward, and the guard."""
    plan = _find_ranks_and_layout(trial, plan, mixes)
    plan = replace(plan, needs_gate=_needs_gate(trial, plan, mixes))
    _check_floors(trial, plan)
    plan = replace(plan, takes_any_width=_takes_any_width(trial, plan))
    if not plan.takes_any_width and not plan.row_shape:
        raise Rejected(f"it has our formula at a width of {trial.samples.width}, but not at others")
    plan = replace(plan, eps_name=_find_eps_name(trial, plan))

    samples = _calls_in(trial, plan, mixes.covered)
    recording = Mode(records_gradients=True)
    changeable = find_changeable_operands(
        lambda sample: trial.sandbox.run(sample, recording), samples
    )
    prepared_options = {signature_of(sample): options_for(plan, sample) for sample in samples}
    # A mix that was not measured is covered only if all that were measured match. The bias has had
    # no dtype but the weight's, so we know nothing of others.
    covers_all = mixes.exact == trial.dtype_combinations(plan) and plan.bias_name is None
    # A layer with roundings of its own computes in 16 bits, which CUDA's autocast would widen.
    follows_autocast = "rms_norm" in trial.sandbox.operators_used or mixes.covered != mixes.exact

    # This comes last, so that it covers everything that any run of the layer has done.
    guard = trial.sandbox.dependencies.guard()
    settings = tuple((name, value) for name, value in guard.settings if name != plan.eps_name)
    return replace(
        plan,
        signatures=None if covers_all else tuple(prepared_options),
        inexact_signatures=tuple(map(signature_of, _calls_in(trial, plan, mixes.inexact))),
        changeable_operands=changeable,
        prepared_options=prepared_options,
        follows_autocast=follows_autocast,
        guard=replace(guard, settings=settings),
    )


def _calls_in(trial: Trial, plan: Plan, mixes: list[Dtypes]) -> list[Tensors]:
    """The operands of a call in each mix, and of one without the gate if the plan allows that."""
    calls = [
        operands_for_convention(plan, trial.samples.with_all_magnitudes(dtypes)) for dtypes in mixes
    ]
    if trial.samples.has_gate and not plan.needs_gate:
        calls += [without("gate", call) for call in calls if call["gate"].dtype is call["x"].dtype]
    return calls


def _output_if_matching(trial: Trial, plan: Plan, sample: Tensors, *, exact: bool) -> Tensor | None:
    """The layer's output, or None if it is not the plan's. Raises if it depends on the mode."""
    y = trial.sandbox.run(sample)
    trial.check_modes(sample, y, [EVERYTHING_ON])
    agrees = output_matches if exact else output_is_close
    return y if agrees(plan, sample, y) else None


def _find_ranks_and_layout(trial: Trial, plan: Plan, mixes: Mixes) -> Plan:
    combinations = [ALL_FLOAT32]
    if trial.sandbox.operators_used & {"ndim", "dim", "shape", "size"}:
        # It may branch on the rank, and one branch may round in another way than the other.
        others = ALL_BFLOAT16, replace(ALL_BFLOAT16, weight=float32)
        combinations += [dtypes for dtypes in others if dtypes in mixes.covered]
    if not trial.sandbox.run(trial.samples.with_all_magnitudes(ALL_FLOAT32)).is_contiguous():
        raise Rejected("its output is not contiguous even though x is")

    ranks, keeps_layout = [], set()
    for leading_dims in filter(trial.rows.allow, range(_MAX_LEADING_DIMS + 1)):
        # A layer for images usually has one rank in mind, and broadcasts wrongly at any other.
        may_differ = plan.channel_axis is not None and leading_dims != trial.rows.leading_dims
        try:
            for dtypes, size in product(combinations, (1, 2)):  # a size of 1 finds a squeeze
                sample = trial.samples.with_leading_shape(dtypes, (size,) * leading_dims)
                x = sample["x"]
                y = _output_if_matching(trial, plan, sample, exact=dtypes in mixes.exact)
                if y is None and may_differ:
                    break
                if y is None:
                    raise Rejected(f"it computes something else for an x of shape {list(x.shape)}")
                if not x.is_contiguous():
                    keeps_layout.add(_keeps_layout(x, y))
            else:
                ranks.append(leading_dims + len(trial.samples.row_shape))
        except ForwardRaised:
            continue  # the class refuses this rank, and will go on doing so itself

    if not keeps_layout:
        raise Rejected("it fails on an x that has two or more leading dimensions")
    if len(keeps_layout) > 1:
        raise Rejected("its output keeps the layout of x for some inputs, but not for others")
    return replace(plan, ranks=tuple(ranks), keeps_layout=keeps_layout.pop())


def _keeps_layout(x: Tensor, y: Tensor) -> bool:
    if not y.is_contiguous() and y.stride() != x.stride():
        raise Rejected("its output is not contiguous, and does not have the layout of x either")
    return not y.is_contiguous()


def _check_floors(trial: Trial, plan: Plan) -> None:
    """The formula accounts for one clamp at most. Another may have come up in a later run."""
    is_clamped = dict(plan.layer_options).get("statistic") == "l2-clamped"
    if len(trial.sandbox.floors_used) != int(is_clamped):
        raise Rejected("it has a clamp that depends on the dtype, the rank or the mode")


def _takes_any_width(trial: Trial, plan: Plan) -> bool:
    """Whether the plan also holds for rows and a weight of another width than was measured.

    That matters under FSDP1, where the weight is a shard now, and whole when the layer is called.
    """
    if len(trial.samples.row_shape) > 1 or plan.parameter_shape is not None:
        return False
    if plan.row_shape and trial.sandbox.operators_used & {"shape", "size", "numel"}:
        return False  # it may compare the width with its own, which two widths cannot rule out
    first, second = TRIAL_WIDTHS
    other_width = first if trial.samples.width == second else second
    others = Samples(trial.rows, (other_width,), trial.samples.operand_names)
    try:
        sample = others.with_all_magnitudes(ALL_FLOAT32)
        return trial.matches(plan, sample) and clamp_matches(trial, plan, others)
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


def _needs_gate(trial: Trial, plan: Plan, mixes: Mixes) -> bool:
    """Whether a call without a gate must go to the class, as it does not give the plain norm."""
    if not trial.samples.has_gate:
        return False
    if trial.parameters[1].default is not None:
        return True
    try:
        for dtypes in mixes.covered:
            sample = without("gate", trial.samples.with_all_magnitudes(dtypes))
            if _output_if_matching(trial, plan, sample, exact=dtypes in mixes.exact) is None:
                return True
    except Rejected:
        return True
    return False
