"""Stands in for the sub-layers of a measured layer, such as a dropout and an activation.

A forward may do one thing with its sub-layers: pass its result through them, one after another, and
return what the last one gives. A patched layer then calls the real ones in the same order. The
forward learns nothing about them here, so its plan holds whichever modules they are.
"""

from typing import Any, NoReturn

from torch import Tensor

from .rejection import Reject


class Sublayers:
    def __init__(self, reject: Reject) -> None:
        self._reject = reject
        self.names: tuple[str, ...] | None = None  # in the order of the calls; None before any run

        # These describe the current run.
        self._read: set[str] = set()
        self._called: list[str] = []
        self._first_input: object = None
        self._last_result: object = None

    def stand_in(self, name: str) -> Any:
        """What the forward finds in the attribute. It can only be called."""

        def look_into(*_: object) -> NoReturn:
            self._reject(f"it looks into its sub-layer `{name}`, where we support only a call")

        def call(_: object, *arguments: object, **keywords: object) -> Tensor:
            return self._call(name, arguments, keywords)

        self._read.add(name)
        members = dict.fromkeys(("__getattribute__", "__len__", "__iter__", "__repr__"), look_into)
        return type("Sublayer", (), {**members, "__call__": call})()

    def check_none_was_called(self) -> None:
        if self._called:
            self._reject(f"it goes on computing after it has called `{self._called[-1]}`")

    def input_behind(self, returned: object) -> object:
        """What the forward would have returned without its sub-layers."""
        if uncalled := self._read.difference(self._called):
            self._reject(f"it reads its sub-layer `{min(uncalled)}`, but does not call it")
        if self.names not in (None, tuple(self._called)):
            self._reject("it calls its sub-layers for some inputs or modes, but not for others")
        self.names = tuple(self._called)
        if not self._called:
            return returned
        if returned is not self._last_result:
            self._reject(f"it calls `{self._called[-1]}`, but returns something else")
        return self._first_input

    def end_run(self) -> None:
        self._read, self._called = set(), []
        self._first_input = self._last_result = None

    def _call(
        self, name: str, arguments: tuple[object, ...], keywords: dict[str, object]
    ) -> Tensor:
        if len(arguments) != 1 or keywords:
            self._reject(f"it passes its sub-layer `{name}` something other than one tensor")
        if not self._called:
            self._first_input = arguments[0]
        elif arguments[0] is not self._last_result:
            self._reject(f"it does not pass the result of `{self._called[-1]}` on to `{name}`")
        self._called.append(name)
        result = self._last_result = Tensor()  # only its identity matters
        return result
