"""Runs a layer's forward on a stand-in, and stops it at anything that probes could fail to show.

Values at a few points prove nothing about a clamp, a branch or a counter. So forward may use only
smooth arithmetic, on its arguments, one weight and plain settings, and may leave no trace.
"""

import copy
import gc
import inspect
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from types import FrameType
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ._sizes import size_type
from ._subclass import subclass

_ARITHMETIC = """add sub subtract mul multiply div divide true_divide truediv neg reciprocal pow square
    sqrt rsqrt exp sigmoid silu mean sum norm linalg_norm linalg_vector_norm rms_norm"""
_CASTS = "to type type_as float double half bfloat16 contiguous clone tensor"
_RESHAPES = "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze expand expand_as"
_QUESTIONS = """dtype is_floating_point promote_types result_type shape size numel ndim dim device
    is_cuda is_cpu"""
_ALLOWED = frozenset(f"{_ARITHMETIC} {_CASTS} {_RESHAPES} {_QUESTIONS} getitem".split())
_LONG = 2**16  # so many times its size does a leading dimension pretend to have
_CPU, _GPU = torch.device("cpu"), torch.device("cuda", 0)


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


def _may_draw(frame: FrameType) -> bool:
    """Judged by names, before the function runs: its generator may be another thread's too."""
    if frame.f_globals.get("__name__", "").partition(".")[0] in ("torch", "rmsnorm"):
        return False
    names = frame.f_code.co_names
    for each in (frame.f_globals[name] for name in names if name in frame.f_globals):
        owner = type(getattr(each, "__self__", each))
        if "random" in (each.__name__ if inspect.ismodule(each) else owner.__module__).split("."):
            return True
    return "random" in names


def _actual(value: Any) -> Any:
    """An argument, without the pretence."""
    if isinstance(value, (tuple, list)):
        return [*map(_actual, value)]
    return _CPU if value is _GPU else getattr(value, "actual", value)


class Sandbox(TorchFunctionMode):
    """A row has `row_rank` dimensions. If it `is_fixed`, a plan will cover no other sizes for them."""

    def __init__(
        self, layer: nn.Module, weight_name: str | None, row_rank: int, is_fixed: bool
    ) -> None:
        super().__init__()
        self.weight_name = weight_name
        self.overrides: dict[str, object] = {"training": False}  # the stand-in's own attributes
        self.settings: dict[str, object] = {}  # those that forward has read from the layer
        self.methods: dict[str, None] = {}  # and from its class
        self.numbers: set[float] = set()  # that it has computed with
        self.functions: set[str] = set()
        self.reads_weight = False

        self._layer, self._row_rank, self._is_fixed = layer, row_rank, is_fixed
        self._pretends = self._records = False
        self._refusal: str | None = None
        self._tensors: dict[int, weakref.ref[Tensor]] = {}
        self._size = size_type(self._refuse)
        self._weight_type = type("Weight", (nn.Parameter,), {"__getattr__": self._ask_weight})
        body = {
            "__getattribute__": lambda stand_in, name: self._read(stand_in, name),
            "__getattr__": lambda stand_in, name: self._read(stand_in, name),  # not a Module's
            "__setattr__": lambda _, name, value: self._refuse(f"it sets `{name}`"),
        }
        self._stand_in: Any = object.__new__(subclass(type(layer), body))

    def close(self) -> None:
        """The stand-in's class is in a cycle, which would keep the layer's memory."""
        del self._layer

    def _refuse(self, reason: str) -> NoReturn:
        self._refusal = self._refusal or reason  # in case forward catches the exception
        raise Differs(reason)

    def _ask_weight(self, name: str) -> NoReturn:
        if name.startswith("_") or name == "actual":  # as PyTorch and we ourselves do
            raise AttributeError(name)
        self._refuse(f"it asks its weight for `{name}`")

    def _read(self, stand_in: Any, name: str) -> Any:
        self.reads_weight |= name == self.weight_name
        if name in self.overrides:
            return self.overrides[name]
        of_class = inspect.getattr_static(type(self._layer), name, None)
        if name not in vars(self._layer) and hasattr(of_class, "__get__") and name != "__dict__":
            if inspect.isfunction(of_class):
                self.methods[name] = None
            return object.__getattribute__(stand_in, name)
        value = getattr(self._layer, name, ...)
        if value is not ... and not _is_setting(value):
            self._refuse(f"it also uses `{name}`, a {type(value).__name__}")
        self.settings[name] = copy.deepcopy(value)
        if value is ...:
            raise AttributeError(name)
        return tuple(value) if isinstance(value, list) else value

    def _adopt(self, tensor: Tensor) -> Tensor:
        self._tensors[id(tensor)] = weakref.ref(tensor)
        return tensor

    def _check_argument(self, name: str, value: object) -> None:
        if isinstance(value, Tensor):
            if id(value) not in self._tensors or self._tensors[id(value)]() is not value:
                self._refuse("it uses a tensor from elsewhere")
        elif name == "getitem":
            if value is not None and value is not ... and value != slice(None):
                self._refuse("it takes a slice")
        elif isinstance(value, (torch.device, str)):
            if name != "norm" and value is not _CPU and value is not _GPU:
                self._refuse(f"it passes {value!r} to `{name}`")
        elif isinstance(value, float) or type(value) is int:
            self.numbers.add(float(value))

    def _answer(self, name: str, tensor: Tensor, dims: list[int]) -> Any:
        """A question about a size or the device."""
        if name in ("device", "is_cuda", "is_cpu"):
            device = _GPU if self._pretends else _CPU
            return device if name == "device" else name == f"is_{device.type}"
        leading, row = tensor.shape[: -self._row_rank], tensor.shape[-self._row_rank :]
        sizes = [self._size(size * _LONG if self._pretends else size, size) for size in leading]
        sizes += row if self._is_fixed else [self._size(size, size) for size in row]
        return (
            prod(sizes, start=self._size(1, 1))
            if name == "numel"
            else sizes[dims[0]]
            if dims
            else torch.Size(sizes)
        )

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        sys.setprofile(None)  # it would slow all that follows
        try:
            return self._call(function, arguments, keywords or {})
        finally:
            sys.setprofile(self._watch_call)

    def _call(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        name = _name_of(function)
        if name not in _ALLOWED:
            self._refuse(f"it uses `{name}`")
        if torch.is_grad_enabled() != self._records:
            self._refuse("it has gradients of its own")
        given = [*arguments, *keywords.values()]
        for each in _leaves(given):
            self._check_argument(name, each)
        self.functions.add(name)
        if name in ("shape", "size", "numel", "device", "is_cuda", "is_cpu"):
            return self._answer(name, given[0], given[1:])
        if self._pretends and name in f"{_RESHAPES} to tensor".split():
            arguments = _actual(arguments)
            keywords = {key: _actual(each) for key, each in keywords.items()}
        result = function(*arguments, **keywords)
        return self._adopt(result) if isinstance(result, Tensor) else result

    def _watch_call(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call" and _may_draw(frame):
            self._refuse("it draws random numbers")

    def _forward(self, inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        self._records, self._refusal = torch.is_grad_enabled(), None
        if weight is not None and self.weight_name is not None:
            self.overrides[self.weight_name] = self._adopt(weight.as_subclass(self._weight_type))
        arguments = [self._adopt(each) for each in inputs]
        forward = type(self._layer).forward
        try:
            with self:
                sys.setprofile(self._watch_call)
                y = forward(self._stand_in, *arguments)
        except Exception as error:  # noqa: BLE001 (it is anyone's code)
            if self._refusal is None:
                raise Fails(f"it raises {type(error).__name__} on a probe: {error}") from None
        finally:
            sys.setprofile(None)
            self.overrides.pop(self.weight_name or "", None)
        if self._refusal is not None:
            raise Differs(self._refusal)
        if not isinstance(y, Tensor):
            raise Differs(f"it returns a {type(y).__name__}")
        return y

    @contextmanager
    def mode(self, training: bool, autocast: bool, pretends: bool) -> Iterator[None]:
        """To pretend is to answer that x is on a GPU, and has very many rows."""

        def enter(training: bool, autocast: bool, pretends: bool) -> None:
            self.overrides["training"], self._pretends = training, pretends
            for device in ("cpu", "cuda"):
                torch.set_autocast_enabled(device, autocast)

        enter(training, autocast, pretends)
        try:
            yield
        finally:
            enter(False, False, False)

    @torch.enable_grad()
    def record(self, inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        """y, with its graph."""
        return self._forward(inputs, weight)

    @torch.no_grad()
    def run(self, inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        self._tensors.clear()
        originals = [*inputs, *([] if weight is None else [weight])]
        copies = [each.clone() for each in originals]
        y = self._forward(copies[: len(inputs)], None if weight is None else copies[-1])
        if not all(map(torch.equal, copies, originals)):
            raise Differs("it writes to its input or its weight")
        y = y.clone()
        del copies
        if self._is_holding():
            gc.collect()
            if self._is_holding():
                raise Differs("it keeps a tensor after the call")
        return y

    def _is_holding(self) -> bool:
        return any(each() is not None for each in self._tensors.values())
