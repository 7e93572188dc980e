"""Copies of a call's inputs, so that a model may change those in place before backward.

Our backward reads the inputs themselves. Most classes save a float32 copy instead, so code such as
`h += f(norm(h))` works with them, and has to go on working once they are patched.

The copies are real ones. `torch._lazy_clone` would make the caller's own tensor copy-on-write: that
tensor then moves to another address when it is next written, and two threads that write to different
parts of it can lose a write or raise.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.func import debug_unwrap

from ..._ops.observers import requires_grad, wrappers_of

Inputs = tuple[Tensor, Tensor | None, Tensor | None]  # x, the weight and the gate
# Maps the dtypes of the inputs to whether the class saves each input itself for backward. Autograd
# already forbids changing such an input, so we need no copy of it. An absent input has dtype None.
Saved = dict[tuple[torch.dtype | None, ...], tuple[bool, ...]]


def _dtypes(inputs: Inputs) -> tuple[torch.dtype | None, ...]:
    x, weight, gate = inputs
    return x.dtype, None if weight is None else weight.dtype, None if gate is None else gate.dtype


def find_saved(
    record: Callable[..., Tensor], samples: Iterable[tuple[list[Tensor], Tensor | None]]
) -> Saved:
    """Notes which inputs `record`, a class's forward, saves for backward on each sample.

    A sample is the arguments (x, and perhaps a gate) and the weight.
    """
    saved: Saved = {}
    for arguments, weight in samples:
        kept: list[Tensor] = []
        arguments = [each.clone().requires_grad_() for each in arguments]
        with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: torch.empty(0)):
            record(arguments, weight)
        addresses = {each.data_ptr() for each in kept}
        kept.clear()  # each tensor's graph refers to this list
        inputs = arguments[0], weight, arguments[1] if arguments[1:] else None
        saved[_dtypes(inputs)] = tuple(t is not None and t.data_ptr() in addresses for t in inputs)
    return saved


def to_save(inputs: Inputs, saved: Saved) -> Inputs:
    """x, the weight and the gate, with a copy of each that the class lets its caller change."""
    x, weight, gate = inputs
    saves_x = saves_weight = saves_gate = False
    if _is_like_the_samples(x) and (gate is None or _is_like_the_samples(gate)):
        saves_x, saves_weight, saves_gate = saved.get(_dtypes(inputs), (False, False, False))
    elif not _needs_gradient(inputs):
        return inputs
    return (
        x if saves_x else x.clone(),
        weight if weight is None or saves_weight else weight.clone(),
        gate if gate is None or saves_gate else gate.clone(),
    )


def _is_like_the_samples(tensor: Tensor) -> bool:
    """A class may save less of any other tensor, or only the copy that a reshape makes of it."""
    return tensor.requires_grad and tensor.layout is torch.strided and tensor.is_contiguous()


def _needs_gradient(inputs: Inputs) -> bool:
    """Under vmap, `requires_grad` is set only on the tensor inside a wrapper."""
    if requires_grad(inputs):
        return True
    if torch.compiler.is_compiling():
        return False
    return any(debug_unwrap(each).requires_grad for each in wrappers_of(inputs))
