"""Decides whether b's norm computes what a's does. Whether their inputs agree plays no part.

Each *trial* is some inputs, with the output of b's norm for them. There are two tests of it:

- a's layer is run on the same inputs. An output that is further from its own than any rounding
  could take it is a fault. This needs no formula.
- `explain` judges the output by a's formula. That names the cause, and finds much smaller faults.
  Its failure counts only if a's own output passes, and if the cause is more than a rounding.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..._checking.explain import Explanation, explain
from ..._checking.revealing import revealing_inputs
from .._ops.call import DEFAULTS, Tensors
from .formula import Formula, UnknownFormula, find_formula, guess_parameters
from .pair import Pair
from .pairing import are_same_but_for_offset, are_same_parameter
from .recording import Call, with_residual_added
from .report import Verdict, worst
from .rows import Layout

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

# How far rounding can move an element, relative to its own size plus the mean size in its row.
_TOLERANCE_IN_EPSILONS = 3  # of the coarsest dtype, for a layer that rounds at every step
_LEAST_TOLERANCE = 2e-5  # for a long sum in float32
# In 16 bits, another order of summation changes far fewer elements than this share of them.
_SHARE_THAT_SUMS_CHANGE = 0.1

_REVEALING_ROWS = 64
# Without a formula, a whole tensor counts as one row, and is filled with repeats of a shorter one.
_REVEALING_TENSORS = 16
_REPEATED_WIDTH = 4093  # a prime, so that the layer's own rows differ from each other
_LEAST_USUAL_EPS = 1e-12

_ROWS_EXPLAINED = 32  # of each of three kinds: the worst, the smallest, and evenly spread ones


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    cause: str = ""
    codes: tuple[str, ...] = ()
    advice: str = ""
    is_hidden: bool = False  # only the revealing rows show it


class Judge:
    """Judges one pair, whose shapes must fit each other."""

    def __init__(self, pair: Pair) -> None:
        assert pair.layout is not None
        self.call, self.partner = pair.call, pair.partner
        self.our_layout, self.layout = pair.our_layout, pair.layout
        self._formula = pair.formula
        self._why_no_formula = f"no cause can be named, since in a's layer, {pair.why_no_formula}"

    def probe(self) -> Finding:
        """Tries both layers on revealing rows. b must be a model."""
        inputs = self._revealing_inputs()
        return self._judge(inputs, _replay(self.partner, self.layout, inputs))

    def judge_recorded_call(self, probed: Finding | None) -> Finding:
        """Judges the call that b made, and returns the worse of that finding and the probe's."""
        inputs, y = _rows(self.partner.inputs, self.layout), self.layout.to_rows(self.partner.y)
        if probed is None:
            return self._judge(inputs, y)
        if probed.verdict == "at fault":
            excess = self._excess(_replay(self.call, self.our_layout, inputs), y)
            return replace(probed, is_hidden=bool(excess.max() <= 1))
        if not with_residual_added(inputs)["x"].any():
            return probed  # as for an empty prompt, where zeros are no sign of a broken run
        return replace(worst([probed, self._judge(inputs, y)]), advice=probed.advice)

    def guess_from_output(self) -> str:
        """The cause of b's output, on the assumption that its input was a's; or ""."""
        inputs, y = _rows(self.call.inputs, self.our_layout), self.layout.to_rows(self.partner.y)
        if self._formula is None or inputs["x"].shape != y.shape:
            return ""
        explanation = _explain(self._formula, inputs, y, _telling_rows(inputs["x"]))
        return explanation.cause if _names_a_fault(explanation) else ""

    def _revealing_inputs(self) -> Tensors:
        theirs = _rows(with_residual_added(self.partner.inputs), self.layout)
        width = self.layout.width
        options: dict[str, Any]
        if self._formula:
            shape = _REVEALING_ROWS, width
            keywords = self._formula.keywords(torch.float32, ())
            options = {name: keywords.get(name) for name in ("eps", "statistic", "groups")}
        else:
            shape, options = (_REVEALING_TENSORS, _REPEATED_WIDTH), {"eps": _LEAST_USUAL_EPS}
        narrowest_range = torch.float16 if torch.float16 in self._dtypes else torch.float32
        like = torch.empty(0, dtype=narrowest_range, device="cpu")
        drawn = revealing_inputs(shape, like=like, weight=False, gate="gate" in theirs, **options)

        inputs = {role: rows[:1].expand(shape[0], -1) for role, rows in theirs.items()}
        columns = torch.arange(width, device="cpu") % shape[1]
        for role, rows in drawn.items():
            # Both layers must get the very same values, so those are rounded to both dtypes.
            inputs[role] = rows[:, columns].to(self.call.inputs[role].dtype).to(theirs[role].dtype)
        return inputs

    def _judge(self, inputs: Tensors, y: Tensor) -> Finding:
        expected = _replay(self.call, self.our_layout, inputs)
        excess = self._excess(expected, y)
        is_beyond_rounding = bool(excess.max() > 1)
        if not is_beyond_rounding and not expected.isfinite().all():
            return Finding("cannot judge", "a's layer gives infinities or NaNs for this input")
        if not is_beyond_rounding and not expected.any():
            return Finding("cannot judge", "the output is all zeros")
        is_identical = torch.equal(expected, y)
        if is_identical and self.partner.site:  # a dump goes on, to learn what its rows cannot show
            return Finding("agrees")
        if self._formula is None:
            if is_beyond_rounding:
                return Finding("at fault", f"it gives another output; {self._why_no_formula}")
            return self._by_unequal_elements(expected, y, self._why_no_formula)

        rows = _telling_rows(inputs["x"], excess)
        found = _explain(self._formula_with_their_roundings, inputs, y, rows)
        if not is_beyond_rounding and (found.passed or is_identical):
            return Finding("agrees", advice="" if self.partner.site else found.advice)
        if wrong_parameters := self._blame_parameters(found, inputs, y, rows):
            return wrong_parameters

        control = _explain(self._formula, _as_taken_by(self.call, inputs), expected, rows)
        if is_beyond_rounding and not control.passed and set(found.codes) <= _ROUNDINGS:
            cause = f"it computes what a's class does, but a's own layer does not: {control.cause}"
            return Finding("at fault", cause, control.codes)
        if found.passed:
            return Finding("agrees")
        # A statistic in float16 underflows on small rows, which moves them by many roundings.
        is_rounding = y.element_size() == 2 and set(found.codes) <= _ROUNDINGS
        if is_beyond_rounding and is_rounding:
            return Finding("rounds differently", found.cause, found.codes)
        if is_beyond_rounding or (control.passed and _names_a_fault(found)):
            if "no-known-cause" in found.codes and (measured := self._blame_measured_numbers()):
                return measured
            if "no-known-cause" in found.codes and len(rows) < len(y):
                # Its text has places, which must be those in the whole tensor.
                found = _explain(self._formula_with_their_roundings, inputs, y, slice(None))
            return Finding("at fault", found.cause, found.codes)
        if control.passed and self._have_same_dtypes and not found.inconclusive:
            return Finding("rounds differently", found.cause, found.codes)
        return self._by_unequal_elements(expected, y, "a's layer has roundings of its own")

    def _excess(self, expected: Tensor, y: Tensor) -> Tensor:
        """For each row, its largest error over what rounding allows. Unusable rows get 0."""
        formats = [torch.finfo(dtype) for dtype in self._dtypes]
        tolerance = max(_LEAST_TOLERANCE, *(_TOLERANCE_IN_EPSILONS * each.eps for each in formats))
        sizes = expected.float().abs()
        allowed = tolerance * (sizes + sizes.mean(1, keepdim=True) + max(f.tiny for f in formats))
        ratios = ((y.float() - expected.float()).abs() / allowed).nan_to_num(torch.inf)
        return torch.where(expected.isfinite().all(1), ratios.amax(1), 0)

    def _by_unequal_elements(self, expected: Tensor, y: Tensor, why_no_cause: str) -> Finding:
        """The verdict on an output that is within rounding, where `explain` cannot say more."""
        share = float((expected != y).float().mean())
        if self._have_same_dtypes and y.element_size() == 2 and share > _SHARE_THAT_SUMS_CHANGE:
            cause = f"{share:.0%} of its elements differ in their last bits; {why_no_cause}"
            return Finding("rounds differently", cause)
        return Finding("agrees")

    def _blame_parameters(
        self, found: Explanation, inputs: Tensors, y: Tensor, rows: Tensor
    ) -> Finding | None:
        """The finding, if b's layer holds another weight or bias than a's, and that explains y."""
        assert self._formula is not None
        ours, theirs = self._formula.parameters, self._their_parameters
        wrong = {
            role: each
            for role, each in theirs.items()
            if not are_same_but_for_offset(ours[role], each)
        }
        if not wrong or found.passed:
            return None
        with_theirs = _explain(replace(self._formula, parameters=ours | theirs), inputs, y, rows)
        is_better = "no-known-cause" in found.codes and "no-known-cause" not in with_theirs.codes
        if not with_theirs.passed and not is_better:
            return None
        causes = [_describe_parameter(role, ours[role], each) for role, each in wrong.items()]
        cause = ", and ".join(filter(None, [*causes, with_theirs.cause]))
        return Finding("at fault", cause, (*wrong, *with_theirs.codes))

    def _blame_measured_numbers(self) -> Finding | None:
        """The finding, if b's layer is measured to have a's formula with another eps or factor.

        `explain` cannot fit those in the output of a layer that rounds every step to 16 bits.
        """
        assert self._formula is not None
        if self.partner.site is None:
            return None
        try:
            their_formula = find_formula(self.partner.site.layer)
        except UnknownFormula:
            return None
        ours, theirs = (
            DEFAULTS | formula.keywords(torch.float32, ())
            for formula in (self._formula, their_formula)
        )
        names = tuple(name for name in ("eps", "factor") if ours[name] != theirs[name])
        if not names or ours["statistic"] != theirs["statistic"]:
            return None
        causes = (f"{name} is {theirs[name]:g}, not {ours[name]:g}" for name in names)
        return Finding("at fault", ", and ".join(causes), names)

    @cached_property
    def _their_parameters(self) -> Tensors:
        """Those that b's layer has in common with a's."""
        assert self._formula is not None
        ours = self._formula.parameters
        theirs = guess_parameters(self.partner.site.layer) if self.partner.site else {}
        return {
            role: each
            for role, each in theirs.items()
            if role in ours and each.shape == ours[role].shape
        }

    @cached_property
    def _formula_with_their_roundings(self) -> Formula:
        """a's formula, with b's parameters where those are a's in another dtype."""
        assert self._formula is not None
        ours = self._formula.parameters
        same = {
            role: each
            for role, each in self._their_parameters.items()
            if are_same_parameter(ours[role], each)
        }
        return replace(self._formula, parameters=ours | same)

    @cached_property
    def _dtypes(self) -> set[torch.dtype]:
        return {*_dtypes_of(self.call), *_dtypes_of(self.partner)}

    @cached_property
    def _have_same_dtypes(self) -> bool:
        ours, theirs = _dtypes_of(self.call), _dtypes_of(self.partner)
        return all(mine == other for mine, other in zip(ours, theirs, strict=False))


def _dtypes_of(call: Call) -> list[torch.dtype]:
    """Those of y, x and, if there is one, the weight."""
    weight = guess_parameters(call.site.layer).get("weight") if call.site else None
    return [each.dtype for each in (call.y, call.inputs["x"], weight) if each is not None]


def _rows(tensors: Tensors, layout: Layout) -> Tensors:
    return {role: layout.to_rows(tensor) for role, tensor in tensors.items()}


def _as_taken_by(call: Call, inputs: Tensors) -> Tensors:
    """The inputs in the call's dtypes, and with a residual only if it has one."""
    if "residual" not in call.inputs:
        inputs = with_residual_added(inputs)
    elif "residual" not in inputs:
        inputs = inputs | {"residual": torch.zeros_like(inputs["x"])}
    return {role: rows.to(call.inputs[role].dtype) for role, rows in inputs.items()}


def _replay(call: Call, layout: Layout, inputs: Tensors) -> Tensor:
    """The output of the call's layer for these rows.

    The layer gets only the shape that it had in the call, since it may take no other. So the rows
    are cut into as many tensors as they need, and the last one is filled with repeats.
    """
    assert call.site is not None
    inputs = _as_taken_by(call, inputs)
    count = len(inputs["x"])
    outputs = []
    for start in range(0, count, layout.count):
        chosen = torch.arange(start, start + layout.count, device="cpu") % count
        tensors = {
            role: layout.from_rows(rows[chosen], call.inputs[role].shape)
            for role, rows in inputs.items()
        }
        outputs.append(layout.to_rows(call.site.call(tensors)))
    return torch.cat(outputs)[:count]


def _telling_rows(x: Tensor, excess: Tensor | None = None) -> Tensor:
    """The indices of the rows to give to `explain`, which is slow on a large tensor."""
    indices = torch.arange(len(x), device="cpu")
    if len(x) <= 3 * _ROWS_EXPLAINED:
        return indices
    chosen = [
        indices[:: len(x) // _ROWS_EXPLAINED],
        x.float().norm(dim=1).topk(_ROWS_EXPLAINED, largest=False).indices,
        indices[:0] if excess is None else excess.topk(_ROWS_EXPLAINED).indices,
    ]
    unique: Tensor = torch.cat(chosen).unique()  # type: ignore[no-untyped-call]
    return unique


def _explain(formula: Formula, inputs: Tensors, y: Tensor, rows: Tensor | slice) -> Explanation:
    """float64 is judged as float32, since most layers compute in that whatever they are given."""
    tensors = {role: _at_most_float32(each[rows]) for role, each in (inputs | {"y": y}).items()}
    parameters = {role: _at_most_float32(each) for role, each in formula.parameters.items()}
    keywords = replace(formula, parameters=parameters).keywords(tensors["x"].dtype, inputs)
    del keywords["dtype"]  # y is judged in the dtype that it has
    keywords.update(tensors)
    return explain(**keywords)


def _at_most_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype is torch.float64 else tensor


def _names_a_fault(explanation: Explanation) -> bool:
    """Whether it is sure of a cause that is more than a rounding."""
    codes = set(explanation.codes)
    if "no-known-cause" in codes:
        return "common-factor" in codes
    if "ambiguous" in codes:
        return codes.isdisjoint(_ROUNDINGS)
    return not explanation.inconclusive and not codes <= _ROUNDINGS


def _describe_parameter(role: str, ours: Tensor, theirs: Tensor) -> str:
    index = int((ours.double() - theirs).abs().nan_to_num(torch.inf).argmax())
    values = f"{role}[{index}] is {float(theirs[index]):.7g}, not {float(ours[index]):.7g}"
    return f"its {role} is not a's ({values})"
