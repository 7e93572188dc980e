"""The forward of a patched layer: our kernels where its plan applies, or else the original."""

import functools
from types import FunctionType
from typing import Any

import torch

from .plan import PLAN_ATTRIBUTE

# Maps the id of each function that `_patched_forward` has made to the forward that it wraps. The
# ids stay valid, because the cache of `_patched_forward` keeps those functions alive.
_original_forwards: dict[int, Any] = {}


def original_forward(forward: Any) -> Any:
    """The forward that one of ours wraps. Any other function is returned as it is."""
    return _original_forwards.get(id(forward), forward)


@functools.cache
def _patched_forward(measured: Any) -> Any:
    """Wraps `measured`, a class's forward, so that it runs the layer's plan where that applies.

    The result is right for any layer, with a plan or without. Another library's wrapper may keep it
    after the layer is unpatched, or after the class gets another forward.
    """
    # The function will not have this module's globals, so it encloses those that it needs.
    plan_attribute, by_position = PLAN_ATTRIBUTE, _by_position

    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        y = None
        plan: Any = getattr(self, plan_attribute, None)
        guard = getattr(plan, "guard", None)  # a stored plan, which is a dictionary, has none
        if guard is not None and guard.forward is measured and guard.holds(self):
            if len(arguments) == 1 and not keywords:  # the usual call, and the quickest to make
                y = plan.run(self, arguments[0])
            elif positional := by_position(plan.parameter_names, arguments, keywords):
                y = plan.run(self, *positional)
        return measured(self, *arguments, **keywords) if y is None else y

    # Dynamo counts recompilations for each code object, and remembers which sizes vary by its name.
    # So each class gets a code object and a name of its own.
    code = forward.__code__.replace(co_name=f"{measured.__module__}.{measured.__qualname__}")
    # TorchScript reads the source of `measured`, but looks its names up in this function's globals.
    patched = FunctionType(code, measured.__globals__, closure=forward.__closure__)
    _original_forwards[id(patched)] = measured
    return functools.wraps(measured)(patched)


def _by_position(
    names: tuple[str, ...], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Any, ...]:
    """A call's arguments, in the order of the parameters' `names`.

    The result is empty if they do not fit. The class's forward then runs, and raises its own error.
    """
    if len(arguments) > len(names):
        return ()
    if not keywords:
        return arguments
    next_names = names[len(arguments) : len(arguments) + len(keywords)]
    if set(next_names) != set(keywords):
        return ()
    return *arguments, *[keywords[name] for name in next_names]


class ForwardDescriptor:
    """The attribute `forward` of our subclass.

    It gives the patched forward, unless the original class has got another forward since it was
    measured. Then it gives that one. It decides when the method is looked up, and not when it is
    called. So a wrapper that holds the method keeps the formula of that time, as it would without
    `patch`.
    """

    def __init__(self, original_class: Any, measured: Any) -> None:
        self.original_class, self.measured = original_class, measured

    def __set_name__(self, patched_class: Any, name: str) -> None:
        self.patched_class = patched_class
        patched_class._rmsnorm_forward = _patched_forward(self.measured)

    def __get__(self, layer: Any, layer_class: Any) -> Any:
        owner = layer_class if layer is None else layer
        if self.original_class.forward is not self.measured:
            return super(self.patched_class, owner).forward  # type: ignore[misc]
        return owner._rmsnorm_forward  # dynamo can bind a function only by such a look-up


def _never_compile_alone(function: Any) -> None:
    """Keeps dynamo from compiling the function as a frame of its own.

    It still traces it as part of a caller. Dynamo's `skip_code` does the same, but importing that
    takes seconds.
    """
    frames: Any = torch._C._dynamo.eval_frame
    strategy = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    frames.set_code_exec_strategy(function.__code__, strategy)


# All patched classes share this method, so together they would reach its limit on recompilations.
_never_compile_alone(ForwardDescriptor.__get__)
