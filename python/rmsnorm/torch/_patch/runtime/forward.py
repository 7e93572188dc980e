"""The forward of a patched layer: our kernels where the plan allows, and otherwise the original."""

import functools
from types import FunctionType
from typing import Any

import torch

PLAN = "_rmsnorm_plan"  # the attribute of a patched layer

# Maps the id of each function that `accelerated` returned to the forward that it wraps. The ids stay
# valid, because the cache of `accelerated` keeps those functions alive.
_originals: dict[int, Any] = {}


def _by_position(names: tuple[str, ...], arguments: tuple[Any, ...], keywords: Any) -> Any:
    """A call's arguments in the order of `names`. If they do not fit those, the result is empty, so
    that the class's own forward runs and raises its own error."""
    if len(arguments) > len(names):
        return ()
    if not keywords:
        return arguments
    later = names[len(arguments) : len(arguments) + len(keywords)]
    return (*arguments, *[keywords[name] for name in later]) if {*later} == {*keywords} else ()


@functools.cache
def accelerated(measured: Any) -> Any:
    """Wraps `measured`, a class's forward, so that it runs the layer's plan where that applies.

    The result is right for any layer, with a plan or without. Another library's wrapper may keep it
    after the layer is unpatched, or after the class gets another forward.
    """
    plan_name, by_position = PLAN, _by_position  # forward will not have this module's globals

    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        plan, y = getattr(self, plan_name, None), None
        if plan is not None and plan.guard.forward is measured and plan.guard.holds(self):
            if len(arguments) == 1 and not keywords:  # the usual call, and the quickest to make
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
    """Undoes `accelerated`, and returns any other function as it is."""
    return _originals.get(id(forward), forward)


class ForwardDescriptor:
    """Our subclass's `forward`. It gives the accelerated function, unless the original class has got
    another forward since it was measured. Then it gives that one.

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
    """Keeps dynamo from compiling the function as a frame of its own, though it still traces it as
    part of a caller. Dynamo's `skip_code` does the same, but takes seconds to import."""
    frames: Any = torch._C._dynamo.eval_frame
    strategy = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    frames.set_code_exec_strategy(function.__code__, strategy)


# All patched classes share this method, so together they would reach its limit on recompilations.
_never_compile_alone(ForwardDescriptor.__get__)
