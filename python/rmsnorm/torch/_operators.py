"""The custom operators rmsnorm::forward and rmsnorm::backward, and their autograd. Beside
them, gated_forward and gated_backward also take a gate and groups.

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

from ._kernels import (
    Gradients,
    fake_backward,
    fake_forward,
    run_backward,
    run_forward,
    run_gated_backward,
    run_gated_forward,
)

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


def forward(tensors: Tensors, options: Options) -> Tensor:
    """x and the weight, and a gate or None for gated_forward. The options are its schema's."""
    operator, run = _FORWARDS[len(tensors)]
    y: Tensor = (
        operator(*tensors, *options)
        if _is_observed(tensors)
        else _track(RMSNormFunction, run, options, tensors)
    )
    return y


def backward(tensors: Tensors, options: Options) -> Gradients:
    """The tensors are forward's, then dy."""
    operator, run = _BACKWARDS[len(tensors)]
    gradients: Gradients = (
        operator(*tensors, *options)
        if _is_observed(tensors)
        else _track(RMSNormGradientFunction, run, options, tensors)
    )
    return gradients


class RMSNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, options: Options, *tensors: Tensor | None) -> Any:
        ctx.save_for_backward(*tensors)
        ctx.options = options[:-2]  # gradients ignore the roundings
        return kernel(*tensors, *options)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        options = ctx.options + ctx.needs_input_grad[2:]
        return None, None, *backward((*ctx.saved_tensors, dy), options)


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


def _register(
    schema: str, run: Kernel, fake: Kernel, function: Any
) -> dict[int, tuple[Kernel, Kernel]]:
    """The schema's tensors come before its options. Gives the operator by their number."""
    tensors = schema.partition("->")[0].count("Tensor")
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
    return {tensors: (operator, run)}


_GATING = "int groups, str gate_order, str gate_activation"
_NORM = "int axis, float eps, float weight_offset"
_ROUNDINGS = "ScalarType? early_rounding, ScalarType dtype"

_FORWARDS = _register(
    f"forward(Tensor x, Tensor? weight, {_NORM}, {_ROUNDINGS}) -> Tensor",
    run_forward,
    fake_forward,
    RMSNormFunction,
) | _register(
    f"gated_forward(Tensor x, Tensor? weight, Tensor? gate, {_GATING}, {_NORM}, {_ROUNDINGS})"
    " -> Tensor",
    run_gated_forward,
    fake_forward,
    RMSNormFunction,
)
_BACKWARDS = _register(
    f"backward(Tensor x, Tensor? weight, Tensor dy, {_NORM}, bool want_dx, bool want_dweight)"
    " -> (Tensor?, Tensor?)",
    run_backward,
    partial(fake_backward, 2),
    RMSNormGradientFunction,
) | _register(
    f"gated_backward(Tensor x, Tensor? weight, Tensor? gate, Tensor dy, {_GATING}, {_NORM},"
    " bool want_dx, bool want_dweight, bool want_dgate) -> (Tensor?, Tensor?, Tensor?)",
    run_gated_backward,
    partial(fake_backward, 3),
    RMSNormGradientFunction,
)
