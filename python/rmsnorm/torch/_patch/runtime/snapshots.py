"""Copies of a call's operands, so that a model may change those in place before backward.

Our backward reads the operands themselves. Most classes save a float32 copy instead, so code such
as `h += f(norm(h))` works with them, and has to go on working once they are patched. Where a class
saves an operand itself, autograd already forbids changing it, and we need no copy.

The copies are real ones. `torch._lazy_clone` would make the caller's own tensor copy-on-write: that
tensor then moves to another address when it is next written, and two threads that write to
different parts of it can lose a write or raise.
"""

from collections.abc import Iterable

import torch
from torch import strided
from torch.func import debug_unwrap

from ..._ops.call import BROADCAST, Tensors
from ..._ops.observers import any_requires_grad, transform_wrappers

# The dtypes of a call's operands, in the order x, weight, bias, gate. Absent ones are left out.
Signature = tuple[torch.dtype, ...]
# For each signature that was measured, the operands that the class lets its caller change.
ChangeableOperands = dict[Signature, tuple[str, ...]]


def signature_of(operands: Tensors) -> Signature:
    return tuple([operand.dtype for operand in operands.values()])


def take_snapshots(operands: Tensors, changeable: Iterable[str] | None) -> None:
    """Replaces each operand that the class lets its caller change with a copy.

    `changeable` names those, as measured for the operands' dtypes. It is None if these dtypes were
    not measured, and then every operand is copied if the call needs a gradient.
    """
    for name in operands:
        if name not in BROADCAST:
            # We measured with contiguous inputs that need gradients. Of any other input, a class
            # may save nothing, or only the copy that a reshape makes of it.
            tensor = operands[name]
            if not (tensor.requires_grad and tensor.layout is strided and tensor.is_contiguous()):
                changeable = None
    if changeable is None:
        changeable = tuple(operands) if _needs_gradient(operands) else ()
    for name in changeable:
        operands[name] = operands[name].clone()


def _needs_gradient(operands: Tensors) -> bool:
    if any_requires_grad(operands):
        return True
    if torch.compiler.is_compiling():
        return False
    # Under vmap, `requires_grad` is set only on the tensor inside a wrapper.
    return any(debug_unwrap(wrapper).requires_grad for wrapper in transform_wrappers(operands))
