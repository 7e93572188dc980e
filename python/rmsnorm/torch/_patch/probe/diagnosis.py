"""Says what a layer does, once it has turned out to compute none of our formulas.

Nothing here decides whether a layer is patched. Each experiment adds one part of the formula to the
one before, and the first part that differs is described.
"""

import torch
from torch import Tensor

from ..._ops.call import Tensors
from ..runtime.plan import Plan
from ..sandbox.rejection import Rejected
from .rows import with_rows_last
from .samples import ALL_FLOAT32
from .trial import Trial

_TOLERANCE = 2e-5  # relative to the largest element of a row
_SMALL_MAGNITUDES = 1e-1, 1e-3, 1e-5, 1e-7  # those at which the usual values of eps show
_MISCOUNT_TOLERANCE = 0.1  # in elements of a row
_ACTIVATIONS = {"silu", "sigmoid", "exp"}
_CLAMPS = "has a clamp that we cannot show to be a floor for the row's norm"


def describe_dependence(is_in_group: Tensor) -> str:
    """`is_in_group` marks the elements of x that the first element of y has a gradient for."""
    places = is_in_group.nonzero()
    if len(places) < 2:
        return "each element of its output depends on at most one of x, so it normalizes nothing"
    *others, last = [str(dim) for dim in range(is_in_group.ndim) if places[:, dim].any()]
    where = f"dimensions {', '.join(others)} and {last}" if others else f"dimension {last}"
    return (
        f"for an x of {is_in_group.ndim} dimensions, it takes a statistic along {where}, and not "
        "over one row or an equal part of one"
    )


def describe_formula(trial: Trial, plan: Plan) -> str:
    """`plan` has the layer's rows, groups and operands."""
    try:
        finding = _first_difference(trial, plan)
    except Rejected as rejection:
        finding = str(rejection)
    return f"it works along {trial.rows.describe()}, but {finding}"


def _first_difference(trial: Trial, plan: Plan) -> str:
    if trial.samples.has_gate:
        name = trial.parameters[1].name
        return f"does not use `{name}` as a SiLU or sigmoid gate before or after an RMSNorm"

    layer = _Experiments(trial, plan)
    sample = trial.samples.without_eps_or_bias()
    with_ones = _with_weight(sample, 1.0)
    x, y = layer.x(with_ones), layer.y(with_ones)
    x_hat = x / _rms(x)
    if not _is_multiple(y, x_hat):
        return _describe_statistic(trial, x, y)

    gain = _gain(y, x_hat)
    if plan.weight_name is not None:
        at_zero = _gain(layer.y(_with_weight(sample, 0.0)), x_hat)
        factor = gain - at_zero
        weight = layer.like_a_row(sample["weight"])
        if not factor or not _are_close(layer.y(sample), x_hat * (at_zero + factor * weight)):
            return "does not simply multiply the normalized row by its weight"
        if min(abs(at_zero / factor - offset) for offset in (0, 1)) > _TOLERANCE:
            return (
                f"scales by {at_zero / factor:.4g} + weight, where we support weight or 1 + weight"
            )
    if plan.bias_name is not None:
        bias = trial.samples.with_all_magnitudes(ALL_FLOAT32)["bias"]
        expected = layer.y(sample) + layer.like_a_row(bias)
        if not _are_close(layer.y(sample | {"bias": bias}), expected):
            return "does not simply add its bias at the end"
    return _describe_eps(trial, layer, with_ones, gain)


def _describe_statistic(trial: Trial, x: Tensor, y: Tensor) -> str:
    """y is the output for a weight of ones, and is no multiple of the normalized x."""
    centered = x - x.mean(-1, keepdim=True)
    if _is_multiple(y, centered / _rms(centered)):
        return "subtracts the mean, as LayerNorm does"
    if _is_multiple(y, x / _rms(centered)):
        return "divides by the standard deviation, and not by the root mean square"
    if _is_multiple(y, x / x.abs().mean(-1, keepdim=True)):
        return "divides by the L1 norm"
    if _are_close(y, x * (x * y).sum(-1, keepdim=True) / x.square().sum(-1, keepdim=True)):
        return "scales each row by something other than its inverse root mean square"
    if activations := _ACTIVATIONS & trial.sandbox.operators_used:
        return f"also applies `{min(activations)}`"
    if trial.sandbox.floors_used:
        return _CLAMPS
    return "does not scale all elements of a row alike, even with a weight of ones"


def _describe_eps(trial: Trial, layer: "_Experiments", with_ones: Tensors, gain: float) -> str:
    """The layer has matched on large rows."""
    if trial.sandbox.floors_used:
        return _CLAMPS
    n = layer.x(with_ones).shape[-1]
    if abs(gain**2 * n - (n - 1)) < _MISCOUNT_TOLERANCE:
        return "divides the sum of the squares by n - 1"
    small = with_ones | {"x": trial.samples.with_magnitudes(ALL_FLOAT32, _SMALL_MAGNITUDES)["x"]}
    x, y = layer.x(small), layer.y(small)
    for eps in sorted(trial.sandbox.numbers_used):
        for rms_per_norm in 1, n**-0.5:
            if eps > 0 and _are_close(y, gain * x / (_rms(x) + eps * rms_per_norm)):
                return f"adds its eps of {eps:g} outside the root"
    return "matches RMSNorm only for large rows, so it treats eps in some other way"


class _Experiments:
    """Runs the layer. Each result is in float64, and has one group in its last dimension."""

    def __init__(self, trial: Trial, plan: Plan) -> None:
        self._trial, self._channel_axis = trial, plan.channel_axis
        self._groups = dict(plan.layer_options)["groups"]

    def x(self, sample: Tensors) -> Tensor:
        return self._by_groups(sample["x"])

    def y(self, sample: Tensors) -> Tensor:
        y = self._trial.sandbox.run(sample)
        if y.shape != sample["x"].shape:
            raise Rejected("the shape of its output varies")
        return self._by_groups(y)

    def like_a_row(self, parameter: Tensor) -> Tensor:
        return parameter.double().reshape(self._groups, -1)

    def _by_groups(self, tensor: Tensor) -> Tensor:
        group_size = self._trial.samples.width // self._groups
        rows_last = with_rows_last(tensor, self._channel_axis)
        return rows_last.double().reshape(-1, self._groups, group_size)


def _with_weight(sample: Tensors, value: float) -> Tensors:
    if "weight" not in sample:
        return sample
    return sample | {"weight": torch.full_like(sample["weight"], value)}


def _rms(rows: Tensor) -> Tensor:
    return rows.square().mean(-1, keepdim=True).sqrt()


def _gain(y: Tensor, rows: Tensor) -> float:
    """The multiple of `rows` that is closest to y."""
    return float((y * rows).sum() / rows.square().sum())


def _is_multiple(y: Tensor, rows: Tensor) -> bool:
    return _are_close(y, _gain(y, rows) * rows)


def _are_close(y: Tensor, expected: Tensor) -> bool:
    bound = _TOLERANCE * expected.abs().amax(-1, keepdim=True)
    return bool(((y - expected).abs() <= bound).all())
