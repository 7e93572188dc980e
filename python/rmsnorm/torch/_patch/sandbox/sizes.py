"""The sizes of x, as a layer that is being probed gets them.

The probes have few rows, and a model has any number. So a forward gets the leading sizes as objects
that it can multiply and pass on to a reshape, but whose values it has no way to learn.
"""

import operator
import sys
from collections.abc import Callable
from math import prod
from types import FrameType
from typing import Any, NoReturn

_ARITHMETIC = "add", "sub", "mul", "floordiv", "mod"
_COMPARISONS = "lt", "le", "gt", "ge", "bool", "hash"
_CONVERSIONS = """int float str repr format neg abs round truediv rtruediv pow rpow and rand or ror
    xor rxor lshift rshift divmod"""


class FakeShape(tuple[Any, ...]):
    """In place of torch.Size, which would turn each size into an int."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return FakeShape(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> "FakeShape":
        return FakeShape((*self, *other))

    def numel(self) -> Any:
        return prod(self)


def _place(frame: FrameType) -> tuple[object, int]:
    return frame.f_code, frame.f_lasti


class Sizes:
    """Makes the fake sizes. A `count` is a leading size, whose value forward cannot learn. A `width`
    is an int that forward may divide by but not compare, for a layer that takes rows of any width."""

    def __init__(self, refuse: Callable[[str], NoReturn]) -> None:
        self._refuse = refuse
        self._converted_at: tuple[object, int] | None = None
        shared: dict[str, Any] = {f"__{name}__": self._reveal for name in _COMPARISONS}
        shared["__eq__"] = lambda size, other: self._is_equal(size, other)
        shared["__ne__"] = lambda size, other: not self._is_equal(size, other)
        for name in _ARITHMETIC:
            shared |= self._arithmetic(name)
        secret: dict[str, Any] = {f"__{name}__": self._reveal for name in _CONVERSIONS.split()}
        secret["__index__"] = lambda size: self._convert(size, sys._getframe(1))
        self._count: Any = type("Count", (), shared | secret)
        self._width: Any = type("Width", (int,), shared)

    def count(self, value: int) -> Any:
        made = self._count()
        made.value = value
        return made

    def width(self, value: int) -> Any:
        return self._width(value)

    def is_count(self, value: object) -> bool:
        return isinstance(value, self._count)

    def actual(self, value: Any) -> Any:
        """The argument with plain ints in place of our sizes."""
        if isinstance(value, (tuple, list)):
            return tuple(map(self.actual, value))
        if self.is_count(value):
            return value.value
        return int(value) if isinstance(value, self._width) else value

    def _reveal(self, *_: object) -> NoReturn:
        self._refuse("it depends on the size of x")

    def _is_equal(self, size: Any, other: Any) -> bool:
        """Sizes may be found equal to each other, as those of x and its gate are."""
        if type(other) is not type(size) or self.actual(size) != self.actual(other):
            self._reveal()
        return True

    def _arithmetic(self, name: str) -> dict[str, Any]:
        def compute(*operands: Any) -> Any:
            is_secret = any(map(self.is_count, operands))
            values = self.actual(operands)
            if not all(isinstance(each, int) for each in values):
                return self._reveal() if is_secret else NotImplemented
            result = getattr(operator, name)(*values)
            return self.count(result) if is_secret else self.width(result)

        return {f"__{name}__": compute, f"__r{name}__": lambda size, other: compute(other, size)}

    def _convert(self, size: Any, caller: FrameType) -> Any:
        """PyTorch converts an operator's arguments to check them, just before the sandbox sees the
        call. So a conversion is allowed if the same instruction turns out to call an operator."""
        if self._converted_at not in (None, _place(caller)):
            self._reveal()
        self._converted_at = _place(caller)
        return size.value

    def check_conversions(self, caller: FrameType | None) -> None:
        """`caller` is calling an operator. It is None once forward has returned."""
        converted_at, self._converted_at = self._converted_at, None
        if converted_at is not None and (caller is None or converted_at != _place(caller)):
            self._reveal()
