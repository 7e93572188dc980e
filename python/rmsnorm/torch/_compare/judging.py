"""Decides whether b's norm computes what a's does. Whether their inputs agree plays no part.

We take b's output for some inputs, which are its own or revealing rows, and test it in two ways:

- a's layer is run on the same inputs. An output that is further from its own than any rounding
  could take it is a fault. This needs no formula.
- `explain` judges the output by a's formula. That names the cause, and finds much smaller faults.
  Its failure counts only if a's own output passes, and if the cause is more than a rounding.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ..._checking.explain import Explanation
from .._ops.call import Tensors
from . import causes
from .formula import Formula
from .pair import Pair
from .recording import with_residual_added
from .replay import as_taken_by, replay, revealing_rows
from .report import Finding, worst
from .rows import excess

# In 16 bits, another order of summation changes far fewer elements than this share of them.
_SHARE_THAT_SUMS_CHANGE = 0.1


class Judge:
    """Judges one pair, whose shapes must fit each other."""

    def __init__(self, pair: Pair) -> None:
        assert pair.layout is not None
        self._pair, self._layout = pair, pair.layout
        self._their_layer = pair.partner.site.layer if pair.partner.site else None

    def probe(self) -> Finding:
        """Tries both layers on revealing rows. b must be a model."""
        inputs = revealing_rows(self._pair, self._layout)
        return self._judge(inputs, replay(self._pair.partner, self._layout, inputs))

    def judge_recorded_call(self, probed: Finding | None) -> Finding:
        """Judges the call that b made, and returns the worse of that finding and the probe's."""
        partner = self._pair.partner
        inputs, y = self._layout.all_to_rows(partner.inputs), self._layout.to_rows(partner.y)
        if probed is None:
            return self._judge(inputs, y)
        if probed.verdict == "at fault":
            errors = excess(self._our_output(inputs), y, self._pair.dtypes)
            return replace(probed, is_hidden=bool(errors.max() <= 1))
        if not with_residual_added(inputs)["x"].any():
            return probed  # as for an empty prompt, where zeros are no sign of a broken run
        return worst([probed, self._judge(inputs, y)])

    def guess_from_output(self) -> str:
        """The cause of b's output, on the assumption that its input was a's; or ""."""
        pair = self._pair
        tensors = pair.our_layout.all_to_rows(pair.call.inputs)
        tensors["y"] = self._layout.to_rows(pair.partner.y)
        if pair.formula is None or tensors["x"].shape != tensors["y"].shape:
            return ""
        found = causes.explain_rows(pair.formula, tensors, causes.telling_rows(tensors["x"]))
        return found.cause if causes.names_a_fault(found) else ""

    def _our_output(self, inputs: Tensors) -> Tensor:
        return replay(self._pair.call, self._pair.our_layout, inputs)

    def _judge(self, inputs: Tensors, y: Tensor) -> Finding:
        expected = self._our_output(inputs)
        errors = excess(expected, y, self._pair.dtypes)
        is_beyond_rounding = bool(errors.max() > 1)
        if not is_beyond_rounding and not expected.isfinite().all():
            return Finding("cannot judge", "a's layer gives infinities or NaNs for this input")
        if not is_beyond_rounding and not expected.any():
            return Finding("cannot judge", "the output is all zeros")
        # A dump goes on even so, to learn what its rows cannot show.
        if self._their_layer is not None and torch.equal(expected, y):
            return Finding("agrees")
        if self._pair.formula is not None:
            return self._judge_by_formula(self._pair.formula, inputs, y, expected, errors)

        why_no_cause = f"no cause can be named, since in a's layer, {self._pair.why_no_formula}"
        if is_beyond_rounding:
            return Finding("at fault", f"it gives another output; {why_no_cause}")
        return self._judge_by_unequal_elements(expected, y, why_no_cause)

    def _judge_by_formula(
        self, formula: Formula, inputs: Tensors, y: Tensor, expected: Tensor, errors: Tensor
    ) -> Finding:
        """`y` is b's output, `expected` is a's, and `errors` is their `excess` in each row."""
        is_beyond_rounding = bool(errors.max() > 1)
        tensors, rows = inputs | {"y": y}, causes.telling_rows(inputs["x"], errors)
        their_parameters = causes.parameters_in_common(formula, self._their_layer)
        formula_for_b = causes.with_their_roundings(formula, their_parameters)

        # Judge b's output by a's formula.
        of_b = causes.explain_rows(formula_for_b, tensors, rows)
        if not is_beyond_rounding and (of_b.passed or torch.equal(expected, y)):
            return Finding("agrees", advice=of_b.advice if self._their_layer is None else "")
        if not of_b.passed and (
            blamed := causes.blame_parameters(formula, their_parameters, of_b, tensors, rows)
        ):
            return blamed

        # Judge a's output in the same way, since its layer may not follow that formula exactly.
        our_tensors = as_taken_by(self._pair.call, inputs) | {"y": expected}
        of_a = causes.explain_rows(formula, our_tensors, rows)
        if is_beyond_rounding and (finding := self._judge_if_b_has_the_formula(of_a, of_b)):
            return finding

        if is_beyond_rounding or (of_a.passed and causes.names_a_fault(of_b)):
            if "no-known-cause" in of_b.codes:
                blamed = causes.blame_measured_numbers(formula, self._their_layer)
                if blamed := blamed or causes.blame_columns(expected, y, self._pair.dtypes):
                    return blamed
                if len(rows) < len(y):  # the cause names indices, which must be the whole tensor's
                    of_b = causes.explain_rows(formula_for_b, tensors, slice(None))
            return Finding("at fault", of_b.cause, of_b.codes)
        if of_a.passed and self._pair.has_same_dtypes and not of_b.inconclusive:
            return Finding("rounds differently", of_b.cause, of_b.codes)
        return self._judge_by_unequal_elements(expected, y, "a's layer has roundings of its own")

    def _judge_if_b_has_the_formula(self, of_a: Explanation, of_b: Explanation) -> Finding | None:
        """The verdict on two outputs that are far apart, although b's follows a's formula.

        Returns None if b's does not, or if its roundings are all that can be blamed.
        """
        if not causes.names_only_roundings(of_b):
            return None
        if of_b.passed and of_a.passed:
            return Finding("agrees")
        # A statistic in float16 underflows on small rows, which moves them by many roundings.
        if causes.names_only_roundings(of_a) and torch.float16 in self._pair.dtypes:
            rounded = of_a if of_b.passed else of_b
            return Finding("rounds differently", rounded.cause, rounded.codes)
        if of_b.passed or not causes.names_only_roundings(of_a):
            cause = f"it computes what a's class does, but a's layer does not: {of_a.cause}"
            return Finding("at fault", cause, of_a.codes)
        return None

    def _judge_by_unequal_elements(self, expected: Tensor, y: Tensor, why_no_cause: str) -> Finding:
        """The verdict on an output that is within rounding, where `explain` cannot say more."""
        share = float((expected != y).float().mean())
        if self._pair.has_same_dtypes and y.element_size() == 2 and share > _SHARE_THAT_SUMS_CHANGE:
            cause = f"{share:.0%} of its elements differ in their last bits; {why_no_cause}"
            return Finding("rounds differently", cause)
        return Finding("agrees")
