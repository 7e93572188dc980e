"""What `conform` returns."""

from dataclasses import dataclass

_MAX_FINDINGS_SHOWN = 5


@dataclass(frozen=True)
class Finding:
    """One kind of fault, shown by the smallest case that has it."""

    cause: str  # as it is in that case
    cases: int  # how many cases have this kind of fault
    case: str  # a description of the smallest
    evidence: str
    codes: tuple[str, ...] = ()  # `cause` for a program; see docs/reference/python.md


@dataclass(frozen=True, repr=False)
class ConformReport:
    """Is true if no case failed, and each function passed one that could have shown a fault."""

    passed: int
    unsupported: int  # the cases in which the function raised NotImplementedError
    findings: tuple[Finding, ...]  # the commonest first
    inconclusive: int = 0  # the cases whose inputs cannot tell a right result from a wrong one
    doubt: str = ""  # why nothing can be said of a function that failed no case

    @property
    def failed(self) -> int:
        return sum(finding.cases for finding in self.findings)

    def __bool__(self) -> bool:
        return not self.findings and not self.doubt

    def __repr__(self) -> str:
        """pytest shows only the start of this when an assertion fails, so the cause comes first."""
        counts = f"{self.passed} passed, {self.failed} failed, {self.unsupported} unsupported"
        if self.inconclusive:
            counts += f", {self.inconclusive} inconclusive"
        if self.doubt:
            return f"cannot judge: {self.doubt}: {counts}"
        lines = []
        for finding in self.findings[:_MAX_FINDINGS_SHOWN]:
            cases = "1 case" if finding.cases == 1 else f"{finding.cases} cases"
            lines.append(f"FAILED in {cases}: {finding.cause}")
            lines.append(f"  smallest: {finding.case}")
            lines.append(f"  {finding.evidence}")
        verdict = "conforms" if self else "does not conform"
        return "\n".join([*lines, f"{verdict}: {counts}"])
