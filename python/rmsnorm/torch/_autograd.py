"""Derivatives. The first in reverse mode is a kernel's, and all others are the formula's.

The operators' autograd kernels are our own, since torch.library.register_autograd's drop tangents.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._torch import empty_like
from . import _formula, _kernels, _operators
from ._calls import Backward, Forward, Gradients, tensors_of
from ._observers import Tensors, is_observed, is_transformed


@dataclass(slots=True)
class _Step:
    """A call whose tensors travel beside it, where autograd and the transforms can replace them."""

    kernel: Callable[[Any], Any]
    call: Any
    names: tuple[str, ...]

    def given(self, tensors: Tensors) -> Any:
        return self.call._replace(**dict(zip(self.names, tensors, strict=True)))

    def pullback(self, formula: Callable[[Any], Gradients], tensors: Tensors) -> tuple[Any, ...]:
        """torch.func.vjp, with the inputs and the outputs that are not None, by position."""

        def outputs(inputs: dict[int, Tensor]) -> dict[int, Tensor]:
            return _present(formula(self.given(tuple(map(inputs.get, range(len(tensors)))))))

        return torch.func.vjp(outputs, _present(tensors))

    def push(self, formula: Callable[[Any], Gradients], tensors: Tensors, tangents: Tensors) -> Any:
        """The transpose of the pullback: torch.func.jvp cannot run inside a dual level."""
        outputs, pull = self.pullback(formula, tensors)
        push = torch.func.vjp(pull, {i: torch.zeros_like(each) for i, each in outputs.items()})[1]
        return push((_present(tangents),))[0]

    def backward(self, saved: Tensors, dy: Tensor, wanted: tuple[bool, ...]) -> Backward:
        """Gradients ignore the roundings."""
        x, weight, gate = saved
        arguments: Any = x, weight, dy, *self.call[2:5], *wanted, gate, *self.call[9:]
        return Backward(*arguments)


def _present(tensors: Tensors) -> dict[int, Tensor]:
    return {index: each for index, each in enumerate(tensors) if each is not None}


class _Function(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(step: _Step, *tensors: Tensor | None) -> Any:
        return step.kernel(step.given(tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.step = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])


class RMSNormFunction(_Function):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return None, *backward(ctx.step.backward(ctx.saved_tensors, dy, ctx.needs_input_grad[1:]))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        def unrounded(call: Forward) -> Gradients:
            return (_formula.forward(call._replace(early_rounding=None)),)

        return ctx.step.push(unrounded, ctx.saved_tensors, tangents)[0]


class RMSNormGradientFunction(_Function):
    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        pulled = ctx.step.pullback(_formula.backward, ctx.saved_tensors)[1](_present(gradients))[0]
        return None, *map(pulled.get, range(4))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        return tuple(
            map(ctx.step.push(_formula.backward, ctx.saved_tensors, tangents).get, range(3))
        )


class AddRMSNormFunction(torch.autograd.Function):
    """Only for calls that nothing observes, and that have no tangents."""

    @staticmethod
    def forward(ctx: Any, step: _Step, residual: Tensor, *tensors: Any) -> tuple[Tensor, Tensor]:
        y, total = _add_forward(step.given(tensors), residual)
        ctx.step = step
        ctx.save_for_backward(total, *tensors[1:])
        ctx.set_materialize_grads(False)
        return y, total

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dsum: Tensor | None) -> Gradients:
        if dy is None:
            return None, dsum, dsum, None, None
        call = ctx.step.backward(ctx.saved_tensors, dy, (True, *ctx.needs_input_grad[3:]))
        if is_observed((dy, dsum)) or torch.is_grad_enabled() or _has_tangents():
            dx, dweight, dgate = backward(call)
            dx = dx if dsum is None else dx + dsum
        else:
            dx, dweight, dgate = _kernels.backward(call, dsum)
        return None, dx, dx, dweight, dgate


def _has_tangents() -> bool:
    """Whether any tensor may. Asking each one takes longer than a row does."""
    return forward_ad._current_level >= 0


def _is_recorded(tensors: Tensors) -> bool:
    return torch.is_grad_enabled() and any(
        each is not None and each.requires_grad for each in tensors
    )


def _forward_step(kernel: Callable[[Forward], Tensor], call: Any) -> _Step:
    return _Step(kernel, call._replace(x=None, weight=None, gate=None), ("x", "weight", "gate"))


def _run_forward(kernel: Callable[[Forward], Tensor], call: Forward, always: bool = False) -> Any:
    tensors = call.x, call.weight, call.gate
    if always or _is_recorded(tensors) or _has_tangents():
        return RMSNormFunction.apply(_forward_step(kernel, call), *tensors)
    return kernel(call)


def _run_backward(kernel: Callable[[Backward], Gradients], call: Any, always: bool = False) -> Any:
    tensors = call.x, call.weight, call.dy, call.gate
    if always or _is_recorded(tensors) or _has_tangents():
        names = "x", "weight", "dy", "gate"
        step = _Step(kernel, call._replace(**dict.fromkeys(names)), names)
        return RMSNormGradientFunction.apply(step, *tensors)
    return kernel(call)


def unobserved_forward(call: Forward) -> Tensor:
    y: Tensor = _run_forward(_kernels.forward, call)
    return y


def observed_forward(call: Forward) -> Tensor:
    """A transform takes an autograd.Function only from outside the dispatcher."""
    if torch.compiler.is_compiling() or not is_transformed((call.x, call.weight, call.gate)):
        return _operators.forward(call)
    y: Tensor = _run_forward(_operators.forward, call, always=True)
    return y


def backward(call: Backward) -> Any:
    tensors = call.x, call.weight, call.dy, call.gate
    if not is_observed(tensors):
        return _run_backward(_kernels.backward, call)
    if torch.compiler.is_compiling() or not is_transformed(tensors):
        return _operators.backward(call)
    return _run_backward(_operators.backward, call, always=True)


def _add_forward(call: Forward, residual: Tensor) -> tuple[Tensor, Tensor]:
    total = empty_like(
        call.x, torch.promote_types(call.x.dtype, residual.dtype), call.memory_format
    )
    return _kernels.forward(call, residual, total), total


def unobserved_add_forward(call: Forward, residual: Tensor) -> Any:
    tensors = residual, call.x, call.weight, call.gate
    if _has_tangents():
        total = call.x + residual
        return unobserved_forward(call._replace(x=total)), total
    if _is_recorded(tensors):
        return AddRMSNormFunction.apply(_forward_step(_kernels.forward, call), *tensors)
    return _add_forward(call, residual)


def _autograd_kernel(run: Any, operator: Any, formula: Any) -> Callable[[Any], Any]:
    def below_autograd(call: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(call)

    def kernel(call: Any) -> Any:
        """A transform gets here from a compiled or exported graph."""
        transformed = is_transformed(tuple(tensors_of(call).values()))
        return formula(call) if transformed else run(below_autograd, call)

    return kernel


for _operator, _kernel in _operators.by_operator(
    _autograd_kernel(_run_forward, _operators.forward, _formula.forward),
    _autograd_kernel(_run_backward, _operators.backward, _formula.backward),
).items():
    _operators.library.impl(_operator, _kernel, "Autograd")
