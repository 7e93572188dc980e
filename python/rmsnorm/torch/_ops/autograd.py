"""Derivatives of every order, in reverse mode and in forward mode.

Values always come from our kernels, and so does the first derivative in reverse mode. Every other
derivative is taken of `formula`. The operators get autograd kernels of our own making, because
those of torch.library.register_autograd drop tangents.

A call is *observed* if a compiler, a mode or a transform would see it: see `observers`. Which
Function a call goes through depends on that, and on the derivatives that it needs:

    RMSNormFunction          forward, in the usual case
    AddRMSNormFunction       forward with a residual, if nothing observes it
    TransformedFunction      forward, under a transform of torch.func
    RMSNormGradientFunction  backward, when it is differentiated in turn
    TangentFunction          either direction, in forward mode

Autograd tracks only the tensors that are direct arguments of a Function. So each Function here
takes the operands' tensors as its last arguments, and keeps their names in `ctx.names`.
"""

from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from . import formula, kernels, operators
from .caching import cached_outside_dynamo
from .call import GRADIENT_OF, Kernel, Options, Tensors
from .observers import any_requires_grad, is_observed, may_have_tangents, transform_wrappers

Gradients = tuple[Tensor | None, ...]


def _saved_operands(ctx: Any) -> Tensors:
    return dict(zip(ctx.names, ctx.saved_tensors))


@cached_outside_dynamo
def _backward_options(
    forward: Options, names: tuple[str, ...], needs_input_grad: tuple[bool, ...]
) -> Options:
    """The options of the backward call that gives autograd the gradients that it needs."""
    needed = compress(names, needs_input_grad[-len(names) :])
    return forward.for_backward(tuple(GRADIENT_OF[name] for name in needed))


def _for_each_argument(ctx: Any, of_operands: list[Tensor | None]) -> Gradients:
    """Puts None before the operands' gradients, once for each argument that is not an operand."""
    return (None,) * (len(ctx.needs_input_grad) - len(of_operands)) + tuple(of_operands)


def _first_derivative(ctx: Any, dy: Tensor) -> Gradients:
    operands = _saved_operands(ctx)
    operands["dy"] = dy
    gradients = backward(operands, _backward_options(ctx.options, ctx.names, ctx.needs_input_grad))
    return _for_each_argument(ctx, [gradients.get(GRADIENT_OF[name]) for name in ctx.names])


class RMSNormFunction(torch.autograd.Function):
    """The usual case: forward, outside torch.func's transforms.

    The transforms need a `setup_context`, with which each call would take three times as long.
    """

    @staticmethod
    def forward(
        ctx: Any, kernel: Kernel, operands: Tensors, options: Options, *tensors: Tensor
    ) -> Tensor:
        ctx.names, ctx.options = (*operands,), options
        # A tensor from inference mode cannot be saved. Most models' classes accept one, because
        # they save a float32 copy of it, so we accept it too.
        if operands["x"].is_inference():
            tensors = tuple((operands | {"x": operands["x"].clone()}).values())
        ctx.save_for_backward(*tensors)
        return kernel(operands, options)["y"]

    backward = staticmethod(_first_derivative)


class AddRMSNormFunction(torch.autograd.Function):
    """Forward with a residual, for calls that nothing observes and that have no tangents.

    Backward is that of a plain norm of the sum, whose gradient x and the residual both receive.
    """

    @staticmethod
    def forward(
        ctx: Any, operands: Tensors, options: Options, residual: Tensor, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        outputs = kernels.forward(operands | {"residual": residual}, options)
        ctx.names, ctx.options = (*operands,), options
        ctx.save_for_backward(*(operands | {"x": outputs["sum"]}).values())
        ctx.set_materialize_grads(False)
        return outputs["y"], outputs["sum"]

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dsum: Tensor | None) -> Gradients:
        gradients = {"dx": dsum} if dy is None else _gradients_of_the_sum(ctx, dy, dsum)
        of_operands = [gradients.get(GRADIENT_OF[name]) for name in ctx.names]
        of_residual = gradients["dx"]
        return _for_each_argument(ctx, [of_residual, *of_operands])


def _gradients_of_the_sum(ctx: Any, dy: Tensor, dsum: Tensor | None) -> Tensors:
    options = _backward_options(ctx.options, ctx.names, ctx.needs_input_grad)
    if "dx" not in options.gradients:  # the residual may need it even though x does not
        options = options.for_backward(("dx", *options.gradients))
    operands = _saved_operands(ctx) | {"dy": dy}
    if dsum is None:
        return backward(operands, options)
    if is_observed({"dy": dy, "dsum": dsum}) or is_grad_enabled() or may_have_tangents():
        gradients = backward(operands, options)  # neither an operator nor a Function takes dsum
        return gradients | {"dx": gradients["dx"] + dsum}
    return kernels.backward(operands | {"dsum": dsum}, options)


@dataclass(frozen=True, kw_only=True)
class _CallWithoutTensors:
    """A call without its tensors, which are passed apart so that torch.func can unwrap them."""

    kernel: Kernel
    names: tuple[str, ...]
    options: Options


class _TransformableFunction(torch.autograd.Function):
    """The base of the Functions that work under torch.func. They return a tuple of outputs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(call: _CallWithoutTensors, *tensors: Tensor) -> tuple[Tensor, ...]:
        operands = dict(zip(call.names, tensors, strict=False))  # TangentFunction passes more
        return tuple(call.kernel(operands, call.options).values())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        call, *tensors = inputs
        ctx.names, ctx.options = call.names, call.options
        ctx.save_for_backward(*tensors)


class TransformedFunction(_TransformableFunction):
    """Forward, under one of torch.func's transforms."""

    backward = staticmethod(_first_derivative)


class RMSNormGradientFunction(_TransformableFunction):
    """Backward, when its own gradients are needed, as for a second derivative."""

    @staticmethod
    def backward(ctx: Any, *of_outputs: Tensor) -> Gradients:
        differentiated = partial(formula.backward, options=ctx.options)
        pull_back = torch.func.vjp(differentiated, _saved_operands(ctx))[1]
        (of_operands,) = pull_back(dict(zip(ctx.options.gradients, of_outputs, strict=True)))
        return _for_each_argument(ctx, [of_operands[name] for name in ctx.names])


class TangentFunction(_TransformableFunction):
    """Either direction, in forward mode. It has the kernel's values and the formula's derivatives.

    The caller computes the formula's outputs and passes them after the operands. This Function then
    only hands their derivatives on. A jvp that computed anything itself would lose the tangents of
    an outer jvp.
    """

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.first_formula_output = len(inputs) - len(output)

    @staticmethod
    def backward(ctx: Any, *of_outputs: Tensor | None) -> Gradients:
        return *[None] * ctx.first_formula_output, *of_outputs

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Gradients:
        return tangents[ctx.first_formula_output :]


def _differentiably(
    kernel: Kernel, operands: Tensors, options: Options, wrappers: list[Tensor] | None = None
) -> Tensors:
    """Runs a kernel of either direction, inside the Function that its derivatives need, if any.

    `wrappers` are the tensors that torch.func has wrapped around the operands.
    """
    is_forward = "dy" not in operands
    formula_outputs: Tensors = {}
    function: Any
    if may_have_tangents():
        function = TangentFunction
        formula_outputs = (formula.forward if is_forward else formula.backward)(operands, options)
    elif not is_grad_enabled() or not _needs_gradient(operands, wrappers):
        return kernel(operands, options)
    elif not is_forward:
        function = RMSNormGradientFunction
    elif wrappers:
        function = TransformedFunction
    else:
        return {"y": RMSNormFunction.apply(kernel, operands, options, *operands.values())}
    call = _CallWithoutTensors(kernel=kernel, names=tuple(operands), options=options)
    results = function.apply(call, *operands.values(), *formula_outputs.values())
    return dict(zip(("y",) if is_forward else options.gradients, results, strict=True))


def _needs_gradient(operands: Tensors, wrappers: list[Tensor] | None) -> bool:
    if wrappers:
        return any(wrapper.requires_grad for wrapper in wrappers)
    return any_requires_grad(operands)


def through_operator(operator: Kernel, operands: Tensors, options: Options) -> Tensors:
    """Runs a call that something observes.

    The operator's own autograd kernel serves, except under torch.func, which can differentiate a
    Function only if that is applied outside the dispatcher.
    """
    wrappers = [] if torch.compiler.is_compiling() else transform_wrappers(operands)
    # torch.func.functionalize has no rule for a Function.
    if not wrappers or any(map(torch._is_functional_tensor, wrappers)):
        return operator(operands, options)
    return _differentiably(operator, operands, options, wrappers)


def forward_unobserved(operands: Tensors, options: Options) -> Tensor:
    """y, for a call that nothing observes. The usual cases take as few steps as they can."""
    if may_have_tangents():
        return _differentiably(kernels.forward, operands, options)["y"]
    if is_grad_enabled() and any_requires_grad(operands):
        y: Tensor = RMSNormFunction.apply(kernels.forward, operands, options, *operands.values())
        return y
    return kernels.forward(operands, options)["y"]


def add_forward_unobserved(
    operands: Tensors, residual: Tensor, options: Options
) -> tuple[Tensor, Tensor]:
    """y and the sum, for a call that nothing observes and that has no tangents."""
    if is_grad_enabled() and (residual.requires_grad or any_requires_grad(operands)):
        y, total = AddRMSNormFunction.apply(operands, options, residual, *operands.values())
        return y, total
    outputs = kernels.forward(operands | {"residual": residual}, options)
    return outputs["y"], outputs["sum"]


def _dbias_is_dy(operands: Tensors, options: Options) -> bool:
    """A bias with a value for each element has dy itself as its gradient, which spares a copy."""
    bias, dy = operands["bias"], operands["dy"]
    return bias.shape == dy.shape and bias.dtype == dy.dtype and options.activation is None


def backward(operands: Tensors, options: Options) -> Tensors:
    if is_observed(operands):
        return through_operator(operators.backward, operands, options)
    if is_grad_enabled() or may_have_tangents():
        return _differentiably(kernels.backward, operands, options)
    if "dbias" in options.gradients and _dbias_is_dy(operands, options):
        others = options.without_dbias
        gradients = kernels.backward(operands, others) if others.gradients else {}
        return gradients | {"dbias": operands["dy"]}
    return kernels.backward(operands, options)


def _autograd_kernel(*, direct: Kernel, operator: Kernel, composed: Kernel) -> Kernel:
    """Makes an operator's kernel for the dispatcher's Autograd key.

    It has three ways to compute a call: `direct` calls the C library, `operator` goes on through
    the dispatcher, and `composed` uses PyTorch's own operators.
    """

    def below_autograd(operands: Tensors, options: Options) -> Tensors:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(operands, options)

    def kernel(operands: Tensors, options: Options) -> Tensors:
        # When a compiled graph runs, nothing is left beneath this key but our own kernel.
        if not is_observed(operands):
            return _differentiably(direct, operands, options)
        # torch.func is differentiating a compiled or exported graph, so no Function can be used.
        if transform_wrappers(operands):
            return composed(operands, options)
        return _differentiably(below_autograd, operands, options)

    return kernel


def register() -> None:
    forward_kernel = _autograd_kernel(
        direct=kernels.forward, operator=operators.forward, composed=formula.forward
    )
    backward_kernel = _autograd_kernel(
        direct=kernels.backward, operator=operators.backward, composed=formula.backward
    )
    for operator in operators.OPERATORS:
        kernel = operator.with_prepared_calls(forward_kernel, backward_kernel)
        operators.library.impl(operator.overload, kernel, "Autograd")
