"""Whether anything in PyTorch would see an operator being called.

A trip through the dispatcher to Python takes longer than many a norm, so a call that nothing would
see goes straight to its kernel. PyTorch has no public way to ask about its modes, hence the private
ones here.
"""

from functools import reduce
from operator import or_

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.func import debug_unwrap
from torch.overrides import has_torch_function

Tensors = tuple[Tensor | None, ...]

_keys_of, _keys_of_thread = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set
_bits_of = torch._C.DispatchKeySet.raw_repr

# All dispatch keys but those of dense tensors, at which our operators have kernels or pass through.
_UNUSUAL_KEYS = ~reduce(
    or_,
    (
        _bits_of(torch._C.DispatchKeySet(getattr(torch.DispatchKey, name)))
        for name in ("CPU", "AutogradCPU", "AutocastCPU", "CUDA", "AutogradCUDA", "AutocastCUDA")
        + ("ADInplaceOrView", "BackendSelect")
    ),
)


def is_observed(tensors: Tensors) -> bool:
    """Whether a compiler, a mode, a transform or an unusual tensor would see a call on these."""
    if is_dynamo_compiling() or has_torch_function(tensors):
        return True
    for tensor in tensors:
        if tensor is not None and _bits_of(_keys_of(tensor)) & _UNUSUAL_KEYS:
            return True
    return _bits_of(_keys_of_thread()) & _UNUSUAL_KEYS != 0


def requires_grad(tensors: Tensors) -> bool:
    for each in tensors:
        if each is not None and each.requires_grad:
            return True
    return False


def wrappers_of(tensors: Tensors) -> tuple[Tensor, ...]:
    """What the transforms of torch.func have put around them, at every level."""
    wrappers = []
    for each in tensors:
        while each is not None and (inner := debug_unwrap(each, recurse=False)) is not each:
            wrappers.append(each)
            each = inner
    return tuple(wrappers)
