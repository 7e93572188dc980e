"""The test of whether a layer is still what was measured.

Everything that a measured forward read, apart from its tensors, is an attribute of an object or an
entry of a dictionary. A guard lists those with the values that they had, so a change of any kind
fails the same test. The guard is plain data, and the test is only look-ups and comparisons: dynamo
traces it into guards of its own, and native code could run it as it stands.
"""

from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch

MISSING = ...  # the value of an attribute that does not exist
PLAIN = type(None), int, float, str, torch.dtype  # an equal value of these is as good as the same


@dataclass(frozen=True, slots=True)
class Guard:
    """It refers to no layer, so that layers of one kind, and their copies, can share it."""

    forward: Any = None  # the function that was measured
    settings: tuple[tuple[str, Any], ...] = ()  # the layer's attributes
    members: tuple[tuple[str, Any], ...] = ()  # its class's, which the layer must not hide
    others: tuple[tuple[Any, str, Any], ...] = ()  # those of modules, functions, closures and bases
    entries: tuple[tuple[Any, str, Any], ...] = ()  # of dictionaries, such as global variables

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
