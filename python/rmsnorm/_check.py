"""Whether two engines agree: backends, or Python functions."""

import functools
import sys
from dataclasses import replace
from typing import Any

from . import _arrays, _engines, _native
from ._explain import explain
from ._functions import BackendName
from ._reports import CheckReport, Difference, OutputReport


def check(
    first: BackendName | _engines.Function,
    second: BackendName | _engines.Function,
    x: Any = None,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    dtype: object = None,
    like: Any = None,
    **options: Any,
) -> CheckReport:
    """Runs forward and backward on two backends, and compares them with each other and with exact
    values. A disagreement is a report, not an exception. The report is also false, and
    `inconclusive`, where these inputs cannot tell a right result from a wrong one.

    With no x it runs built-in cases, of which `dtype` picks those of one dtype. Otherwise the
    arrays are copied to each backend's device, dy is seeded noise by default, and the
    options are the inputs and options of the other functions here, and `sum_dtype`.

    A side may be a function, which is called as `conform` calls it. Then only forward runs,
    `explain` judges both sides, and the built-in cases are arrays like `like`.
    """
    if unknown := options.keys() - _native.check_keywords:
        raise TypeError(f"check() got an unexpected keyword argument {min(unknown)!r}")
    given = {"x": x, "weight": weight, **options}
    given = {sys.intern(name): value for name, value in given.items() if value is not None}
    if x is None and (
        given.keys() - {"weight_offset"} or given.get("weight_offset") or eps != 1e-6
    ):
        raise TypeError("without x, check runs its built-in cases and takes only dtype")
    if callable(first) or callable(second):
        if "dy" in given or (x is None and dtype is not None):
            raise TypeError("beside a function, check takes no dy, and `like` picks the dtype")
        return _check_functions((first, second), given | {"eps": eps}, dtype, like)
    fields = _native.check(_arrays, first, second, eps=eps, y_dtype=dtype, **given)
    fields["outputs"] = {
        name: OutputReport(Difference(**between), (Difference(**a), Difference(**b)), beyond)
        for name, (between, a, b, beyond) in fields["outputs"].items()
    }
    return CheckReport(**fields)


def _merge(a: Difference, b: Difference) -> Difference:
    count = a.count + b.count
    return replace(
        max(a, b, key=lambda each: (each.max_ulp, each.unequal > 0)),
        count=count,
        unequal=a.unequal + b.unequal,
        max_absolute=max(a.max_absolute, b.max_absolute),
        bias_ulp=(a.bias_ulp * a.count + b.bias_ulp * b.count) / count,
        histogram=tuple(i + k for i, k in zip(a.histogram, b.histogram, strict=True)),
    )


def _y_of(side: BackendName | _engines.Function, call: dict[str, Any], dtype: object) -> Any:
    if callable(side):
        copies = {name: _engines.copy_of(value) for name, value in call.items()}
        return _engines.results_of(side, copies)["y"]
    outputs = {"y": None, "sum": None} if "residual" in call else {"y": None}
    return _native.forward(_arrays, side, y_dtype=dtype, **call, **outputs)[0]


def _check_functions(
    sides: tuple[BackendName | _engines.Function, ...],
    given: dict[str, Any],
    dtype: object,
    like: Any,
) -> CheckReport:
    differences: list[list[Difference]] = []
    wrong, causes = [0, 0], ["", ""]
    unsupported: list[str] = []
    doubts: list[str] = []  # one for each case that cannot be judged

    def compare(case: str, call: dict[str, Any]) -> None:
        call = {sys.intern(name): value for name, value in call.items()}
        try:
            a, b = (_y_of(side, call, dtype) for side in sides)
        except NotImplementedError:
            if "x" in given:
                raise
            unsupported.append(case)
            return
        doubt = ""
        for side, y in enumerate((a, b)):
            verdict = explain(y=y, dtype=dtype, **call)
            wrong[side] += verdict.wrong["y"]
            cause = "" if verdict.inconclusive else verdict.cause
            cause = _engines.narrowing({"y": y}, call, dtype) or cause
            causes[side] = cause or causes[side]  # the largest case says the most
            if verdict.inconclusive:
                doubt = f"{verdict.cause.removeprefix('cannot judge: ')}; {verdict.advice}"
        if doubt:
            doubts.append(doubt)
        on_host = {name: _engines.on_host(each) for name, each in call.items()}
        exact = _y_of("reference", on_host, "float64")
        pairs = (a, b), (a, exact), (b, exact)
        differences.append([replace(_engines.difference(*each), worst_case=case) for each in pairs])

    def compare_built_in(case: str, inputs: dict[str, Any], options: dict[str, Any]) -> None:
        if "dy" not in inputs:
            arrays = {name: _engines.convert(values, like) for name, values in inputs.items()}
            compare(case, arrays | options)

    if "x" in given:
        compare("", given)
    else:
        like = _engines.template(like)
        _engines.visit_cases(compare_built_in, like, (), full_range=False)
    inconclusive = len(doubts) == len(differences) and not any(causes)
    doubt = (doubts[0] if doubts else "no case was supported") if inconclusive else ""
    outputs = {}
    if differences:
        between, a, b = (functools.reduce(_merge, each) for each in zip(*differences, strict=True))
        outputs["y"] = OutputReport(between, (a, b), (wrong[0], wrong[1]))
    return CheckReport(
        passed=not any(causes) and not inconclusive,
        same_bits_promised=False,
        cases=len(differences),
        unsupported=len(unsupported),
        outputs=outputs,
        causes=(causes[0], causes[1]),
        inconclusive=inconclusive,
        doubt=doubt,
    )
