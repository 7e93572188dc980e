"""Whether another engine's result is right, and if not, why."""

import sys
from dataclasses import dataclass
from typing import Any

from . import _arrays, _native

_RESULTS = frozenset(("sum", "dx", "dweight", "dgate"))


@dataclass(frozen=True)
class Explanation:
    """True if it passed. False if it failed, or if these inputs cannot judge."""

    passed: bool
    cause: str  # why it did not pass, or ""
    options: dict[str, Any] | None  # the keywords to change, if ours can give that result
    evidence: str  # a line for each result
    advice: str  # an input that would show what this one cannot, or ""
    wrong: dict[str, int]  # by result: the elements that no sound engine would give
    inconclusive: bool = False  # these inputs cannot tell a right result from a wrong one

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        verdict = self.cause if self.inconclusive else f"FAILED: {self.cause}"
        lines = [self.evidence, "passed" if self.passed else verdict]
        if self.advice:
            lines.append(f"  to know more: {self.advice}")
        if self.options is not None:
            changes = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
            lines.append(f"  to reproduce: {changes}")
        return "\n".join(lines)


def explain(
    x: Any,
    y: Any = None,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    dtype: object = None,
    **options: Any,
) -> Explanation:
    """Judges another engine's y. A wrong result is a report, not an exception.

    The options are the inputs and options of the other functions here, and more results to judge:
    `sum`, and with `dy` also `dx`, `dweight` and `dgate`. `dtype` is what y was rounded to, if it
    is stored wider than that and x is too.
    """
    if unknown := options.keys() - _native.check_keywords - _RESULTS:
        raise TypeError(f"explain() got an unexpected keyword argument {min(unknown)!r}")
    given = {"y": y, "weight": weight, "y_dtype": dtype, "dx_dtype": dtype, **options}
    given = {sys.intern(name): _plain(value) for name, value in given.items() if value is not None}
    return Explanation(**_native.explain(_arrays, x=_plain(x), eps=eps, **given))


def _plain(value: Any) -> Any:
    return value.detach() if hasattr(value, "detach") else value
