"""Copies of a call's operands, so that a model may change those in place before backward.

Our backward reads the operands themselves. Most classes save a float32 copy instead, so code such as
`h += f(norm(h))` works with them, and has to go on working once they are patched. Where a class saves
an operand itself, autograd already forbids changing it, and we need no copy.

The copies are real ones. `torch._lazy_clone` would make the caller's own tensor copy-on-write: that
tensor then moves to another address when it is next written, and two threads that write to different
parts of it can lose a write or raise.
"""

import torch
from torch import strided
from torch.func import debug_unwrap

from ..._ops.call import BROADCAST, Tensors
from ..._ops.observers import any_requires_grad, transform_wrappers

Signature = tuple[tuple[str, torch.dtype], ...]  # the name and the dtype of each operand
# For each signature that was measured, the names of the operands that the class saves themselves.
SavedOperands = dict[Signature, tuple[str, ...]]


def signature_of(operands: Tensors) -> Signature:
    return tuple([(name, operand.dtype) for name, operand in operands.items()])


def with_snapshots(operands: Tensors, saved_operands: SavedOperands) -> Tensors:
    """The operands, with a copy in place of each that the class lets its caller change."""
    saved_by_class: tuple[str, ...] = ()
    if _are_as_measured(operands):
        saved_by_class = saved_operands.get(signature_of(operands), ())
        if len(saved_by_class) == len(operands):
            return operands
    elif not _needs_gradient(operands):
        return operands
    return {
        name: operand if name in saved_by_class else operand.clone()
        for name, operand in operands.items()
    }


def _are_as_measured(operands: Tensors) -> bool:
    """We measured with contiguous inputs that need gradients.

    Of any other input, a class may save nothing, or only the copy that a reshape makes of it.
    """
    for name, operand in operands.items():
        if name in BROADCAST:
            continue
        if not (operand.requires_grad and operand.layout is strided and operand.is_contiguous()):
            return False
    return True


def _needs_gradient(operands: Tensors) -> bool:
    if any_requires_grad(operands):
        return True
    if torch.compiler.is_compiling():
        return False
    # Under vmap, `requires_grad` is set only on the tensor inside a wrapper.
    return any(debug_unwrap(wrapper).requires_grad for wrapper in transform_wrappers(operands))
