"""Sees every PyTorch operator that a measured forward calls, before it runs.

It rejects an operator that is not on the allowlist, and a tensor that does not come from the
sample. It answers questions about a tensor's shape and device itself, so that the forward can
neither learn the number of rows nor tell that it is on the CPU.
"""

import gc
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .allowlist import CLAMPS, OPERATORS, operator_name
from .rejection import Reject
from .sizes import DEPENDS_ON_SIZE, CallSite, OpaqueShape, OpaqueSizes, call_site
from .sublayers import Sublayers

# The only devices that the forward is ever told about. We recognize them by identity, so a device
# that it names by itself is rejected.
_CPU, _GPU = torch.device("cpu"), torch.device("cuda", 0)
_TAKE_SIZES = "view", "reshape", "unflatten", "expand"
_KEEP_ALL_ELEMENTS = None, ..., slice(None)  # as indices

Shape = tuple[int, ...]


class Watcher(TorchFunctionMode):
    """The mode under which the forward runs.

    A row is the last `row_rank` dimensions, or else a channel axis. With `has_fixed_row`, the
    forward gets its sizes as plain ints, and otherwise as the opaque widths of `sizes`.
    """

    def __init__(
        self,
        reject: Reject,
        sublayers: Sublayers,
        *,
        row_rank: int,
        has_channel_axis: bool,
        has_fixed_row: bool,
    ) -> None:
        super().__init__()
        self._sublayers, self._has_channel_axis = sublayers, has_channel_axis
        self._reject, self._row_rank, self._has_fixed_row = reject, row_rank, has_fixed_row
        self._sizes = OpaqueSizes(reject)

        # These collect over all runs.
        self.operators_used: set[str] = set()
        self.numbers_used: set[float] = set()  # the Python numbers that were passed to operators
        # A run may clamp once, from below, as the L2 norm does. Samples could miss such a floor, so
        # the caller must account for each of these.
        self.floors_used: set[float] = set()
        self._row_sizes_told: dict[tuple[CallSite, Shape], Shape] = {}

        # These describe the current run.
        self._row_shape: Shape = ()
        self._device = _CPU
        self._records_gradients = self._has_clamped = False
        self._own_tensors: dict[int, weakref.ref[Tensor]] = {}  # the sample's and their results

    def begin_run(self, operands: list[Tensor], *, row_shape: Shape, claims_gpu: bool) -> None:
        self._row_shape = row_shape
        self._device = _GPU if claims_gpu else _CPU
        self._records_gradients = torch.is_grad_enabled()
        self._has_clamped = False
        self._own_tensors = {id(operand): weakref.ref(operand) for operand in operands}

    def end_run(self) -> None:
        self._sizes.check_conversion(operator_caller=None)

    def is_any_tensor_alive(self) -> bool:
        """Whether anything still refers to an operand of the last run, or to one of its results."""
        if all(reference() is None for reference in self._own_tensors.values()):
            return False
        gc.collect()  # slow, so we do it only now; the tensor may merely be in a dead cycle
        return any(reference() is not None for reference in self._own_tensors.values())

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        caller, keywords = sys._getframe(1), keywords or {}
        self._sizes.check_conversion(operator_caller=caller)
        name = operator_name(function)
        self._sublayers.check_none_was_called()
        is_floor = name in CLAMPS and self._note_floor(name, arguments, keywords)
        if name not in OPERATORS or (name in CLAMPS and not is_floor):
            self._reject(f"it uses `{name}`, which is not smooth arithmetic, a cast or a reshape")
        if torch.is_grad_enabled() != self._records_gradients:
            self._reject("it has a backward of its own, or switches autograd on or off")
        given = [*arguments, *keywords.values()]
        for value in _flattened(given):
            self._check_argument(name, value)
        self.operators_used.add(name)

        if name == "device":
            return self._device
        if name in ("is_cuda", "is_cpu"):
            return name == f"is_{self._device.type}"
        if name in ("shape", "size", "numel"):
            tensor, *dim = given
            shape = self._opaque_shape(tensor, caller)
            if name == "numel":
                return shape.numel()
            return shape[dim[0]] if dim else shape

        real_keywords = {key: self._real(value) for key, value in keywords.items()}
        result = function(*map(self._real, arguments), **real_keywords)
        if isinstance(result, Tensor):
            self._own_tensors[id(result)] = weakref.ref(result)
        return result

    def _note_floor(self, operator: str, arguments: Any, keywords: dict[str, Any]) -> bool:
        """Whether the call is this run's first clamp, and has a number as its only bound."""
        if operator == "normalize":
            bounds = {"min": keywords["eps"]}  # PyTorch hands us its options by name
        else:
            bounds = dict(zip(("input", "min", "max"), arguments, strict=False)) | keywords
        floor = bounds.get("min")
        if self._has_clamped or bounds.get("max") is not None or not isinstance(floor, float | int):
            return False
        self._has_clamped = True
        self.floors_used.add(float(floor))
        return True

    def _check_argument(self, operator: str, value: object) -> None:
        if isinstance(value, Tensor):
            reference = self._own_tensors.get(id(value))
            if reference is None or reference() is not value:
                self._reject("it uses a tensor that is neither an argument nor its weight")
        elif self._sizes.is_leading_size(value):
            if operator not in _TAKE_SIZES:
                self._reject(DEPENDS_ON_SIZE)
        elif operator == "getitem":
            if value not in _KEEP_ALL_ELEMENTS:
                self._reject("it takes a part of a tensor")
        elif isinstance(value, (torch.device, str)):
            is_order_of_norm = operator == "norm"  # such as "fro"
            if not is_order_of_norm and value is not _CPU and value is not _GPU:
                self._reject(f"it passes {value!r} to `{operator}`, which may name a device")
        elif isinstance(value, float) or type(value) is int:
            self.numbers_used.add(float(value))

    def _opaque_shape(self, tensor: Tensor, caller: FrameType) -> OpaqueShape:
        shape = tensor.shape
        if self._has_channel_axis:  # a permutation moves it, so we know it only by its size
            row_dims = [dim for dim, size in enumerate(shape) if (size,) == self._row_shape]
        else:
            row_dims = list(range(len(shape))[-self._row_rank :])
        # A reshape can move the number of rows into the sizes that we do not hide. We notice it,
        # because one line of code then gets different answers for the same row shape.
        question, answer = (call_site(caller), self._row_shape), tuple(shape[d] for d in row_dims)
        if self._row_sizes_told.setdefault(question, answer) != answer:
            self._reject(DEPENDS_ON_SIZE)
        row_size = int if self._has_fixed_row else self._sizes.width
        return OpaqueShape(
            row_size(size) if dim in row_dims else self._sizes.leading_size(size)
            for dim, size in enumerate(shape)
        )

    def _real(self, argument: Any) -> Any:
        """Replaces the opaque sizes and the claimed GPU with the real sizes and the CPU."""
        return _CPU if argument is _GPU else self._sizes.revealed(argument)


def _flattened(value: object) -> Iterator[object]:
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from _flattened(item)
    else:
        yield value
