"""Runs a layer's forward on a stand-in, and stops it at anything that probes could fail to show.

Values at a few points prove nothing about a clamp, a branch or a counter. So forward may use only
smooth arithmetic, on its arguments, one weight and plain settings, and may leave no trace.
"""

import gc
import inspect
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..runtime.guard import MISSING
from ..subclass import subclass
from .reads import Reads
from .sizes import FakeShape, Sizes

_ARITHMETIC = """add sub subtract mul multiply div divide true_divide truediv neg reciprocal pow square
    sqrt rsqrt exp sigmoid silu mean sum norm linalg_norm linalg_vector_norm rms_norm"""
_CASTS = "to type type_as float double half bfloat16 contiguous clone tensor"
_RESHAPES = "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze expand expand_as"
_QUESTIONS = """dtype is_floating_point promote_types result_type shape size numel ndim dim device
    is_cuda is_cpu"""
_ALLOWED = frozenset(f"{_ARITHMETIC} {_CASTS} {_RESHAPES} {_QUESTIONS} getitem".split())
_TAKE_SIZES = "view", "reshape", "unflatten", "expand"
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


def _name_of(function: Any) -> str:
    """`mul` for torch.mul, Tensor.mul_, __rmul__ and __imul__. A property has its own name."""
    name: str = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__"):
        return str(getattr(function.__self__, "__name__", name))
    is_variant = name[:3] in ("__r", "__i") and name[3:-2] in _ALLOWED
    return name[3:-2] if is_variant else name.strip("_")


def _is_allowed(function: Any) -> bool:
    return _name_of(function) in _ALLOWED


class Sandbox(TorchFunctionMode):
    """Runs the forward of `kind` with the layer's settings. A row has `row_rank` dimensions. If it
    `is_fixed`, a plan will cover no other sizes for them."""

    def __init__(
        self,
        layer: nn.Module,
        kind: type[nn.Module],
        weight_name: str | None,
        row_rank: int,
        is_fixed: bool,
    ) -> None:
        super().__init__()
        self.weight_name = weight_name
        self.overrides: dict[str, object] = {"training": False}  # the stand-in's own attributes
        self.reads = Reads(kind, _is_allowed, self._refuse)
        self.numbers: set[float] = set()  # that forward has computed with
        self.functions: set[str] = set()
        self.reads_weight = False

        self._layer, self._kind = layer, kind
        self._row_rank, self._is_fixed = row_rank, is_fixed
        self._fakes_gpu = self._records = False
        self._row: tuple[int, ...] = ()
        self._refusal: str | None = None
        self._tensors: dict[int, weakref.ref[Tensor]] = {}
        self._sizes = Sizes(self._refuse)
        self._rows_told: dict[object, tuple[int, ...]] = {}
        self._weight_type = type("Weight", (nn.Parameter,), {"__getattr__": self._ask_weight})
        body = {
            "__getattribute__": lambda stand_in, name: self._read(stand_in, name),
            "__getattr__": lambda stand_in, name: self._read(stand_in, name),  # not a Module's
            "__setattr__": lambda _, name, value: self._refuse(f"it sets `{name}`"),
        }
        self._stand_in: Any = object.__new__(subclass(kind, body))

    def close(self) -> None:
        """The stand-in's class is in a cycle, which would keep the layer's memory."""
        del self._layer

    def _refuse(self, reason: str) -> NoReturn:
        self._refusal = self._refusal or reason  # in case forward catches the exception
        raise Differs(reason)

    def _ask_weight(self, name: str) -> NoReturn:
        if name.startswith("_"):  # as PyTorch itself does
            raise AttributeError(name)
        self._refuse(f"it asks its weight for `{name}`")

    def _read(self, stand_in: Any, name: str) -> Any:
        self.reads_weight |= name == self.weight_name
        if name in self.overrides:
            return self.overrides[name]
        if name == "__class__":
            return type(stand_in)
        of_class = inspect.getattr_static(self._kind, name, None)
        if name not in vars(self._layer) and hasattr(of_class, "__get__") and name != "__dict__":
            self.reads.add_member(name)
            return object.__getattribute__(stand_in, name)
        value = getattr(self._layer, name, MISSING)
        self.reads.add_setting(name, value)
        if value is MISSING:
            raise AttributeError(name)
        return tuple(value) if isinstance(value, list) else value

    def _adopt(self, tensor: Tensor) -> Tensor:
        self._tensors[id(tensor)] = weakref.ref(tensor)
        return tensor

    def _check_argument(self, name: str, value: object) -> None:
        if isinstance(value, Tensor):
            if id(value) not in self._tensors or self._tensors[id(value)]() is not value:
                self._refuse("it uses a tensor from elsewhere")
        elif self._sizes.is_count(value):
            if name not in _TAKE_SIZES:
                self._refuse("it depends on the size of x")
        elif name == "getitem":
            if value is not None and value is not ... and value != slice(None):
                self._refuse("it takes a slice")
        elif isinstance(value, (torch.device, str)):
            if name != "norm" and value is not _CPU and value is not _GPU:
                self._refuse(f"it passes {value!r} to `{name}`")
        elif isinstance(value, float) or type(value) is int:
            self.numbers.add(float(value))

    def _shape_of(self, tensor: Tensor, caller: FrameType) -> FakeShape:
        leading, row = tensor.shape[: -self._row_rank], tuple(tensor.shape[-self._row_rank :])
        # A reshape can move the number of rows to the last dimension, where it varies by probe.
        if self._rows_told.setdefault((caller.f_code, caller.f_lasti, self._row), row) != row:
            self._refuse("it depends on the size of x")
        counts = map(self._sizes.count, leading)
        return FakeShape((*counts, *(row if self._is_fixed else map(self._sizes.width, row))))

    def _actual(self, argument: Any) -> Any:
        """Replaces the fake sizes and devices with the real ones."""
        return _CPU if argument is _GPU else self._sizes.actual(argument)

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        caller, keywords = sys._getframe(1), keywords or {}
        self._sizes.check_conversions(caller)
        name = _name_of(function)
        if name not in _ALLOWED:
            self._refuse(f"it uses `{name}`")
        if torch.is_grad_enabled() != self._records:
            self._refuse("it has gradients of its own")
        given = [*arguments, *keywords.values()]
        for each in _leaves(given):
            self._check_argument(name, each)
        self.functions.add(name)
        if name in ("device", "is_cuda", "is_cpu"):
            device = _GPU if self._fakes_gpu else _CPU
            return device if name == "device" else name == f"is_{device.type}"
        if name in ("shape", "size", "numel"):
            shape = self._shape_of(given[0], caller)
            return shape.numel() if name == "numel" else shape[given[1]] if given[1:] else shape
        arguments = map(self._actual, arguments)
        keywords = {key: self._actual(each) for key, each in keywords.items()}
        result = function(*arguments, **keywords)
        return self._adopt(result) if isinstance(result, Tensor) else result

    def _forward(self, inputs: list[Tensor], weight: Tensor | None) -> Tensor:
        self._records, self._refusal = torch.is_grad_enabled(), None
        if weight is not None and self.weight_name is not None:
            self.overrides[self.weight_name] = self._adopt(weight.as_subclass(self._weight_type))
        arguments = [self._adopt(each) for each in inputs]
        self._row = tuple(inputs[0].shape[-self._row_rank :])
        try:
            self.reads.admit("forward", self._kind.forward)
            with self:
                sys.settrace(self.reads.trace)
                try:
                    y = self._kind.forward(self._stand_in, *arguments)
                finally:
                    sys.settrace(None)
                    self._sizes.check_conversions(None)
        except Exception as error:
            if self._refusal is None:
                raise Fails(f"it raises {type(error).__name__} on a probe: {error}") from error
        finally:
            self.overrides.pop(self.weight_name or "", None)
        if self._refusal is not None:
            raise Differs(self._refusal)
        if not isinstance(y, Tensor):
            raise Differs(f"it returns a {type(y).__name__}")
        return y

    @contextmanager
    def mode(self, training: bool, autocast: bool, fakes_gpu: bool) -> Iterator[None]:
        def enter(training: bool, autocast: bool, fakes_gpu: bool) -> None:
            self.overrides["training"], self._fakes_gpu = training, fakes_gpu
            for device in ("cpu", "cuda"):
                torch.set_autocast_enabled(device, autocast)

        enter(training, autocast, fakes_gpu)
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
