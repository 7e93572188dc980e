"""Finds where a wrapper that was put on a layer keeps the forward that it replaced.

Offloading hooks and torch.compile take `layer.forward`, a bound method, and set another in its place.
A change of the layer's class does not reach the method that they hold, so `patch` replaces it there.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

from .runtime.forward import original_of

Setter = Callable[[Any], None]

_MOST_OBJECTS = 2000  # to search, since a hook may refer to an index of all of a model's weights


def _parts(holder: Any) -> Iterator[tuple[Any, Setter | None]]:
    """What an object refers to, each with the way to replace it, if it has one."""
    if type(holder) is dict:
        yield from ((each, partial(holder.__setitem__, key)) for key, each in holder.items())
    elif type(holder) is list:
        yield from ((each, partial(holder.__setitem__, at)) for at, each in enumerate(holder))
    elif type(holder) is tuple:
        yield from ((each, None) for each in holder)
    elif isinstance(holder, CellType):
        if holder != CellType():  # an empty one has no contents to ask for
            yield holder.cell_contents, partial(setattr, holder, "cell_contents")
    elif isinstance(holder, FunctionType):
        yield from _parts(holder.__closure__ or ())
    elif isinstance(holder, MethodType):
        yield from _parts((holder.__func__, holder.__self__))
    elif isinstance(holder, partial):
        yield from _parts((holder.func, holder.args, holder.keywords))
    elif not isinstance(holder, (nn.Module, Tensor, ModuleType, type)):
        yield from _parts(getattr(holder, "__dict__", ()))


def holders_of_forward(layer: nn.Module) -> list[Setter]:
    """A way to replace each reference that the layer's wrappers have to its class's forward."""
    if "forward" not in vars(layer):
        return []
    forward = original_of(getattr(type(layer), "forward", None))  # TorchScript's classes have none
    setters: list[Setter] = []
    waiting: deque[object] = deque([vars(layer)])
    seen: dict[int, object] = {id(vars(layer)): None}
    while waiting and len(seen) < _MOST_OBJECTS:
        for part, setter in _parts(waiting.popleft()):
            is_bound = type(part) is MethodType and part.__self__ is layer
            if is_bound and original_of(part.__func__) is forward:
                setters += [setter] if setter else []
            elif id(part) not in seen:
                seen[id(part)] = part
                waiting.append(part)
    return setters


def reaches_its_class(layer: nn.Module) -> bool:
    """False if something has put another forward on the layer, which we cannot get beneath."""
    return "forward" not in vars(layer) or bool(holders_of_forward(layer))
