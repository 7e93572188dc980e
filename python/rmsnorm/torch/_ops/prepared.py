"""Repeats a call that has run before, without the checks and the choices that led up to it.

On one row, those take several times as long as the norm. But they depend only on:

- the types, dtypes, devices, shapes, strides and dispatch keys of the tensors, whether they require
  gradients, and the dispatch keys of the thread, which show autocast, transforms and tracing;
- the other arguments, such as eps;
- whether gradients are enabled, and whether forward-mode differentiation or any mode is active.

So once a call has gone straight to the C library, we keep it as a *prepared call*. The native module
runs that for any later call that agrees with it in all of the above. It tests the tensors with
dynamo's own guard for them, which is C++ that we can reach without linking to PyTorch.

A function that uses this must pass everything that its result depends on as the arguments:

    y = prepared.run(arguments)
    if y is None:
        operands, options = ...  # the checks and the choices
        y = normalize(operands, options, prepared, arguments)  # which calls prepared.add
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ... import _native
from ..._arrays.torch_tensors import allocator_like, queue_of
from .call import Options, Tensors
from .kernels import library_serves
from .observers import is_observed, may_have_tangents

Arguments = tuple[Any, ...]

# A model makes a few kinds of call in each step. When there are more, the oldest is dropped.
MAX_CALLS = 16
# Preparing takes as long as two calls. So when that would drop another call, we do it only for one
# call in this many, or else a program whose shapes keep changing would be slower for it.
REPLACEMENT_PERIOD = 16

# Should a later PyTorch drop this, no call is prepared, and each is checked in Python instead.
_TensorGuards: Any = getattr(torch._C._dynamo.guards, "TensorGuards", None)
_is_torch_function_mode_enabled = torch._C._is_torch_function_mode_enabled
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_TENSOR_TYPES = frozenset({Tensor, nn.Parameter})
_CONSTANT_TYPES = frozenset({type(None), bool, int, float, str, torch.dtype, torch.memory_format})


class PreparedCalls:
    """The prepared calls of one function. They keep no tensor alive, and threads may share them."""

    def __init__(self) -> None:
        # Those for when gradients are disabled, and those for when they are enabled.
        self._calls: tuple[list[object], list[object]] = [], []
        self._times_full = 0

    def run(self, arguments: Arguments) -> Any:
        """Returns the output, a tuple if there are several, or None if no call suits."""
        if (
            is_dynamo_compiling()
            or _is_torch_function_mode_enabled()
            or _count_dispatch_modes()  # dynamo's guard overlooks the keys of these on purpose
            or forward_ad._current_level >= 0
        ):
            return None
        return _native.run_prepared(self._calls[is_grad_enabled()], arguments)

    def add(
        self,
        arguments: Arguments,
        operands: Tensors,
        options: Options,
        outputs: Mapping[str, Tensor | None],
    ) -> None:
        """Prepares the call that has just given these outputs, if the C library ran it directly."""
        calls = self._calls[is_grad_enabled()]
        if len(calls) >= MAX_CALLS:
            self._times_full += 1
            if self._times_full % REPLACEMENT_PERIOD:
                return
        if not _may_prepare(arguments) or is_observed(operands):
            return
        if not operands["x"].is_cpu and not library_serves(operands):
            return
        constants = [... if type(each) in _TENSOR_TYPES else each for each in arguments]
        position_of = {id(each): position for position, each in enumerate(arguments)}
        positions = {name: position_of.get(id(each), -1) for name, each in operands.items()}
        if -1 in positions.values() or len({*positions.values()}) != constants.count(...):
            return  # an operand is a copy, or is given twice, or an argument is not an operand

        guards = _TensorGuards(
            *operands.values(), dynamic_dims_sizes=None, dynamic_dims_strides=None
        )
        allocators: list[tuple[str, Callable[[], object]] | None] = [
            None if output is None else (name, allocator_like(output))
            for name, output in outputs.items()
        ]
        call = _native.prepare_call(
            tuple(constants), positions, guards.check, allocators, options.packed, queue_of
        )
        calls.insert(0, call)
        del calls[MAX_CALLS:]


def _may_prepare(arguments: Arguments) -> bool:
    """Whether each argument is a plain tensor or a constant, and no derivative is recorded."""
    if _TensorGuards is None or may_have_tangents():
        return False
    records_gradients = is_grad_enabled()
    for argument in arguments:
        if type(argument) in _TENSOR_TYPES:
            if records_gradients and argument.requires_grad:
                return False
        elif not _is_constant(argument):
            return False
    return True


def _is_constant(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return type(value) in _CONSTANT_TYPES
