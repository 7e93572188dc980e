"""The conformance cases, for a Python function."""

import re
from dataclasses import dataclass, replace
from typing import Any

from . import _engines
from ._explain import explain


@dataclass(frozen=True)
class Finding:
    """One cause, shown by the smallest case that has it."""

    cause: str
    cases: int
    case: str
    evidence: str


@dataclass(frozen=True, repr=False)
class ConformReport:
    """True if no case failed and at least one passed."""

    passed: int
    unsupported: int  # cases in which the function raised NotImplementedError
    findings: tuple[Finding, ...]  # the commonest first

    @property
    def failed(self) -> int:
        return sum(finding.cases for finding in self.findings)

    def __bool__(self) -> bool:
        return self.passed > 0 and not self.findings

    def __repr__(self) -> str:
        """pytest shows only the start of this, so the cause comes first."""
        lines = [
            f"FAILED in {each.cases}: {each.cause}\n  smallest: {each.case}\n  {each.evidence}"
            for each in self.findings[:5]
        ]
        counts = f"{self.passed} passed, {self.failed} failed, {self.unsupported} unsupported"
        return "\n".join([*lines, f"{'conforms' if self else 'does not conform'}: {counts}"])


def conform(
    function: _engines.Function,
    backward: _engines.Function | None = None,
    *,
    like: Any = None,
    full_range: bool = True,
    **convention: Any,
) -> ConformReport:
    """Runs a function on the conformance cases, and explains each result: `assert conform(f)`.

    Args:
        function: Called as function(x, weight, eps), and returns y. It also gets the cases of
            each keyword of add_rms_norm that it names, such as `gate` or `groups`. With
            `residual`, it returns y or (y, sum).
        backward: Called as backward(x, weight, dy, eps), and returns dx or (dx, dweight[, dgate]).
        like: An array of the library, device and dtype to test. By default NumPy's float32.
        full_range: Include values whose squares leave the range of float32, NaN and infinity.
        convention: What the function always does, such as weight_offset=1 or eps=1e-5.
    """
    if not callable(function):
        raise TypeError(
            f"conform takes a function; for a backend, run `rmsnorm conform {function}`"
        )
    counts = {"passed": 0, "unsupported": 0}
    findings: dict[str, Finding] = {}

    def judge(case: str, call: _engines.Keywords) -> None:
        engine = backward if "dy" in call else function
        named = _engines.parameters_of(engine) if engine else ()
        if not engine or call.keys() - {"x", "weight", "dy", "eps", *named}:
            return
        call |= convention
        try:
            results = _engines.results_of(engine, call)
            verdict = explain(**call, **results)
        except NotImplementedError:
            counts["unsupported"] += 1
            return
        except Exception as error:  # noqa: BLE001 - it is the finding
            cause, evidence = f"it raises {type(error).__name__}", str(error)
        else:
            cause = _engines.narrowing(results, call, call.get("dtype")) or verdict.cause
            if not cause:
                counts["passed"] += 1
                return
            evidence = verdict.evidence.replace("\n", "\n  ")
        kind = re.sub(r"-?\b\d[-+.e\d]*(, | to )?|[][]|about ", "", cause)
        known = findings.get(kind, Finding(cause, 0, case, evidence))
        findings[kind] = replace(known, cases=known.cases + 1)

    named = {name for each in (function, backward) if each for name in _engines.parameters_of(each)}
    _engines.visit_cases(judge, like, named, full_range)
    commonest = sorted(findings.values(), key=lambda finding: -finding.cases)
    return ConformReport(findings=tuple(commonest), **counts)
