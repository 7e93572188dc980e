"""How a user's function is called as an engine.

Forward is function(x, weight, eps), and backward is function(x, weight, dy, eps). A function gets
any other input or option only if it has a parameter of that name.
"""

import inspect
from collections.abc import Callable
from typing import Any

from .conversion import detached
from .keywords import Keywords, is_backward, output_names

Function = Callable[..., Any]

_FORWARD_POSITIONAL = ("x", "weight", "eps")
_BACKWARD_POSITIONAL = ("x", "weight", "dy", "eps")
POSITIONAL_KEYWORDS = frozenset(_FORWARD_POSITIONAL + _BACKWARD_POSITIONAL)


def keywords_taken_by(function: Function) -> set[str]:
    """The names of the inputs and options that can be passed to this function."""
    try:
        parameters = set(inspect.signature(function).parameters)
    except ValueError:  # a compiled function may have no signature
        parameters = set()
    return parameters | POSITIONAL_KEYWORDS


def call_function(function: Function, call: Keywords) -> Keywords:
    """Returns the function's results by name. It may leave out any but the first."""
    positional = _BACKWARD_POSITIONAL if is_backward(call) else _FORWARD_POSITIONAL
    by_name = keywords_taken_by(function) - POSITIONAL_KEYWORDS
    returned = function(
        *(call.get(name) for name in positional),
        **{name: value for name, value in call.items() if name in by_name},
    )
    if not isinstance(returned, tuple | list):
        returned = (returned,)
    names = output_names(call)
    results = {
        name: detached(result)
        for name, result in zip(names, returned, strict=False)
        if result is not None
    }
    if names[0] not in results:
        raise TypeError(f"the function must return {names[0]}")
    return results
