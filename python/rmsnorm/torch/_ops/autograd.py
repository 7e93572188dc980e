"""Derivatives. The first in reverse mode is a kernel's, and all others are the formula's.

The operators' autograd kernels are our own, since torch.library.register_autograd's drop tangents.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..._arrays.torch_tensors import empty_like
from . import formula as _formula
from . import kernels as _kernels
from . import operators as _operators
from .call import Backward, Forward, Gradients
from .observers import Tensors, is_observed, requires_grad, wrappers_of

Kernel = Callable[[Any], Any]


@dataclass(slots=True)
class _Step:
    """A call whose tensors travel beside it, where autograd and the transforms can replace them."""

    kernel: Kernel
    call: Any

    @classmethod
    def of(cls, kernel: Kernel, call: Any) -> "_Step":
        return cls(kernel, call.given(None, None, None, None))


def _backward_call(call: Forward, saved: Tensors, dy: Tensor, wanted: tuple[bool, ...]) -> Backward:
    """Gradients ignore the roundings."""
    x, weight, gate = saved
    return Backward._make((x, weight, dy, *call[2:5], *wanted, gate, *call[9:]))


class RMSNormFunction(torch.autograd.Function):
    """Outside torch.func. With a setup_context, each call would take three times as long."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, call: Forward, *inputs: Tensor | None) -> Any:
        ctx.call = call.given(None, None, None)
        x = call.x  # most classes save a copy, and so take a tensor from inference mode
        ctx.save_for_backward(x.clone() if x.is_inference() else x, *inputs[1:])
        return kernel(call)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        call = _backward_call(ctx.call, ctx.saved_tensors, dy, ctx.needs_input_grad[2:])
        return None, None, *backward(call)


class _Function(torch.autograd.Function):
    """In the form that torch.func takes."""

    generate_vmap_rule = True

    @staticmethod
    def forward(step: _Step, *tensors: Tensor | None) -> Any:
        return step.kernel(step.call.given(*tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.call = inputs[0].call
        ctx.save_for_backward(*inputs[1:])


class TransformedFunction(_Function):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        call = _backward_call(ctx.call, ctx.saved_tensors, dy, ctx.needs_input_grad[1:])
        return None, *backward(call)


class RMSNormGradientFunction(_Function):
    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        def present(tensors: Tensors) -> dict[int, Tensor]:
            return {index: each for index, each in enumerate(tensors) if each is not None}

        def formula(inputs: dict[int, Tensor]) -> dict[int, Tensor]:
            return present(_formula.backward(ctx.call.given(*map(inputs.get, range(4)))))

        (pulled,) = torch.func.vjp(formula, present(ctx.saved_tensors))[1](present(gradients))
        return None, *map(pulled.get, range(4))


class TangentFunction(_Function):
    """The kernel's values, with the derivatives of the formula's, which follow the call's inputs.
    A jvp that computed anything would lose the tangents of an outer jvp."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.first_output = 1 + len(inputs[0].call.inputs())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        return *[None] * ctx.first_output, *gradients

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        outputs = tangents[ctx.first_output :]
        return outputs if len(outputs) > 1 else outputs[0]


class AddRMSNormFunction(torch.autograd.Function):
    """Only for calls that nothing observes, and that have no tangents."""

    @staticmethod
    def forward(ctx: Any, call: Forward, residual: Tensor, *inputs: Any) -> tuple[Tensor, Tensor]:
        y, total = _add_forward(call, residual)
        ctx.call = call.given(None, None, None)
        ctx.save_for_backward(total, *inputs[1:])
        ctx.set_materialize_grads(False)
        return y, total

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dsum: Tensor | None) -> Gradients:
        if dy is None:
            return None, dsum, dsum, None, None
        call = _backward_call(ctx.call, ctx.saved_tensors, dy, (True, *ctx.needs_input_grad[3:]))
        if is_observed((dy, dsum)) or torch.is_grad_enabled() or _has_tangents():
            dx, dweight, dgate = backward(call)
            dx = dx if dsum is None else dx + dsum
        else:
            dx, dweight, dgate = _kernels.backward(call, dsum)
        return None, dx, dx, dweight, dgate


def _has_tangents() -> bool:
    """Whether any tensor may. Asking each one takes longer than a row does."""
    return forward_ad._current_level >= 0


def run(kernel: Kernel, call: Forward | Backward, inputs: Tensors, wrappers: Tensors = ()) -> Any:
    """`kernel`, inside the function that its derivatives need, if any. `inputs` are the call's."""
    if _has_tangents():
        composed = (
            [_formula.forward(call)] if isinstance(call, Forward) else _formula.backward(call)
        )
        return TangentFunction.apply(_Step.of(kernel, call), *inputs, *composed)
    if not torch.is_grad_enabled() or not requires_grad(wrappers or inputs):
        return kernel(call)
    if isinstance(call, Backward):
        return RMSNormGradientFunction.apply(_Step.of(kernel, call), *inputs)
    if wrappers:
        return TransformedFunction.apply(_Step.of(kernel, call), *inputs)
    return RMSNormFunction.apply(kernel, call, *inputs)


def through_operator(operator: Kernel, call: Forward | Backward) -> Any:
    """torch.func differentiates an autograd.Function only from outside the dispatcher."""
    wrappers = () if torch.compiler.is_compiling() else wrappers_of(call.inputs())
    if not wrappers or any(map(torch._is_functional_tensor, wrappers)):  # it has no rule for one
        return operator(call)
    return run(operator, call, call.inputs(), wrappers)


def backward(call: Backward) -> Any:
    tensors = call.inputs()
    if is_observed(tensors):
        return through_operator(_operators.backward, call)
    return run(_kernels.backward, call, tensors)


def _add_forward(call: Forward, residual: Tensor) -> tuple[Tensor, Tensor]:
    total = empty_like(
        call.x, torch.promote_types(call.x.dtype, residual.dtype), call.memory_format
    )
    return _kernels.forward(call, residual, total), total


def add_forward(call: Forward, residual: Tensor) -> Any:
    """For a call that nothing observes. None if it may have tangents."""
    tensors = residual, *call.inputs()
    if _has_tangents():
        return None
    if torch.is_grad_enabled() and requires_grad(tensors):
        return AddRMSNormFunction.apply(call, *tensors)
    return _add_forward(call, residual)


def _autograd_kernel(operator: Kernel, formula: Kernel) -> Kernel:
    def below_autograd(call: Forward | Backward) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(call)

    def kernel(call: Forward | Backward) -> Any:
        if wrappers_of(call.inputs()):  # torch.func, around a compiled or an exported graph
            return formula(call)
        return run(below_autograd, call, call.inputs())

    return kernel


for _operator, _kernel in _operators.by_operator(
    _autograd_kernel(_operators.forward, _formula.forward),
    _autograd_kernel(_operators.backward, _formula.backward),
).items():
    _operators.library.impl(_operator, _kernel, "Autograd")
