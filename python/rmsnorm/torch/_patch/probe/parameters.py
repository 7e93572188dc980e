"""Reads from the signature of a forward which of its parameters are x and the gate."""

import inspect
import re
from inspect import Parameter
from typing import Any

from ..sandbox.rejection import Rejected

_PLAIN_TYPES = re.compile(r"\b(bool|int|float|str|dtype)\b")


def operand_parameters(forward: Any) -> list[Parameter]:
    """The parameter for x, and that for the gate if there is one.

    Options such as `dim: int | None = None` may follow them. A layer is measured with their
    defaults, and a call that gives one runs the class's own forward.
    """
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    operands = parameters.copy()
    while len(operands) > 1 and _is_option(operands[-1]):
        operands.pop()
    are_plain = all(each.kind is Parameter.POSITIONAL_OR_KEYWORD for each in operands)
    if len(operands) not in (1, 2) or not are_plain:
        names = ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)
        raise Rejected(f"its forward takes ({names}), and we support only x and a gate")
    return operands


def _is_option(parameter: Parameter) -> bool:
    """Whether it has a default, and is not meant for a tensor."""
    if parameter.default is not None:
        return parameter.default is not Parameter.empty
    annotation = str(parameter.annotation)
    return "Tensor" not in annotation and _PLAIN_TYPES.search(annotation) is not None
