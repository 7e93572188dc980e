"""Copies of a call's inputs, so that a model may change those in place before backward.

Our backward reads the inputs themselves. Most classes save a float32 copy instead, so code such as
`h += f(norm(h))` works with them, and has to go on working once they are patched.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.func import debug_unwrap

from ._observers import is_observed, wrappers_of

Inputs = tuple[Tensor, Tensor | None, Tensor | None]  # x, the weight and the gate
# By the dtypes of those, with None for one that is absent: whether a class's
# backward reads each of the three itself. Its caller cannot change those, so they need no copy.
Saved = dict[tuple[torch.dtype | None, ...], tuple[bool, ...]]

_LAZY_FROM = 256 << 10  # bytes; a smaller tensor is copied in the time that it takes to avoid it
_internals: Any = torch._C


def _dtypes(inputs: Inputs) -> tuple[torch.dtype | None, ...]:
    x, weight, gate = inputs
    return x.dtype, None if weight is None else weight.dtype, None if gate is None else gate.dtype


def find_saved(
    record: Callable[..., Tensor], samples: Iterable[tuple[list[Tensor], Tensor | None]]
) -> Saved:
    """Runs a class's forward on each sample, with x and the gate in need of gradients."""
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
    is_saved: tuple[bool, ...] = False, False, False
    if x.requires_grad and (gate is None or gate.requires_grad):
        is_saved = saved.get(_dtypes(inputs), is_saved)
    elif not _needs_gradient(inputs):
        return inputs
    return (
        x if is_saved[0] else _snapshot(x),
        weight if weight is None or is_saved[1] else weight.clone(),
        gate if gate is None or is_saved[2] else _snapshot(gate),
    )


def _needs_gradient(inputs: Inputs) -> bool:
    """Under vmap, only the tensor inside a wrapper says so."""
    for each in inputs:
        if each is not None and each.requires_grad:
            return True
    if torch.compiler.is_compiling():
        return False
    return any(debug_unwrap(each).requires_grad for each in wrappers_of(inputs))


def _snapshot(tensor: Tensor) -> Tensor:
    """A copy through which gradients flow. A large one shares the memory until either is written."""
    return torch._lazy_clone(tensor) if _may_share_memory(tensor) else tensor.clone()


def _may_share_memory(tensor: Tensor) -> bool:
    """It is the written tensor that moves to new memory, so nothing else may know its address.

    That rules out a GPU, where a captured graph does, and memory that NumPy, DLPack or another
    process can see. An optimizer may know a parameter's, and anyone that of a buffer.
    """
    if is_dynamo_compiling() or type(tensor) is not Tensor:
        return False
    if tensor.numel() * tensor.itemsize < _LAZY_FROM or is_observed((tensor,)):
        return False
    if not tensor.is_cpu or not tensor.requires_grad or isinstance(tensor._base, nn.Parameter):
        return False
    storage = tensor.untyped_storage()
    if not storage.resizable() or storage.is_shared() or storage.nbytes() != tensor.nbytes:
        return False
    owners = 2 if tensor._base is None else 3  # the tensor, `storage`, and the base of a view
    return bool(_internals._storage_Use_Count(storage._cdata) <= owners)


def readable(tensor: Tensor) -> Tensor:
    """For a kernel to read while `tensor` lives. DLPack asks for memory that it may write, for which
    PyTorch would copy what a snapshot shares."""
    if not tensor.is_cpu or not _internals._is_cow_tensor(tensor):
        return tensor
    memory = _internals._construct_storage_from_data_pointer(
        _internals._data_address(tensor), tensor.device, tensor.untyped_storage().nbytes()
    )
    return tensor.new_empty(0).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())
