"""Tests whether a layer is still what it was when it was measured.

Everything that a measured forward read, apart from its tensors, is an attribute of an object or an
entry of a dictionary. A guard lists those with the values that they had, so a change of any kind
fails the same test. The test consists only of look-ups and comparisons, so dynamo can trace it into
guards of its own.
"""

from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch

MISSING = ...  # the value of an attribute or an entry that does not exist
# Values of these types are compared by equality, and all others by identity.
VALUE_TYPES = type(None), int, float, str, torch.dtype


@dataclass(frozen=True, kw_only=True, slots=True)
class Guard:
    """The values that a measured forward read, each with the place to look it up again.

    It refers to no layer, so that layers of one kind, and their copies, can share it.
    """

    forward: Any = None  # the function that was measured

    # Each item of these two is (name, value).
    settings: tuple[tuple[str, Any], ...] = ()  # attributes of the layer
    members: tuple[tuple[str, Any], ...] = ()  # of its class, which the layer must not override

    # Each item of these two is (owner, name, value).
    attributes: tuple[tuple[Any, str, Any], ...] = ()  # of modules, functions and base classes
    entries: tuple[tuple[Any, str, Any], ...] = ()  # of dictionaries, such as a module's globals

    def holds(self, layer: Any) -> bool:
        """This runs at every call, so it skips the last two loops if they are empty."""
        for owner, name, value in self.attributes:
            found = getattr(owner, name, MISSING)
            if found is not value and not _is_equal(found, value):
                return False
        for owner, name, value in self.entries:
            found = dict.get(owner, name, MISSING)  # a subclass's own look-up may have effects
            if found is not value and not _is_equal(found, value):
                return False
        if not self.settings and not self.members:
            return True
        for name, value in self.settings:
            found = getattr(layer, name, MISSING)
            if found is not value and not _is_equal(found, value):
                return False
        for name, value in self.members:
            found = getattr(type(layer), name, MISSING)
            if name in layer.__dict__ or (found is not value and not _is_equal(found, value)):
                return False
        return True


NO_FORWARD = Guard()  # for what has not been measured; it matches no class's forward


def _is_equal(found: Any, value: Any) -> bool:
    """The types must match too, since a tensor that holds 1.0 is not the number 1.0."""
    if type(found) is not type(value):
        return False
    if isinstance(value, (tuple, list)):
        return len(found) == len(value) and all(map(_is_equal, found, value))
    if isinstance(value, VALUE_TYPES):
        return bool(found == value)
    if isinstance(value, MethodType):  # each look-up of a class method makes a new object
        return found.__func__ is value.__func__
    return found is value
