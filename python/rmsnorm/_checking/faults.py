"""What can be wrong with one call of a function. Each `find_` function returns None if nothing is.

`explain` judges only values. The other faults here are those that it cannot see.
"""

from typing import Any, NamedTuple

from .. import _arrays, _native
from .difference import are_equal
from .explain import Explanation
from .keywords import OPERANDS, Keywords, dtype_keyword


class Fault(NamedTuple):
    """Two faults are of one kind if they have the same codes and subject."""

    cause: str  # in words for people, which may hold numbers that change from case to case
    codes: tuple[str, ...]  # those of `explain`, or one of those in docs/reference/python.md
    subject: str = ""  # the operand or the exception that it is about, where the codes do not say


def fault_from_exception(error: Exception) -> Fault:
    name = type(error).__name__
    return Fault(f"it raises {name}", ("raises",), subject=name)


def find_wrong_values(explanation: Explanation) -> Fault | None:
    if explanation.passed or explanation.inconclusive:
        return None
    if "no-known-cause" in explanation.codes:
        # Without a cause, nothing says that faults in different results have anything in common.
        wrong_results = " ".join(name for name, count in explanation.wrong.items() if count)
        return Fault(explanation.cause, explanation.codes, subject=wrong_results)
    return Fault(explanation.cause, explanation.codes)


def find_narrow_dtype(results: Keywords, call: Keywords) -> Fault | None:
    """Finds a result whose dtype is less precise than it should be.

    `explain` would judge such a result by the precision of its own dtype, and so pass it.
    """
    for name, result in results.items():
        output = OPERANDS[name]
        assert output.like is not None
        actual = _dtype_name_of(result)
        asked = call.get(dtype_keyword(output))
        expected = _arrays.dtype_name(asked) if asked else _dtype_name_of(call[output.like])
        if 0 < _native.fraction_bits(actual) < _native.fraction_bits(expected):
            return Fault(f"{name} is {actual}, not {expected}", ("narrow-dtype",), subject=name)
    return None


def _dtype_name_of(array: Any) -> str:
    """A bare DLPack object has no `dtype`, and so gets a name that is none of ours."""
    return _arrays.dtype_name(getattr(array, "dtype", None))


def find_wrong_shape(results: Keywords, inputs: Keywords) -> Fault | None:
    """`explain` accepts a result whose rows are flattened, but the function's caller would not."""
    for name, result in results.items():
        output = OPERANDS[name]
        assert output.like is not None
        expected = tuple(inputs[output.like].shape)
        is_one_row = output.is_broadcast and len(expected) == 1  # whose shape leaves no doubt
        if not is_one_row and tuple(result.shape) != expected:
            cause = f"{name} has shape {tuple(result.shape)}, not {expected}"
            return Fault(cause, ("wrong-shape",), subject=name)
    return None


def find_changed_input(
    *, before: Keywords, after: Keywords, results: Keywords, in_place: bool
) -> Fault | None:
    """With `in_place`, an input may change, but only by coming to hold one of the results."""
    for name, array in after.items():
        if are_equal(array, before[name]):
            continue
        held = next((result for result in results if are_equal(array, results[result])), None)
        if held is None:
            return Fault(f"it changes its input {name}", ("changes-input",), subject=name)
        if not in_place:
            cause = f"it writes {held} over its input {name}; if it should, give in_place=True"
            return Fault(cause, ("overwrites-input",), subject=name)
    return None
