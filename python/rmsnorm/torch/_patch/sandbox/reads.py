"""Finds all that a forward reads apart from its tensors, and makes a guard of it.

The forward runs under sys.settrace. Before each of its lines, and each line of a function that it
calls, we read from the bytecode which global and enclosed variables the line uses. Each must be a
constant, a Python function, which we then trace as well, or an operator that the sandbox allows.
Anything else could change unnoticed, or be changed by the line, so the layer is refused before the
line runs.
"""

import builtins
import inspect
from collections import defaultdict
from collections.abc import Callable
from enum import Enum
from types import CellType, FrameType, FunctionType, ModuleType
from typing import Any, NoReturn

import torch
from torch import nn

from ..runtime.guard import MISSING, PLAIN, Guard
from .bytecode import Instructions, attributes_taken, by_line, is_subscript, with_nested

_BUILTINS = """abs all any bool callable dict divmod enumerate float getattr hasattr int isinstance len
    list map max min pow range repr reversed round slice sorted str sum super tuple type zip"""
_PURE_BUILTINS = [getattr(builtins, name) for name in _BUILTINS.split()]
_PURE_MODULES = "math", "_operator"
# PyTorch's functions that either give one answer in every eager call, or are probed with both.
_SAFE_QUERIES = frozenset(("is_tensor", "is_scripting", "is_grad_enabled", "is_autocast_enabled"))
_TORCH_CLASSES = torch.Tensor, torch.Size, torch.device, torch.finfo


def _is_constant(value: object) -> bool:
    return value is MISSING or isinstance(value, (*PLAIN, Enum, torch.memory_format))


def _is_fixed(owner: object, name: str) -> bool:
    """Nobody replaces PyTorch's dtypes or its packages, so no call needs to look at them."""
    is_pytorchs = isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] == "torch"
    return is_pytorchs and isinstance(getattr(owner, name, None), (torch.dtype, ModuleType))


def module_of(function: Any) -> str:
    """Where a function was written, which for a wrapper is not what its `__module__` says."""
    if isinstance(function, FunctionType):
        return str(function.__globals__.get("__name__"))
    return getattr(getattr(function, "__objclass__", function), "__module__", None) or ""


def _classes_above_module(kind: type) -> list[type]:
    """The class and its bases, except for nn.Module and object."""
    return [each for each in kind.__mro__ if each not in nn.Module.__mro__]


def _view_of(cell: CellType) -> object:
    """An object with the cell's `contents`. Dynamo can follow a cell only from inside a function."""

    def contents(_: object) -> object:
        return cell

    reader = FunctionType(contents.__code__, globals(), closure=(cell,))
    return type("Cell", (), {"contents": property(reader)})()


class Reads:
    """`kind` is the layer's class. `is_watched` says whether the sandbox takes an operator."""

    def __init__(
        self,
        kind: type[nn.Module],
        is_watched: Callable[[Any], bool],
        refuse: Callable[[str], NoReturn],
    ) -> None:
        self.settings: dict[str, object] = {}
        self._kind, self._is_watched, self._refuse = kind, is_watched, refuse
        self._classes = _classes_above_module(kind)
        self._members: dict[str, object] = {}
        self._others: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._entries: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._cells: dict[int, object] = {}
        # By the id of a code object: the functions that it may run for, and its lines.
        self._functions: dict[int, list[FunctionType]] = defaultdict(list)
        self._lines: dict[int, dict[int | None, list[Instructions]]] = {}
        self._checked: set[tuple[FunctionType, int, int]] = set()

    def guard(self) -> Guard:
        return Guard(
            self._kind.forward,
            tuple(self.settings.items()),
            tuple(self._members.items()),
            tuple(self._others.values()),
            tuple(self._entries.values()),
        )

    def add_setting(self, name: str, value: object) -> None:
        """Guards an attribute of the layer. A list is allowed, since forward gets only a copy."""
        if getattr(value, "__closure__", None):
            self._refuse(f"it calls `{name}`, a closure")
        self.admit(name, tuple(value) if isinstance(value, list) else value)
        self.settings[name] = list(value) if isinstance(value, list) else value

    def add_member(self, name: str) -> None:
        """Guards an attribute of the layer's class."""
        value = getattr(self._kind, name)
        self.admit(name, value)
        self._members[name] = value

    def admit(self, name: str, value: Any) -> None:
        """Refuses a value that could come to act differently while it stays the same object."""
        if isinstance(value, tuple):
            for each in value:
                self.admit(name, each)
        elif isinstance(value, property):
            self.admit(name, value.fget)
        elif inspect.ismethod(value) and value.__self__ in self._classes:
            self.admit(name, value.__func__)
        elif _is_constant(value) or self._is_known(value):
            pass
        elif inspect.isclass(value) and issubclass(value, nn.Module):
            self._follow_layer(value)
        elif isinstance(value, FunctionType) and not self._is_internal(value):
            self._follow(value)
        elif isinstance(value, FunctionType):
            self._refuse(f"it uses `{value.__code__.co_name}` of {module_of(value)}")
        elif inspect.isroutine(value) or inspect.isclass(value):
            self._refuse(f"it uses `{name}`")
        else:
            self._refuse(f"it also uses `{name}`, a {type(value).__name__}")

    def _is_known(self, value: Any) -> bool:
        """Whether it is a function or a class that has no state, or none that the probes miss."""
        if any(value is each for each in (*_PURE_BUILTINS, *_TORCH_CLASSES, *self._classes)):
            return True
        if inspect.isclass(value):
            return issubclass(value, (Exception, torch.autocast))
        if not inspect.isroutine(value):
            return isinstance(value, torch.autocast) or type(value).__name__ == "ufunc"
        if module_of(value).partition(".")[0] != "torch":
            return module_of(value) in _PURE_MODULES
        is_wrapper = hasattr(value, "__wrapped__")  # it has the name of what it wraps
        return not is_wrapper and (value.__name__ in _SAFE_QUERIES or self._is_watched(value))

    def _is_internal(self, function: FunctionType) -> bool:
        """Of PyTorch's own code, only its layers and the autocast decorator are worth following."""
        module = module_of(function)
        is_followed = module.startswith(("torch.nn.modules.", "torch.amp."))
        return module.partition(".")[0] == "torch" and not is_followed

    def _follow(self, function: FunctionType) -> None:
        if function in self._functions[id(function.__code__)]:
            return
        for code in with_nested(self._read(function, "__code__")):  # a reload may replace it
            self._functions[id(code)].append(function)
            self._lines[id(code)] = by_line(code)
        if function.__defaults__:
            self.admit(f"a default of {function.__name__}", self._read(function, "__defaults__"))
        if function.__kwdefaults__:
            for name, value in self._read(function, "__kwdefaults__").items():
                self.admit(name, value)

    def _follow_layer(self, kind: type[nn.Module]) -> None:
        """Follows the methods of a layer that forward may create, such as an activation."""
        defined = {name for each in _classes_above_module(kind) for name in vars(each)}
        methods = [each for name in defined if inspect.isfunction(each := getattr(kind, name))]
        used = {"forward"}.union(*(each.__code__.co_names for each in methods)) - {"__init__"}
        if not module_of(kind.__init__).startswith("torch."):
            used.add("__init__")
        for name in sorted(used & defined):
            self.admit(name, self._read(kind, name))

    def _read_cell(self, cell: CellType) -> Any:
        if id(cell) not in self._cells:
            self._cells[id(cell)] = _view_of(cell)
        return self._read(self._cells[id(cell)], "contents")

    def _read_entry(self, entries: dict[str, Any], name: str) -> Any:
        value = dict.get(entries, name, MISSING)
        self._entries[id(entries), name] = entries, name, value
        return value

    def _read(self, owner: object, name: str) -> Any:
        value = getattr(owner, name, MISSING)
        self._others[id(owner), name] = owner, name, value
        return value

    def trace(self, frame: FrameType, event: str, _: object) -> Any:
        """For sys.settrace. Code that was never admitted is PyTorch's or the sandbox's own."""
        code = id(frame.f_code)
        if code not in self._lines:
            return None
        for function in self._functions[code] if event == "line" else ():
            if (function, code, frame.f_lineno) not in self._checked:
                for instructions in self._lines[code][frame.f_lineno]:
                    self._check(function, frame, instructions)
                self._checked.add((function, code, frame.f_lineno))
        return self.trace

    def _check(self, function: FunctionType, frame: FrameType, instructions: Instructions) -> None:
        """Checks the first instruction. The later ones show what is then taken from its value."""
        operation, name, later = instructions[0].opname, instructions[0].argval, instructions[1:]
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if operation == "LOAD_GLOBAL" and name in function.__globals__:
            self._check_path(name, self._read_entry(function.__globals__, name), frame, later)
        elif operation == "LOAD_GLOBAL":
            self._check_path(name, getattr(builtins, name, MISSING), frame, later)
        elif operation == "LOAD_DEREF" and name in cells and name != "__class__":
            self._check_path(name, self._read_cell(cells[name]), frame, later)
        elif operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            self._check_class_attribute(name, "super" in function.__code__.co_names)
        elif operation == "IMPORT_NAME":
            self._refuse(f"it imports `{name}`")
        elif operation in ("STORE_GLOBAL", "STORE_ATTR") or (
            operation == "STORE_DEREF" and name in cells
        ):
            self._refuse(f"it sets `{name}`")

    def _check_path(self, name: str, value: object, frame: FrameType, later: Instructions) -> None:
        """Follows a variable through the attributes and the entry that are taken of it."""
        attributes = attributes_taken(later)
        for attribute in attributes:
            if _is_constant(value) or isinstance(value, tuple):
                break
            is_fixed = _is_fixed(value, attribute)
            name, value = attribute, (getattr if is_fixed else self._read)(value, attribute)
        if isinstance(value, dict) and (key := self._key(frame, later[len(attributes) :])):
            entry = self._read_entry(value, key)
            # The ACT2FN of transformers holds classes, and makes a layer at each look-up.
            if entry is not MISSING and (type(value) is dict or inspect.isclass(entry)):
                name, value = f"{name}[{key!r}]", entry
        self.admit(name, value)

    def _key(self, frame: FrameType, instructions: Instructions) -> str | None:
        """The key of a look-up, if the instructions start with `["text"]` or `[self.setting]`."""
        first, attributes, key = instructions[0], attributes_taken(instructions[1:]), None
        rest = instructions[1 + len(attributes) :]
        if not rest or not is_subscript(rest[0]):
            return None
        if first.opname == "LOAD_CONST" and not attributes:
            key = first.argval
        elif first.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and len(attributes) == 1:
            layer = frame.f_locals.get(first.argval)
            if self._kind in type(layer).__mro__ and not hasattr(self._kind, attributes[0]):
                key = getattr(layer, attributes[0], None)
        return key if isinstance(key, str) else None

    def _check_class_attribute(self, name: str, may_be_inherited: bool) -> None:
        """The stand-in does not see `type(self).name` or `super().name`. So whenever a line takes an
        attribute whose name the class defines, that member of the class is guarded."""
        owners = [each for each in self._classes if hasattr(each, name)]
        if not any(name in vars(each) for each in owners):
            return
        for base in owners[1:] if may_be_inherited else ():
            self.admit(name, self._read(base, name))
        if name != "forward":
            self.add_member(name)
