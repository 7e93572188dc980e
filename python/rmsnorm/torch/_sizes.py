"""The sizes of x, as a layer that is being probed gets them."""

from collections.abc import Callable
from typing import Any, NoReturn


def size_type(refuse: Callable[[str], NoReturn]) -> Any:
    """An int that can be computed with, but not compared. It may pretend to be larger than it is, to
    show a use that escapes these methods, and has its real value in `actual`."""

    def create(kind: Any, shown: int, actual: int) -> Any:
        made = int.__new__(kind, shown)
        made.actual = actual
        return made

    def compare(self: int, other: object = None) -> NoReturn:
        refuse("it branches on the size of x")

    def is_equal(self: int, other: Any) -> bool:
        return int(self) == int(other) if isinstance(other, size) else compare(self)

    def derive(name: str) -> Callable[[Any, Any], Any]:
        def method(self: Any, other: Any) -> Any:
            operation = getattr(int, name)
            shown = operation(self, other)
            if shown is NotImplemented:
                return shown
            return size(shown, operation(self.actual, getattr(other, "actual", other)))

        return method

    body: dict[str, Any] = {f"__{name}__": compare for name in ("lt", "le", "gt", "ge", "bool")}
    for name in ("add", "sub", "mul", "floordiv", "mod", "and"):
        body |= {each: derive(each) for each in (f"__{name}__", f"__r{name}__")}
    body |= {"__eq__": is_equal, "__ne__": lambda *pair: not is_equal(*pair), "__hash__": compare}
    size: Any = type("Size", (int,), body | {"__new__": create})
    return size
