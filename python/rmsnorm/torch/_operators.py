"""The custom operators rmsnorm::forward and rmsnorm::backward, and their autograd.

A trip through PyTorch's dispatcher to Python takes longer than many a norm. So
`forward` and `backward` here call the operator only if something would see it: a compiler, a mode,
a transform or an unusual tensor. Otherwise they do what the dispatcher would, directly.

The autograd kernels are our own: torch.library.register_autograd's drops forward-mode tangents.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function

from ._kernels import Gradients, fake_backward, fake_forward, run_backward, run_forward

Kernel = Callable[..., Any]
Options = tuple[Any, ...]
Tensors = tuple[Tensor | None, ...]

_keys_of, _keys_of_thread = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set

# All dispatch keys but those at which our operators have these kernels or none.
_UNUSUAL_KEYS = ~reduce(
    or_,
    (
        torch._C.DispatchKeySet(getattr(torch.DispatchKey, name)).raw_repr()
        for name in ("CPU", "AutogradCPU", "AutocastCPU", "CUDA", "AutogradCUDA", "AutocastCUDA")
        + ("ADInplaceOrView", "BackendSelect")
    ),
)


def _is_observed(tensors: Tensors) -> bool:
    if is_dynamo_compiling() or has_torch_function(tensors):
        return True
    keys = _keys_of_thread().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= _keys_of(tensor).raw_repr()
    return keys & _UNUSUAL_KEYS != 0


def forward(x: Tensor, weight: Tensor | None, options: Options) -> Tensor:
    """The options are those of run_forward."""
    tensors = x, weight
    if _is_observed(tensors):
        return _forward_operator(x, weight, *options)
    y: Tensor = _track(RMSNormFunction, run_forward, options, tensors)
    return y


def backward(x: Tensor, weight: Tensor | None, dy: Tensor, options: Options) -> Gradients:
    """The options are those of run_backward."""
    tensors = x, weight, dy
    if _is_observed(tensors):
        return _backward_operator(x, weight, dy, *options)
    gradients: Gradients = _track(RMSNormGradientFunction, run_backward, options, tensors)
    return gradients


class RMSNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernel: Kernel, options: Options, x: Tensor, weight: Tensor | None
    ) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.options = options[:3]  # axis, eps and weight_offset: gradients ignore the roundings
        return kernel(x, weight, *options)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        dx, dweight = backward(x, weight, dy, ctx.options + ctx.needs_input_grad[2:])
        return None, None, dx, dweight


class RMSNormGradientFunction(torch.autograd.Function):
    """Lets create_graph=True through, and raises if that graph is ever followed."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, options: Options, *tensors: Tensor | None) -> Any:
        return kernel(*tensors, *options)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise NotImplementedError("rmsnorm has no second derivative; torch.nn.RMSNorm has")


def _track(function: Any, kernel: Kernel, options: Options, tensors: Tensors) -> Any:
    """Runs `kernel`, inside `function` if a derivative may be wanted. Neither function has a jvp,
    so each raises if it meets a tangent."""
    recorded = torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)
    if recorded or forward_ad._current_level >= 0:
        return function.apply(kernel, options, *tensors)
    return kernel(*tensors + options)


_library: Any = torch.library.Library("rmsnorm", "DEF")  # type: ignore[no-untyped-call]


def _register(schema: str, tensors: int, run: Kernel, fake: Kernel, function: Any) -> Any:
    """The schema's first `tensors` arguments are tensors, and the rest are options."""
    name = _library.define(schema, tags=torch.Tag.pt2_compliant_tag)
    operator = getattr(torch.ops.rmsnorm, name).default

    def below_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def autograd(*arguments: Any) -> Any:
        return _track(function, below_autograd, arguments[tensors:], arguments[:tensors])

    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, autograd, "Autograd")
    torch.library.register_fake(operator, fake, lib=_library)
    return operator


_forward_operator: Callable[..., Tensor] = _register(
    "forward(Tensor x, Tensor? weight, int axis, float eps, float weight_offset,"
    " ScalarType? early_rounding, ScalarType dtype) -> Tensor",
    2,
    run_forward,
    fake_forward,
    RMSNormFunction,
)
_backward_operator: Callable[..., Gradients] = _register(
    "backward(Tensor x, Tensor? weight, Tensor dy, int axis, float eps, float weight_offset,"
    " bool want_dx, bool want_dweight) -> (Tensor?, Tensor?)",
    3,
    run_backward,
    fake_backward,
    RMSNormGradientFunction,
)
