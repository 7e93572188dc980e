"""Sees the global and enclosed variables that a forward uses, and those of the functions it calls.

The forward runs under sys.settrace. Before a line runs for the first time, we read from its
bytecode which variables it uses, and hand their values to `Dependencies`. So a line that would have
an effect is rejected before it has it, and a line that never runs does not count against the layer.
"""

import builtins
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import torch
from torch import nn

from ..runtime.guard import MISSING
from .allowlist import is_constant, is_in_pytorch
from .bytecode import Instructions, attribute_chain, instructions_by_line, is_subscript
from .dependencies import Dependencies, classes_below_module
from .rejection import Reject


class Tracer:
    def __init__(
        self, layer_class: type[nn.Module], dependencies: Dependencies, reject: Reject
    ) -> None:
        self._layer_class, self._dependencies, self._reject = layer_class, dependencies, reject
        self._own_classes = classes_below_module(layer_class)
        # Both go by the id of a code object, which `dependencies` keeps alive.
        self._lines: dict[int, dict[int | None, list[Instructions]]] = {}
        self._checked_lines: set[tuple[FunctionType, int, int]] = set()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """A measurement has a thread of its own, so there is no debugger's tracer to restore."""
        sys.settrace(self._on_event)
        try:
            yield
        finally:
            sys.settrace(None)

    def _on_event(self, frame: FrameType, event: str, _: object) -> Any:
        functions = self._dependencies.functions_running(frame.f_code)
        if not functions:
            return None  # this code is PyTorch's or the sandbox's own, so its lines are not traced
        if event == "line":
            for function in functions:
                self._check_line(function, frame)
        return self._on_event

    def _check_line(self, function: FunctionType, frame: FrameType) -> None:
        line = function, id(frame.f_code), frame.f_lineno
        if line not in self._checked_lines:
            for instructions in self._instructions_of(frame.f_code)[frame.f_lineno]:
                self._check_instruction(function, frame, instructions)
            self._checked_lines.add(line)

    def _instructions_of(self, code: CodeType) -> dict[int | None, list[Instructions]]:
        if id(code) not in self._lines:
            self._lines[id(code)] = instructions_by_line(code)
        return self._lines[id(code)]

    def _check_instruction(
        self, function: FunctionType, frame: FrameType, instructions: Instructions
    ) -> None:
        """Checks the first instruction. The later ones show what is then taken from its value."""
        first, *later = instructions
        operation, name = first.opname, first.argval
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

        if operation == "LOAD_GLOBAL":
            if name in function.__globals__:
                value = self._dependencies.read_entry(function.__globals__, name)
            else:
                value = getattr(builtins, name, MISSING)
            self._check_variable(name, value, frame, later)
        elif operation == "LOAD_DEREF" and name in cells and name != "__class__":  # for super()
            self._check_variable(name, self._dependencies.read_cell(cells[name]), frame, later)
        elif operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            self._guard_class_member(name, uses_super="super" in function.__code__.co_names)
        elif operation == "IMPORT_NAME":
            self._reject(f"it imports `{name}` while it runs")
        elif operation == "STORE_ATTR":
            self._reject(f"it assigns to the attribute `{name}`")
        elif operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and name in cells):
            self._reject(f"it assigns to `{name}`, a variable outside the function")

    def _check_variable(self, name: str, value: Any, frame: FrameType, later: Instructions) -> None:
        """Guards each step of a path like `config.scale` or `TABLE["key"]`, and checks the end."""
        attributes = attribute_chain(later)
        for attribute in attributes:
            if is_constant(value) or isinstance(value, tuple):
                break  # its attributes cannot change
            if _is_permanent(value, attribute):
                name, value = attribute, getattr(value, attribute)
            else:
                name, value = attribute, self._dependencies.read_attribute(value, attribute)

        if isinstance(value, dict) and (key := self._subscript(frame, later[len(attributes) :])):
            entry = self._dependencies.read_entry(value, key)
            # A subclass of dict may return something else than it holds. We know one such case: the
            # ACT2FN of transformers holds classes, and makes a layer of one at each look-up.
            if entry is not MISSING and (type(value) is dict or inspect.isclass(entry)):
                name, value = f"{name}[{key!r}]", entry
        self._dependencies.check_value(name, value)

    def _subscript(self, frame: FrameType, instructions: Instructions) -> str | None:
        """The key, if the instructions begin with `["text"]` or with `[self.setting]`."""
        load, *later = instructions
        attributes = attribute_chain(later)
        after_key = later[len(attributes) :]
        if not after_key or not is_subscript(after_key[0]):
            return None

        key = None
        if load.opname == "LOAD_CONST" and not attributes:
            key = load.argval
        elif load.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and len(attributes) == 1:
            owner, (setting,) = frame.f_locals.get(load.argval), attributes
            is_proxy = self._layer_class in type(owner).__mro__
            if is_proxy and not hasattr(self._layer_class, setting):  # a property would run code
                key = getattr(owner, setting, None)
        return key if isinstance(key, str) else None

    def _guard_class_member(self, name: str, *, uses_super: bool) -> None:
        """Guards the member of this name, if the layer's class has one.

        The proxy does not see `type(self).name` or `super().name`. The bytecode does not say whose
        attribute a line loads, so we assume that it may be the class's.
        """
        owners = [owner for owner in self._own_classes if hasattr(owner, name)]
        if not any(name in vars(owner) for owner in owners):
            return
        if uses_super:
            for base in owners[1:]:
                self._dependencies.check_value(name, self._dependencies.read_attribute(base, name))
        if name != "forward":  # the guard has a field of its own for that
            self._dependencies.add_member(name)


def _is_permanent(owner: object, name: str) -> bool:
    """Nobody replaces one of PyTorch's dtypes or packages, so no call needs to check them."""
    if not isinstance(owner, ModuleType) or not is_in_pytorch(owner.__name__):
        return False
    return isinstance(getattr(owner, name, None), (torch.dtype, ModuleType))
