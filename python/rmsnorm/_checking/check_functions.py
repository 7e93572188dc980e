"""`check` where at least one side is a Python function, which the C library cannot call.

The *sides* are the two engines that are compared. Only forward runs. A function declares no error
bound, so `explain` judges each side's y instead.
"""

from dataclasses import dataclass, field
from typing import Any

from .. import _native
from .._functions import BackendName
from .cases import Case, visit_cases
from .check_report import CheckReport, OutputReport, name_sides
from .conversion import convert, copy_of, on_host
from .difference import Difference, compare, merge
from .engines import POSITIONAL_KEYWORDS, Function, call_function
from .explain import Explanation, explain
from .faults import find_narrow_dtype, find_wrong_values
from .keywords import OPERANDS, Keywords, is_backward

Side = BackendName | Function


def check_given_call(first: Side, second: Side, call: Keywords, dtype: object) -> CheckReport:
    comparison = _Comparison(_SideTally(first), _SideTally(second), y_dtype=dtype)
    first_y, second_y = comparison.run_sides(call)
    comparison.add_case(call, first_y, second_y)
    return comparison.report()


def check_built_in_cases(first: Side, second: Side, like: Any) -> CheckReport:
    comparison = _Comparison(_SideTally(first), _SideTally(second))

    def visit(case: Case) -> None:
        if is_backward(case.inputs):
            return
        call = {name: convert(values, like) for name, values in case.inputs.items()} | case.options
        try:
            first_y, second_y = comparison.run_sides(call)
        except NotImplementedError:
            comparison.unsupported += 1
        else:
            comparison.add_case(call, first_y, second_y, case.description)

    visit_cases(visit, like, set(POSITIONAL_KEYWORDS), full_range=False)
    return comparison.report()


def _compute_y(side: Side, call: Keywords, dtype: object) -> Any:
    if callable(side):
        # A function may write over its inputs, which the other side and the judge still need.
        copies = {name: copy_of(value) for name, value in call.items() if name in OPERANDS}
        return call_function(side, call | copies)["y"]
    y, _ = _native.forward_on_arrays(side, y_dtype=dtype, **call)
    return y


@dataclass
class _SideTally:
    """One side, and how it has done so far."""

    side: Side
    from_reference: list[Difference] = field(default_factory=list)  # one for each case
    wrong_elements: int = 0
    cause: str = ""  # of its latest failure; cases grow in size, and the largest says the most

    def judge(self, y: Any, call: Keywords) -> Explanation:
        explanation = explain(y=y, **call)
        self.wrong_elements += explanation.wrong["y"]
        fault = find_narrow_dtype({"y": y}, call) or find_wrong_values(explanation)
        if fault:
            self.cause = fault.cause
        return explanation


@dataclass
class _Comparison:
    first: _SideTally
    second: _SideTally
    y_dtype: object = None
    between: list[Difference] = field(default_factory=list)  # one for each case
    unsupported: int = 0
    doubts: list[str] = field(default_factory=list)  # one for each case that cannot judge

    def run_sides(self, call: Keywords) -> tuple[Any, Any]:
        return (
            _compute_y(self.first.side, call, self.y_dtype),
            _compute_y(self.second.side, call, self.y_dtype),
        )

    def add_case(self, call: Keywords, first_y: Any, second_y: Any, description: str = "") -> None:
        doubt = ""
        for tally, y in (self.first, first_y), (self.second, second_y):
            explanation = tally.judge(y, call | {"dtype": self.y_dtype})
            if explanation.inconclusive:
                doubt = f"{explanation.cause}; {explanation.advice}"
        if doubt:
            self.doubts.append(doubt)

        call_on_host = {name: on_host(value) for name, value in call.items()}
        exact_y = _compute_y("reference", call_on_host, "float64")
        self.between.append(compare(first_y, second_y, description))
        self.first.from_reference.append(compare(first_y, exact_y, description))
        self.second.from_reference.append(compare(second_y, exact_y, description))

    def report(self) -> CheckReport:
        first, second = self.first, self.second
        cases = len(self.between)
        failed = bool(first.cause or second.cause)
        inconclusive = not failed and len(self.doubts) == cases
        doubt = ""
        if inconclusive:
            doubt = self.doubts[0] if self.doubts else "no case was supported"
        outputs = {}
        if cases:
            outputs["y"] = OutputReport(
                between=merge(self.between),
                from_reference=(merge(first.from_reference), merge(second.from_reference)),
                out_of_bounds=(first.wrong_elements, second.wrong_elements),
            )
        return CheckReport(
            passed=not failed and not inconclusive,
            same_bits_promised=False,
            cases=cases,
            unsupported=self.unsupported,
            outputs=outputs,
            causes=(first.cause, second.cause),
            inconclusive=inconclusive,
            doubt=doubt,
            names=name_sides(first.side, second.side),
            forward_only=True,
        )
