"""Runs a layer's forward on a stand-in, and stops it at anything that probes could fail to show.

Values at a few points prove nothing about a clamp, a branch or a counter. So forward may use only
smooth arithmetic, on its arguments, one weight and plain settings, and may leave no trace.
"""

import copy
import gc
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_ARITHMETIC = """add sub subtract mul multiply div divide true_divide truediv neg reciprocal pow square
    sqrt rsqrt exp sigmoid silu mean sum norm linalg_norm linalg_vector_norm rms_norm"""
_REARRANGING = """to type type_as float double half bfloat16 view view_as reshape reshape_as flatten
    unflatten squeeze unsqueeze expand expand_as contiguous clone tensor"""
_QUESTIONS = "dtype is_floating_point shape size numel ndim dim"
_ALLOWED = frozenset(f"{_ARITHMETIC} {_REARRANGING} {_QUESTIONS}".split())


class Differs(Exception):
    """Says why none of our conventions is known to give a layer's results."""


class Fails(Differs):
    """The layer's own forward raised."""


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, (tuple, list)):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


def _is_setting(value: object) -> bool:
    plain = type(None), int, float, str, torch.dtype
    return all(isinstance(each, plain) or _is_function(each) for each in _leaves(value))


def _is_function(value: object) -> bool:
    return inspect.isfunction(value) or (inspect.isbuiltin(value) and value.__self__ is None)


def _name_of(function: Any) -> str:
    """`mul` for torch.mul, Tensor.mul_, __rmul__ and __imul__. A property has its own name."""
    name: str = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__"):
        return str(getattr(function.__self__, "__name__", name))
    is_variant = name[:3] in ("__r", "__i") and name[3:-2] in _ALLOWED
    return name[3:-2] if is_variant else name.strip("_")


def _size_type(refuse: Callable[[str], NoReturn]) -> type[int]:
    """An int that can be computed with, but not branched on."""

    def compare(self: int, other: object = None) -> NoReturn:
        refuse("it branches on the size of x")

    def is_equal(self: int, other: Any) -> bool:
        return int(self) == int(other) if isinstance(other, size) else compare(self)

    def derive(name: str) -> Callable[[int, object], Any]:
        def method(self: int, other: object) -> Any:
            result = getattr(int, name)(self, other)
            return size(result) if isinstance(result, int) else result

        return method

    body: dict[str, Any] = {f"__{name}__": compare for name in ("lt", "le", "gt", "ge", "bool")}
    for name in ("add", "sub", "mul", "floordiv", "mod", "and"):
        body |= {each: derive(each) for each in (f"__{name}__", f"__r{name}__")}
    body |= {"__eq__": is_equal, "__ne__": lambda *pair: not is_equal(*pair), "__hash__": compare}
    size: type[int] = type("Size", (int,), body)
    return size


class Sandbox(TorchFunctionMode):
    """`fixed_rank` trailing dimensions have the same sizes in every call that a plan will cover."""

    def __init__(self, layer: nn.Module, weight_name: str | None, fixed_rank: int) -> None:
        super().__init__()
        self.layer, self.weight_name, self.fixed_rank = layer, weight_name, fixed_rank
        self.overrides: dict[str, object] = {}  # attributes that the stand-in has in its own way
        self.settings: dict[str, object] = {}  # those that forward has read from the layer
        self.numbers: dict[float, None] = {}  # that it has computed with, in order
        self.functions: set[str] = set()
        self.reads_weight = False

        self._refusal: str | None = None
        self._tensors: dict[int, weakref.ref[Tensor]] = {}
        self._size = _size_type(self._refuse)
        body = {
            "__getattribute__": lambda stand_in, name: self._read(stand_in, name),
            "__getattr__": lambda stand_in, name: self._read(stand_in, name),  # not a Module's
            "__setattr__": lambda _, name, value: self._refuse(f"it sets `{name}`"),
        }
        self._stand_in: Any = object.__new__(type(type(layer).__name__, (type(layer),), body))

    def _refuse(self, reason: str) -> NoReturn:
        self._refusal = self._refusal or reason  # in case forward catches the exception
        raise Differs(reason)

    def _read(self, stand_in: Any, name: str) -> Any:
        self.reads_weight |= name == self.weight_name
        if name in self.overrides:
            return self.overrides[name]
        of_class = inspect.getattr_static(type(self.layer), name, None)
        if name not in vars(self.layer) and hasattr(of_class, "__get__") and name != "__dict__":
            return object.__getattribute__(stand_in, name)  # a method or a property
        value = getattr(self.layer, name, ...)
        if value is not ... and not _is_setting(value):
            self._refuse(f"it also uses `{name}`, a {type(value).__name__}")
        self.settings[name] = copy.deepcopy(value)
        if value is ...:
            raise AttributeError(name)
        return tuple(value) if isinstance(value, list) else value

    def _adopt(self, tensor: Tensor) -> Tensor:
        self._tensors[id(tensor)] = weakref.ref(tensor)
        return tensor

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name, keywords = _name_of(function), keywords or {}
        if name not in _ALLOWED:
            self._refuse(f"it uses `{name}`")
        if torch.is_grad_enabled() != self._records:
            self._refuse("it has gradients of its own")
        for each in _leaves([*arguments, *keywords.values()]):
            if isinstance(each, Tensor):
                if id(each) not in self._tensors or self._tensors[id(each)]() is not each:
                    self._refuse("it uses a tensor from elsewhere")
            elif isinstance(each, (torch.device, str)) and name != "norm":
                self._refuse(f"it passes {each!r} to `{name}`")
            elif type(each) in (int, float):
                self.numbers[float(each)] = None  # type: ignore[arg-type]
        self.functions.add(name)

        if name in ("shape", "size"):
            sizes = arguments[0].shape
            free = max(len(sizes) - self.fixed_rank, 0)
            shape = torch.Size([*map(self._size, sizes[:free]), *sizes[free:]])
            dims = [*arguments[1:], *keywords.values()]
            return shape[dims[0]] if dims else shape
        result = function(*arguments, **keywords)
        if name == "numel":
            return self._size(result)
        return self._adopt(result) if isinstance(result, Tensor) else result

    def _forward(self, inputs: list[Tensor], weight: Tensor | None) -> Any:
        self._records = torch.is_grad_enabled()
        if weight is not None and self.weight_name is not None:
            self.overrides[self.weight_name] = self._adopt(weight)
        arguments = [self._adopt(each) for each in inputs]
        try:
            with self:
                y = type(self.layer).forward(self._stand_in, *arguments)
        except Exception as error:  # noqa: BLE001 (it is anyone's code)
            if self._refusal is None:
                raise Fails(f"it raises {type(error).__name__} on a probe: {error}") from None
        finally:
            self.overrides.pop(self.weight_name or "", None)
        if self._refusal is not None:
            raise Differs(self._refusal)
        if not isinstance(y, Tensor):
            raise Differs(f"it returns a {type(y).__name__}")
        return y

    def record(self, inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        """y, with its graph. Autograd refuses a change to the inputs."""
        with torch.enable_grad():
            y: Tensor = self._forward(inputs, weight)
        return y

    @torch.no_grad()
    def run(self, inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        self._tensors.clear()
        originals = [*inputs, *([] if weight is None else [weight])]
        copies = [each.clone() for each in originals]
        y: Tensor = self._forward(copies[: len(inputs)], None if weight is None else copies[-1])
        if not all(map(torch.equal, copies, originals)):
            raise Differs("it writes to its input or its weight")
        y = y.clone()
        del copies
        if self._is_holding() and gc.collect() >= 0 and self._is_holding():
            raise Differs("it keeps a tensor after the call")
        return y

    def _is_holding(self) -> bool:
        return any(each() is not None for each in self._tensors.values())
