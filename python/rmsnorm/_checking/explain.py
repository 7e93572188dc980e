"""`explain`: whether another engine's result is right, and if not, why.

See docs/reference/explain.md.
"""

import sys
from dataclasses import dataclass
from typing import Any

from .. import _native
from .conversion import detached
from .keywords import EXPLAIN_KEYWORDS, refuse_unknown, without_none


@dataclass(frozen=True)
class Explanation:
    """Is true if the result passed, and false if it failed or if these inputs cannot judge."""

    passed: bool
    cause: str  # why it did not pass, in words for people; or ""
    options: dict[str, Any] | None  # the keywords to change so that we give that result, if any do
    evidence: str  # a line for each result
    advice: str  # an input that would show what this one cannot; or ""
    wrong: dict[str, int]  # for each result, the number of elements that no sound engine would give
    inconclusive: bool = False  # these inputs cannot tell a right result from a wrong one
    codes: tuple[str, ...] = ()  # `cause` for a program; see docs/reference/explain.md

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [self.evidence]
        if self.passed:
            lines.append("passed")
        elif self.inconclusive:
            lines.append(self.cause)
        else:
            lines.append(f"FAILED: {self.cause}")
        if self.advice:
            lines.append(f"  to know more: {self.advice}")
        if "try " in self.advice:
            lines.append("  rmsnorm.revealing_inputs gives such inputs")
        if self.options is not None:
            changes = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
            lines.append(f"  to reproduce: {changes}")
        return "\n".join(lines)


def explain(
    x: Any,
    y: Any = None,
    weight: Any = None,
    eps: float | None = None,
    *,
    dtype: object = None,
    **options: Any,
) -> Explanation:
    """Judges another engine's results. A wrong result gives a report, not an exception.

    Args:
        x: The input that the engine was given.
        y: The engine's result. It may be left out if there is another result to judge.
        weight: The weight. Or a PyTorch layer, which gives its weight, its bias and all of its
            options. Any that are given here take the place of the layer's.
        eps: The default is 1e-6, or the layer's.
        dtype: The dtype that y or dx was rounded to, if both it and x are stored in a wider one.
        options: The other inputs and options of `add_rms_norm` and `rms_norm_backward`, and more
            results to judge: `sum` and, if `dy` is given, `dx`, `dweight`, `dbias` and `dgate`.
    """
    refuse_unknown("explain", options, EXPLAIN_KEYWORDS)
    given = {"x": x, "y": y, "eps": eps, "y_dtype": dtype, "dx_dtype": dtype, **options}
    if _is_layer(weight):
        from ..torch._compare.formula import with_keywords_of_layer

        call = with_keywords_of_layer(weight, given)
    else:
        call = given | {"weight": weight}
    fields = _native.explain(**{name: detached(each) for name, each in without_none(call).items()})
    return Explanation(**fields)


def _is_layer(value: object) -> bool:
    """If PyTorch has not been imported, nothing can be one of its layers."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)
