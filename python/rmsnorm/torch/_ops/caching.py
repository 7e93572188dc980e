"""A cache for functions that run at every call of a layer, whether it is eager or compiled."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch.compiler import is_dynamo_compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# A model has a few kinds of call. The limit matters only if, say, eps changes at every step.
_MAX_ENTRIES = 1024


def cached_outside_dynamo(function: Function) -> Function:
    """Caches a pure function, which must then be called with positional arguments only.

    Dynamo warns when it meets a cache, so it gets the function itself.
    """
    cached = functools.lru_cache(_MAX_ENTRIES)(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not is_dynamo_compiling():
            try:
                return cached(*arguments)
            except TypeError:  # an argument has no hash, as with a tracer's symbolic numbers
                pass
        return function(*arguments)

    return cast(Function, call)
