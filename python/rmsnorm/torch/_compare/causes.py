"""Finds why an output is not the one that a's formula gives.

`explain` does most of that. The rest is what only a second layer can show, such as its weight.
"""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor, nn

from ..._checking.explain import Explanation, explain
from .._ops.call import DEFAULTS, Tensors
from .formula import Formula, UnknownFormula, find_formula, guess_parameters
from .pairing import are_same_but_for_offset, are_same_parameter
from .report import Finding
from .rows import excess

# The causes that only say where an engine rounds, which each dtype and each kernel does its own way.
_ROUNDINGS = frozenset(
    (
        "early_rounding",
        "exact_sum",
        "inputs-rounded",
        "output-rounded",
        "scale-rounded",
        "squares-in-16-bits",
        "statistic-in-16-bits",
        "statistic-of-unrounded-sum",
        "sum-not-rounded",
        "sum-rounded",
        "weight-rounded",
    )
)

_ROWS_TO_FIT_A_WEIGHT = 4  # on fewer, factors could match any fault
_ROWS_EXPLAINED = 32  # of each of three kinds: the worst, the smallest, and evenly spread ones


def telling_rows(x: Tensor, errors: Tensor | None = None) -> Tensor:
    """The indices of the rows to give to `explain`, which is slow on a large tensor."""
    indices = torch.arange(len(x), device="cpu")
    if len(x) <= 3 * _ROWS_EXPLAINED:
        return indices
    chosen = [
        indices[:: len(x) // _ROWS_EXPLAINED],
        x.float().norm(dim=1).topk(_ROWS_EXPLAINED, largest=False).indices,
        indices[:0] if errors is None else errors.topk(_ROWS_EXPLAINED).indices,
    ]
    unique: Tensor = torch.cat(chosen).unique()  # type: ignore[no-untyped-call]
    return unique


def explain_rows(formula: Formula, tensors: Tensors, rows: Tensor | slice) -> Explanation:
    """Has `explain` judge these rows of `tensors`, which holds the inputs and y by role.

    float64 is judged as float32, since most layers compute in that whatever they are given.
    """
    tensors = {role: _at_most_float32(each[rows]) for role, each in tensors.items()}
    parameters = {role: _at_most_float32(each) for role, each in formula.parameters.items()}
    keywords = replace(formula, parameters=parameters).keywords(
        tensors["x"].dtype, tensors.keys() - {"x", "y"}
    )
    del keywords["dtype"]  # y is judged in the dtype that it has
    keywords.update(tensors)
    return explain(**keywords)


def _at_most_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype is torch.float64 else tensor


def names_only_roundings(explanation: Explanation) -> bool:
    """Whether it names no cause other than a rounding. That is also true of one that passed."""
    return set(explanation.codes) <= _ROUNDINGS


def names_a_fault(explanation: Explanation) -> bool:
    """Whether it is sure of a cause that is more than a rounding."""
    codes = set(explanation.codes)
    if "no-known-cause" in codes:
        return False
    if "ambiguous" in codes:
        return codes.isdisjoint(_ROUNDINGS)
    return not explanation.inconclusive and not names_only_roundings(explanation)


def parameters_in_common(formula: Formula, layer: nn.Module | None) -> Tensors:
    """The weight and the bias of b's layer, where a's formula has one of the same size."""
    ours, theirs = formula.parameters, guess_parameters(layer) if layer is not None else {}
    return {
        role: each
        for role, each in theirs.items()
        if role in ours and each.shape == ours[role].shape
    }


def with_their_roundings(formula: Formula, theirs: Tensors) -> Formula:
    """a's formula, with b's parameters where those are a's in another dtype."""
    ours = formula.parameters
    same = {role: each for role, each in theirs.items() if are_same_parameter(ours[role], each)}
    return replace(formula, parameters=ours | same)


def blame_parameters(
    formula: Formula, theirs: Tensors, failure: Explanation, tensors: Tensors, rows: Tensor
) -> Finding | None:
    """The finding, if b's layer holds another weight or bias than a's, and that explains y."""
    ours = formula.parameters
    wrong = {
        role: each for role, each in theirs.items() if not are_same_but_for_offset(ours[role], each)
    }
    if not wrong:
        return None
    with_theirs = explain_rows(replace(formula, parameters=ours | theirs), tensors, rows)
    is_better = "no-known-cause" in failure.codes and "no-known-cause" not in with_theirs.codes
    if not with_theirs.passed and not is_better:
        return None
    causes = [_describe_parameter(role, ours[role], each) for role, each in wrong.items()]
    cause = ", and ".join(filter(None, [*causes, with_theirs.cause]))
    return Finding("at fault", cause, (*wrong, *with_theirs.codes))


def _describe_parameter(role: str, ours: Tensor, theirs: Tensor) -> str:
    index = int((ours.double() - theirs).abs().nan_to_num(torch.inf).argmax())
    values = f"{role}[{index}] is {float(theirs[index]):.7g}, not {float(ours[index]):.7g}"
    return f"its {role} is not a's ({values})"


def blame_measured_numbers(formula: Formula, layer: nn.Module | None) -> Finding | None:
    """The finding, if b's layer is measured to have a's formula with another eps or factor.

    `explain` cannot fit those in the output of a layer that rounds every step to 16 bits.
    """
    if layer is None:
        return None
    try:
        formulas = formula, find_formula(layer)
    except UnknownFormula:
        return None
    ours, theirs = (DEFAULTS | each.keywords(torch.float32, ()) for each in formulas)
    names = tuple(name for name in ("eps", "factor") if ours[name] != theirs[name])
    if not names or ours["statistic"] != theirs["statistic"]:
        return None
    causes = (f"{name} is {theirs[name]:g}, not {ours[name]:g}" for name in names)
    return Finding("at fault", ", and ".join(causes), names)


def blame_columns(expected: Tensor, y: Tensor, dtypes: Collection[torch.dtype]) -> Finding | None:
    """The finding, if a factor for each column takes a's output to y, as another weight would.

    A dump does not show its weight, and in 16 bits `explain` cannot fit one.
    """
    if len(y) < _ROWS_TO_FIT_A_WEIGHT or not y.any() or not (y + expected).isfinite().all():
        return None
    ours = expected.double()
    factors = ((ours * y).sum(0) / ours.square().sum(0)).nan_to_num(1)
    if not excess(ours * factors, y, dtypes).max() <= 1 < excess(expected, y, dtypes).max():
        return None
    column = int((factors - 1).abs().argmax())
    cause = (
        "its output is a's with a factor for each column, as from another weight "
        f"({float(factors[column]):.3g} in column {column})"
    )
    return Finding("at fault", cause, ("no-known-cause", "column-factors"))
