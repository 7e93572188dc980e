"""The custom operators rmsnorm::forward and rmsnorm::backward, and their autograd.

A trip through PyTorch's dispatcher to Python takes longer than many a norm. So
`forward` and `backward` here call the operator only if something would see it: a compiler, a mode,
a transform or an unusual tensor. Otherwise they do what the dispatcher would, directly.

The autograd kernels are our own: torch.library.register_autograd's drops forward-mode tangents.
"""

from collections.abc import Callable
from functools import partial, reduce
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

# Dispatch keys at which our operators have these kernels or none.
_ORDINARY_KEYS = reduce(
    or_,
    (
        torch._C.DispatchKeySet(getattr(torch.DispatchKey, name)).raw_repr()
        for name in ("CPU", "AutogradCPU", "AutocastCPU", "CUDA", "AutogradCUDA", "AutocastCUDA")
        + ("ADInplaceOrView", "BackendSelect")
    ),
)


def _is_observed(*tensors: Tensor | None) -> bool:
    if is_dynamo_compiling() or has_torch_function(tensors):
        return True
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return keys & ~_ORDINARY_KEYS != 0


def forward(x: Tensor, weight: Tensor | None, *options: Any) -> Tensor:
    """The options are those of run_forward."""
    if _is_observed(x, weight):
        return _forward_operator(x, weight, *options)
    return _track_forward(run_forward, options, x, weight)


def backward(x: Tensor, weight: Tensor | None, dy: Tensor, *options: Any) -> Gradients:
    """The options are those of run_backward."""
    if _is_observed(x, weight, dy):
        return _backward_operator(x, weight, dy, *options)
    return _track_backward(run_backward, options, x, weight, dy)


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
        dx, dweight = backward(x, weight, dy, *ctx.options, *ctx.needs_input_grad[2:])
        return None, None, dx, dweight


class RMSNormGradientFunction(torch.autograd.Function):
    """Lets create_graph=True through, and raises if that graph is ever followed."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, options: Options, *tensors: Tensor | None) -> Any:
        return kernel(*tensors, *options)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise NotImplementedError("rmsnorm has no second derivative; torch.nn.RMSNorm has")


def _track(function: Any, kernel: Kernel, options: Options, *tensors: Tensor | None) -> Any:
    """Runs `kernel`, inside `function` if a derivative may be wanted. Neither function has a jvp,
    so each raises if it meets a tangent."""
    recorded = torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)
    if recorded or forward_ad._current_level >= 0:
        return function.apply(kernel, options, *tensors)
    return kernel(*tensors, *options)


_track_forward: Callable[..., Tensor] = partial(_track, RMSNormFunction)
_track_backward: Callable[..., Gradients] = partial(_track, RMSNormGradientFunction)
_library: Any = torch.library.Library("rmsnorm", "DEF")  # type: ignore[no-untyped-call]


def _register(
    schema: str, tensors: int, run: Kernel, fake: Kernel, track: Callable[..., Any]
) -> Any:
    """The schema's first `tensors` arguments are tensors, and the rest are options."""
    name = _library.define(schema, tags=torch.Tag.pt2_compliant_tag)
    operator = getattr(torch.ops.rmsnorm, name).default

    def below_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def autograd(*arguments: Any) -> Any:
        return track(below_autograd, arguments[tensors:], *arguments[:tensors])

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
    _track_forward,
)
_backward_operator: Callable[..., Gradients] = _register(
    "backward(Tensor x, Tensor? weight, Tensor dy, int axis, float eps, float weight_offset,"
    " bool want_dx, bool want_dweight) -> (Tensor?, Tensor?)",
    3,
    run_backward,
    fake_backward,
    _track_backward,
)
