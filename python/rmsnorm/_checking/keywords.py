"""The keywords of a call, as the C library's tables list them.

Nothing else in this package lists operands or options, so a new one needs no change here.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from .. import _native

Keywords = dict[str, Any]


class Operand(NamedTuple):
    """A row of RMS_OPERAND_LIST, in <rmsnorm/options.h>."""

    name: str
    in_forward: bool
    in_backward: bool
    is_output: bool
    is_broadcast: bool  # it may lack x's leading axes, as the weight and dweight do
    like: str | None  # for an output, the input whose shape it has


OPERANDS = {fields["name"]: Operand(**fields) for fields in _native.operands}
_INPUTS = [operand for operand in OPERANDS.values() if not operand.is_output]
_OUTPUTS = [operand for operand in OPERANDS.values() if operand.is_output]


def dtype_keyword(output: Operand) -> str:
    """The keyword of `check` and `explain` for an output's dtype. y and dx share one."""
    return "dtype" if output.like == "x" else f"{output.name}_dtype"


# The keywords that `check` takes. It makes new outputs, so there is nothing to accumulate into.
CHECK_KEYWORDS = {
    *(operand.name for operand in _INPUTS),
    *(dtype_keyword(operand) for operand in _OUTPUTS),
    *_native.option_names,
} - {"accumulate"}

# `explain` also takes the results to judge.
EXPLAIN_KEYWORDS = CHECK_KEYWORDS | {operand.name for operand in _OUTPUTS}


def refuse_unknown(function_name: str, given: Keywords, known: Collection[str]) -> None:
    for name in sorted(given):
        if name not in known:
            raise TypeError(f"{function_name}() got an unexpected keyword argument {name!r}")


def without_none(keywords: Keywords) -> Keywords:
    return {name: value for name, value in keywords.items() if value is not None}


def applicable_options(options: Keywords, inputs: Keywords) -> Keywords:
    """Leaves out each option that is about a missing input, as exact_sum is about the residual."""
    return {
        name: value
        for name, value in options.items()
        if _native.option_needs.get(name, "x") in inputs
    }


def is_backward(call: Keywords) -> bool:
    return "dy" in call


def output_names(call: Keywords) -> list[str]:
    """The outputs that a call's inputs yield, in the order in which a function returns them."""
    return [
        output.name
        for output in _OUTPUTS
        if (output.in_backward if is_backward(call) else output.in_forward) and output.like in call
    ]
