"""The C library's conformance cases, for an engine that is a Python function."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _arrays, _native
from .keywords import OPERANDS, Keywords


class Case(NamedTuple):
    description: str
    # NumPy arrays of float64, whose values are exact in the dtype under test. There is always a
    # weight. Each array is flat or has x's rank, and its rows lie along its last axis even if the
    # case has a channel axis. Without that or modulation, x is a matrix.
    inputs: Keywords
    options: Keywords  # eps, and the other options that are not at their defaults

    def needs_only(self, keywords: set[str]) -> bool:
        return self.inputs.keys() | self.options.keys() <= keywords


def modulated_names(inputs: Keywords) -> frozenset[str]:
    """Those of a case's weight and bias that have leading dimensions."""
    return frozenset(
        name for name, values in inputs.items() if OPERANDS[name].is_broadcast and values.ndim > 1
    )


def with_axis_moved(inputs: Keywords, source: int, destination: int) -> Keywords:
    """Moves an axis in each of a case's inputs that is not flat, and packs them again."""
    import numpy as np

    return {
        name: values if values.ndim == 1 else np.moveaxis(values, source, destination).copy()
        for name, values in inputs.items()
    }


def visit_cases(
    visit: Callable[[Case], None],
    like: Any,
    keywords: set[str],
    *,
    full_range: bool,
    modulated: bool = False,
) -> None:
    """Visits each case in the dtype of `like` that needs only these keywords, the smallest first.

    `full_range` adds the cases with extreme and non-finite values, and `modulated` those whose
    weight or bias has leading dimensions.
    """
    import numpy as np

    def complete_and_visit(description: str, inputs: Keywords, options: Keywords) -> None:
        if "channel_axis" in options:
            options["channel_axis"] %= inputs["x"].ndim
            inputs = with_axis_moved(inputs, options["channel_axis"], -1)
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
        modulated=modulated,
    )
