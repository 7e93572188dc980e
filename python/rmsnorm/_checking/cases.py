"""The C library's conformance cases, for an engine that is a Python function."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _arrays, _native
from .keywords import Keywords


class Case(NamedTuple):
    description: str
    # NumPy arrays of float64, whose values are exact in the dtype under test. x is a matrix, and
    # there is always a weight.
    inputs: Keywords
    options: Keywords  # eps, and the other options that are not at their defaults

    def needs_only(self, keywords: set[str]) -> bool:
        return self.inputs.keys() | self.options.keys() <= keywords


def visit_cases(
    visit: Callable[[Case], None], like: Any, keywords: set[str], *, full_range: bool
) -> None:
    """Visits each case in the dtype of `like` that needs only these keywords, the smallest first.

    `full_range` adds the cases with extreme and non-finite values.
    """
    import numpy as np

    def complete_and_visit(description: str, inputs: Keywords, options: Keywords) -> None:
        # A function is always passed a weight and an eps.
        inputs.setdefault("weight", np.ones(inputs["x"].shape[-1]))
        options.setdefault("eps", _native.default_eps)
        case = Case(description, inputs, options)
        if case.needs_only(keywords):
            visit(case)

    _native.visit_cases(
        complete_and_visit,
        dtype=_arrays.dtype_name(like.dtype),
        keywords=keywords,
        full_range=full_range,
    )
