"""Tells whether anything in PyTorch would see an operator being called.

A trip through the dispatcher and back into Python takes longer than a small norm does, so a call
that nothing observes goes straight to its kernel. PyTorch has no public way to ask which modes are
active, which is why this module reads its private dispatch keys.
"""

from functools import reduce
from operator import or_

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.func import debug_unwrap
from torch.overrides import has_torch_function_unary

from .call import Tensors

_keys_of_tensor = torch._C._dispatch_keys
_keys_of_thread = torch._C._dispatch_tls_local_include_set
_as_bits = torch._C.DispatchKeySet.raw_repr

# The dispatch keys of an ordinary dense tensor. At each of them, our operators either run the
# kernel that a direct call would run or pass straight through. Any other key belongs to an
# observer.
_ORDINARY_KEYS = (
    "CPU",
    "CUDA",
    "AutogradCPU",
    "AutogradCUDA",
    "AutocastCPU",
    "AutocastCUDA",
    "ADInplaceOrView",
    "BackendSelect",
)
_ORDINARY_BITS = reduce(
    or_,
    (_as_bits(torch._C.DispatchKeySet(getattr(torch.DispatchKey, key))) for key in _ORDINARY_KEYS),
)
_OBSERVER_BITS = (2**64 - 1) ^ _ORDINARY_BITS  # `~` would give a negative int, which is slower


def is_observed(operands: Tensors) -> bool:
    """Whether a compiler, a mode, a transform or an unusual tensor would see a call on these."""
    if is_dynamo_compiling():
        return True
    bits = _as_bits(_keys_of_thread())
    for tensor in operands.values():
        if has_torch_function_unary(tensor):
            return True
        bits |= _as_bits(_keys_of_tensor(tensor))
    return bits & _OBSERVER_BITS != 0


def may_have_tangents() -> bool:
    """Whether forward-mode differentiation is active. Asking each tensor would be much slower."""
    return forward_ad._current_level >= 0


def any_requires_grad(operands: Tensors) -> bool:
    for tensor in operands.values():  # any() and a generator take three times as long
        if tensor.requires_grad:
            return True
    return False


def transform_wrappers(operands: Tensors) -> list[Tensor]:
    """The tensors that torch.func's transforms have wrapped around the operands, at every level."""
    wrappers = []
    for tensor in operands.values():
        while (inner := debug_unwrap(tensor, recurse=False)) is not tensor:
            wrappers.append(tensor)
            tensor = inner
    return wrappers
