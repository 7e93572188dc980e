"""Notes everything that a forward reads apart from its tensors, and makes a guard of it.

A guard can tell only whether a name still has the same value. So each value must be one that cannot
come to act differently while it stays the same object: a constant, a stateless function from the
allowlist, or a Python function. We then *follow* that function, which means that the tracer checks
its lines as it does those of the forward. Any other value gets the layer rejected.
"""

import inspect
from collections import defaultdict
from types import CellType, CodeType, FunctionType
from typing import Any

from torch import nn

from ..introspection import module_of
from ..runtime.guard import MISSING, Guard
from .allowlist import is_constant, is_in_pytorch, is_stateless
from .bytecode import nested_code
from .rejection import Reject

# Of PyTorch's own Python code, we follow only its layers and its autocast decorator.
_FOLLOWED_IN_PYTORCH = "torch.nn.modules.", "torch.amp."


def classes_below_module(layer_class: type) -> list[type]:
    """The class and its bases, in order, except for nn.Module and object."""
    return [base for base in layer_class.__mro__ if base not in nn.Module.__mro__]


class Dependencies:
    """What one layer's forward has read, over all of its runs.

    `Guard` explains the four kinds: settings, members, attributes and entries.
    """

    def __init__(self, layer_class: type[nn.Module], reject: Reject) -> None:
        self._layer_class, self._reject = layer_class, reject
        self._own_classes = classes_below_module(layer_class)

        self.settings: dict[str, object] = {}
        self.uses_type = False  # the builtin, whose answer no stand-in can hide
        self._members: dict[str, object] = {}
        # These two map the owner's id and the name to an item of the guard.
        self._attributes: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._entries: dict[tuple[int, str], tuple[object, str, object]] = {}

        self._cell_readers: dict[int, object] = {}  # by the id of the cell
        # By the id of a code object. Several closures can share one, each with its own variables.
        self._followed: dict[int, list[FunctionType]] = defaultdict(list)

    def guard(self) -> Guard:
        return Guard(
            forward=self._layer_class.forward,
            settings=tuple(self.settings.items()),
            members=tuple(self._members.items()),
            attributes=tuple(self._attributes.values()),
            entries=tuple(self._entries.values()),
        )

    def add_setting(self, name: str, value: object) -> None:
        """Checks and guards an attribute of the layer."""
        # Layers share a guard, but each would have a closure of its own, with its own variables.
        if getattr(value, "__closure__", None):
            self._reject(f"it calls its attribute `{name}`, which is a closure")
        if isinstance(value, list):
            # The forward gets a tuple, and the guard a copy, which shows a later change in place.
            self.check_value(name, tuple(value))
            self.settings[name] = list(value)
        else:
            self.check_value(name, value)
            self.settings[name] = value

    def add_member(self, name: str) -> None:
        """Checks and guards an attribute of the layer's class."""
        value = getattr(self._layer_class, name)
        self.check_value(name, value)
        self._members[name] = value

    # The next three guard a value and return it. The caller checks it, or what is taken from it.

    def read_attribute(self, owner: object, name: str) -> Any:
        value = getattr(owner, name, MISSING)
        self._attributes[id(owner), name] = owner, name, value
        return value

    def read_entry(self, dictionary: dict[str, Any], key: str) -> Any:
        value = dict.get(dictionary, key, MISSING)
        self._entries[id(dictionary), key] = dictionary, key, value
        return value

    def read_cell(self, cell: CellType) -> Any:
        if id(cell) not in self._cell_readers:
            self._cell_readers[id(cell)] = _reader_of(cell)
        return self.read_attribute(self._cell_readers[id(cell)], "contents")

    def check_value(self, name: str, value: Any) -> None:
        """Accepts the value, follows it, or rejects the layer. `name` is for the reason."""
        self.uses_type |= value is type
        if isinstance(value, tuple):
            for item in value:
                self.check_value(name, item)
        elif isinstance(value, property):
            self.check_value(name, value.fget)
        elif inspect.ismethod(value) and value.__self__ in self._own_classes:  # a class method
            self.check_value(name, value.__func__)
        elif is_constant(value) or self._is_own_class(value) or is_stateless(value):
            pass
        elif inspect.isclass(value) and issubclass(value, nn.Module):
            self._follow_layer_class(value)
        elif isinstance(value, FunctionType):
            self._follow_function(value)
        elif inspect.isroutine(value) or inspect.isclass(value):
            self._reject(f"it uses `{name}`, whose effects we cannot check")
        else:
            self._reject(
                f"it uses `{name}`, of type {type(value).__name__}, where we support only its "
                "arguments, a weight, a bias and constants"
            )

    def functions_running(self, code: CodeType) -> list[FunctionType]:
        """The followed functions that this code belongs to. There are none for any other code."""
        return self._followed.get(id(code), [])

    def _is_own_class(self, value: object) -> bool:
        return any(value is own_class for own_class in self._own_classes)

    def _follow_function(self, function: FunctionType) -> None:
        module = module_of(function)
        if is_in_pytorch(module) and not module.startswith(_FOLLOWED_IN_PYTORCH):
            name = function.__code__.co_name
            self._reject(f"it uses `{name}` of {module}, whose effects we cannot check")
        if function in self.functions_running(function.__code__):
            return
        # The code is guarded too, since a tool that reloads modules replaces it in place.
        for code in nested_code(self.read_attribute(function, "__code__")):
            self._followed[id(code)].append(function)
        if function.__defaults__:
            defaults = self.read_attribute(function, "__defaults__")
            self.check_value(f"a default of {function.__name__}", defaults)
        if function.__kwdefaults__:
            for name, value in self.read_attribute(function, "__kwdefaults__").items():
                self.check_value(name, value)

    def _follow_layer_class(self, layer_class: type[nn.Module]) -> None:
        """Follows the methods of a layer that the forward may create, such as an activation."""
        defined = {name for base in classes_below_module(layer_class) for name in vars(base)}
        used = {"forward"}
        for name in defined:
            if inspect.isfunction(method := getattr(layer_class, name)):
                used.update(method.__code__.co_names)
        # PyTorch's constructors set attributes, which the tracer would reject, but are harmless.
        if module_of(layer_class.__init__).startswith("torch."):
            used.discard("__init__")
        else:
            used.add("__init__")
        for name in sorted(used & defined):
            self.check_value(name, self.read_attribute(layer_class, name))


def _reader_of(cell: CellType) -> object:
    """An object whose attribute `contents` is what the cell holds.

    The guard cannot read `cell_contents`, since dynamo follows a cell only from inside a function
    that encloses it.
    """

    def template(_: object) -> object:
        return cell

    # The copy encloses the cell itself, where the template encloses the variable that refers to it.
    read_contents = FunctionType(template.__code__, globals(), closure=(cell,))
    return type("CellReader", (), {"contents": property(read_contents)})()
