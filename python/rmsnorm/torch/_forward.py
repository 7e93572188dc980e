"""The forward of a patched layer: our kernels where the plan allows, and otherwise the original."""

import functools
from types import FunctionType
from typing import Any

import torch

PLAN = "_rmsnorm_plan"  # the attribute of a patched layer

_originals: dict[int, Any] = {}  # by the id of what `accelerated` made of each, and keeps


def _by_position(names: tuple[str, ...], arguments: tuple[Any, ...], keywords: Any) -> Any:
    """Nothing if they do not fit the names, so that the class raises its own error."""
    later = names[len(arguments) : len(arguments) + len(keywords)]
    fits = len(arguments) <= len(names) and {*later} == {*keywords}
    return (*arguments, *[keywords[name] for name in later]) if fits else ()


@functools.cache
def accelerated(measured: Any) -> Any:
    """A function that does what `measured` does on any layer, patched or not.

    A wrapper may keep it after the layer is unpatched, or after the class gets another forward.
    """
    plan_name, by_position = PLAN, _by_position  # forward will not have this module's globals

    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        plan, y = getattr(self, plan_name, None), None
        if plan is not None and plan.guard.forward is measured and plan.guard.holds(self):
            if len(arguments) == 1 and not keywords:
                y = plan.run(self, arguments[0])
            elif given := by_position(plan.arguments, arguments, keywords):
                y = plan.run(self, *given)
        return measured(self, *arguments, **keywords) if y is None else y

    # Dynamo counts recompilations by code object, and remembers which sizes vary by its name.
    code = forward.__code__.replace(co_name=f"{measured.__module__}.{measured.__qualname__}")
    # TorchScript reads the source of `measured`, but looks its names up in this function's globals.
    made = FunctionType(code, measured.__globals__, closure=forward.__closure__)
    _originals[id(made)] = measured
    return functools.wraps(measured)(made)


def original_of(forward: Any) -> Any:
    """The function that `accelerated` made this one of. Any other is its own original."""
    return _originals.get(id(forward), forward)


class ForwardDescriptor:
    """Our subclass's `forward`, which is the original class's own whenever that has been replaced.

    It decides when the method is looked up, and not when it is called. So a wrapper that holds the
    method keeps the formula of that time, as it would without `patch`.
    """

    def __init__(self, original: Any, measured: Any) -> None:
        self.original, self.measured = original, measured

    def __set_name__(self, ours: Any, name: str) -> None:
        self.ours = ours
        ours._rmsnorm_forward = accelerated(self.measured)

    def __get__(self, layer: Any, kind: Any) -> Any:
        owner = kind if layer is None else layer
        if self.original.forward is not self.measured:
            return super(self.ours, owner).forward  # type: ignore[misc]
        return owner._rmsnorm_forward  # dynamo can bind a function only by such a look-up


def _never_compile_alone(function: Any) -> None:
    """Dynamo still traces it as part of a caller. Its own `skip_code` takes seconds to import."""
    frames: Any = torch._C._dynamo.eval_frame
    strategy = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    frames.set_code_exec_strategy(function.__code__, strategy)


# Otherwise the classes of all compiled layers would count towards its one limit on recompilations.
_never_compile_alone(ForwardDescriptor.__get__)
