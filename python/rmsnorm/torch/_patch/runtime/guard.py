"""The test of whether a layer is still what was measured.

Everything that a measured forward read, apart from its tensors, is an attribute of an object or an
entry of a dictionary. A guard lists those with the values that they had, so a change of any kind
fails the same test. The test is only look-ups and comparisons, so dynamo can trace it into guards of
its own.
"""

from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch

MISSING = ...  # the value of an attribute that does not exist
PLAIN = type(None), int, float, str, torch.dtype  # compared by value, and others by identity


@dataclass(frozen=True, slots=True)
class Guard:
    """Each item ends with a name and the value that it had. A guard refers to no layer, so layers of
    one kind, and their copies, can share it."""

    forward: Any = None  # the function that was measured
    settings: tuple[tuple[str, Any], ...] = ()  # attributes of the layer
    members: tuple[tuple[str, Any], ...] = ()  # attributes of its class, which it must not override
    others: tuple[tuple[Any, str, Any], ...] = ()  # attributes of modules, functions and bases
    entries: tuple[tuple[Any, str, Any], ...] = ()  # entries of dictionaries, such as the globals

    def holds(self, layer: Any) -> bool:
        for name, value in self.settings:
            found = getattr(layer, name, MISSING)
            if found is not value and not _is_equal(found, value):
                return False
        for name, value in self.members:
            found = getattr(type(layer), name, MISSING)
            if name in layer.__dict__ or (found is not value and not _is_equal(found, value)):
                return False
        for owner, name, value in self.others:
            found = getattr(owner, name, MISSING)
            if found is not value and not _is_equal(found, value):
                return False
        for owner, name, value in self.entries:
            found = dict.get(owner, name, MISSING)
            if found is not value and not _is_equal(found, value):
                return False
        return True


def _is_equal(found: Any, value: Any) -> bool:
    """Types must match too: a tensor that holds 1.0 is not the number 1.0."""
    if type(found) is not type(value):
        return False
    if isinstance(value, (tuple, list)):
        return len(found) == len(value) and all(map(_is_equal, found, value))
    if isinstance(value, PLAIN):
        return bool(found == value)
    if isinstance(value, MethodType):  # each look-up of a class method makes a new one
        return found.__func__ is value.__func__
    return found is value
