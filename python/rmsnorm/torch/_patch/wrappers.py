"""Finds where a wrapper that was put on a layer keeps the forward that it replaced.

Offloading hooks and torch.compile take `layer.forward`, a bound method, and set another in its
place. A change of the layer's class does not reach the method that they hold, so `patch` replaces
it there.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

from .runtime.forward import original_forward

Setter = Callable[[Any], None]  # replaces one reference, such as an entry of a dictionary

# The search ends after this many objects, since a hook may refer to an index of a whole model.
_MAX_OBJECTS_SEARCHED = 2000


def calls_forward_of_its_class(layer: nn.Module) -> bool:
    """False if something has put another forward on the layer, and we cannot get beneath it."""
    return "forward" not in vars(layer) or bool(references_to_forward(layer))


def references_to_forward(layer: nn.Module) -> list[Setter]:
    """A setter for each reference that the layer's wrappers have to the forward of its class.

    It searches breadth first, from the layer's attributes.
    """
    if "forward" not in vars(layer):
        return []
    forward = original_forward(getattr(type(layer), "forward", None))  # TorchScript's have none
    setters: list[Setter] = []
    waiting: deque[object] = deque([vars(layer)])
    seen: dict[int, object] = {id(vars(layer)): vars(layer)}  # the values keep the ids unique
    while waiting and len(seen) < _MAX_OBJECTS_SEARCHED:
        for referent, setter in _referents(waiting.popleft()):
            is_method_of_layer = type(referent) is MethodType and referent.__self__ is layer
            if is_method_of_layer and original_forward(referent.__func__) is forward:
                if setter is not None:
                    setters.append(setter)
            elif id(referent) not in seen:
                seen[id(referent)] = referent
                waiting.append(referent)
    return setters


def _referents(holder: Any) -> Iterator[tuple[Any, Setter | None]]:
    """The objects that `holder` refers to, each with a setter if that reference can be replaced."""
    if type(holder) is dict:
        for key, value in holder.items():
            yield value, partial(holder.__setitem__, key)
    elif type(holder) is list:
        for index, value in enumerate(holder):
            yield value, partial(holder.__setitem__, index)
    elif type(holder) is tuple:
        for value in holder:
            yield value, None
    elif isinstance(holder, CellType):
        if holder != CellType():  # asking an empty cell for its contents raises
            yield holder.cell_contents, partial(setattr, holder, "cell_contents")
    elif isinstance(holder, FunctionType):
        yield from _referents(holder.__closure__ or ())
    elif isinstance(holder, MethodType):
        yield from _referents((holder.__func__, holder.__self__))
    elif isinstance(holder, partial):
        yield from _referents((holder.func, holder.args, holder.keywords))
    elif not isinstance(holder, (nn.Module, Tensor, ModuleType, type)):  # those lead too far
        yield from _referents(getattr(holder, "__dict__", ()))
