"""The sizes that a measured forward gets when it asks for the shape of a tensor.

The samples have few rows, and a model has any number. A forward that branched on that number could
pass every test and still be wrong later. So it gets objects in place of the sizes:

- A *leading size* is that of a dimension before the row. It can be added, multiplied and passed to
  a reshape, but its value cannot be learned.
- A *width* is an int that can be computed with, but not compared. It is used only for a layer that
  is to take rows of any width.

Any other use of either gets the layer rejected.
"""

import operator
import sys
from math import prod
from types import FrameType
from typing import Any, NoReturn

from .rejection import Reject

DEPENDS_ON_SIZE = "it uses the size of x for something other than a reshape"

# The special methods of a size, without their underscores.
_ARITHMETIC = "add", "sub", "mul", "floordiv", "mod"
_COMPARISONS = "lt", "le", "gt", "ge", "bool", "hash"
_REVEALING = """int float str repr format neg abs round truediv rtruediv pow rpow and rand or ror
    xor rxor lshift rshift divmod"""

CallSite = tuple[object, int]  # a code object, and the offset of an instruction in it


def call_site(frame: FrameType) -> CallSite:
    return frame.f_code, frame.f_lasti


class OpaqueShape(tuple[Any, ...]):
    """Takes the place of torch.Size, which would turn each size into an int."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return OpaqueShape(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> "OpaqueShape":
        return OpaqueShape((*self, *other))

    def numel(self) -> Any:
        return prod(self)


class OpaqueSizes:
    """Makes the sizes for one sandbox. Their classes are its own, since they reject through it."""

    def __init__(self, reject: Reject) -> None:
        self._reject = reject
        self._last_conversion: CallSite | None = None

        of_both: dict[str, Any] = {f"__{name}__": self._reject_use for name in _COMPARISONS}
        of_both["__eq__"] = lambda size, other: self._are_equal(size, other)
        of_both["__ne__"] = lambda size, other: not self._are_equal(size, other)
        for name in _ARITHMETIC:
            of_both |= self._arithmetic_methods(name)
        self._width_class: Any = type("Width", (int,), of_both)

        of_leading: dict[str, Any] = {
            f"__{name}__": self._reject_use for name in _REVEALING.split()
        }
        of_leading["__index__"] = lambda size: self._convert_to_int(size, sys._getframe(1))
        self._leading_class: Any = type("LeadingSize", (), of_both | of_leading)

    def leading_size(self, value: int) -> Any:
        size = self._leading_class()
        size.value = value
        return size

    def width(self, value: int) -> Any:
        return self._width_class(value)

    def is_leading_size(self, value: object) -> bool:
        return isinstance(value, self._leading_class)

    def revealed(self, argument: Any) -> Any:
        """An operator's argument, with plain ints in place of our sizes."""
        if isinstance(argument, (tuple, list)):
            return tuple(map(self.revealed, argument))
        if self.is_leading_size(argument):
            return argument.value
        return int(argument) if isinstance(argument, self._width_class) else argument

    def check_conversion(self, operator_caller: FrameType | None) -> None:
        """Rejects the layer if it has converted a leading size to an int for its own use.

        PyTorch converts an operator's arguments in order to check them, just before the watcher
        sees the call. So we allow each conversion at first, and then require that the instruction
        that caused it is the one that calls the next operator. Pass None once the forward has
        returned.
        """
        conversion, self._last_conversion = self._last_conversion, None
        if conversion is None:
            return
        if operator_caller is None or conversion != call_site(operator_caller):
            self._reject_use()

    def _convert_to_int(self, size: Any, caller: FrameType) -> Any:
        if self._last_conversion not in (None, call_site(caller)):
            self._reject_use()  # no operator followed the conversion before this one
        self._last_conversion = call_site(caller)
        return size.value

    def _reject_use(self, *_: object) -> NoReturn:
        self._reject(DEPENDS_ON_SIZE)

    def _are_equal(self, size: Any, other: Any) -> bool:
        """Two sizes may be found equal, as those of x and its gate are. That reveals neither."""
        if type(other) is not type(size) or self.revealed(size) != self.revealed(other):
            self._reject_use()
        return True

    def _arithmetic_methods(self, name: str) -> dict[str, Any]:
        """The method and its reflection. A result is as opaque as its more opaque operand."""

        def compute(left: Any, right: Any) -> Any:
            has_leading_size = self.is_leading_size(left) or self.is_leading_size(right)
            left, right = self.revealed(left), self.revealed(right)
            if not isinstance(left, int) or not isinstance(right, int):
                return self._reject_use() if has_leading_size else NotImplemented
            result = getattr(operator, name)(left, right)
            return self.leading_size(result) if has_leading_size else self.width(result)

        return {f"__{name}__": compute, f"__r{name}__": lambda right, left: compute(left, right)}
