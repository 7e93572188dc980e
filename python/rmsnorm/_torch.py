"""PyTorch tensors, which _native reads through DLPack's exchange functions."""

import functools
from typing import Any

import torch
from torch import Tensor, get_num_threads, preserve_format
from torch import empty_like as torch_empty_like
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from . import _native
from ._library import Library, Queue

_HUGE_OUTPUT = 4 << 20  # bytes; NumPy asks for huge pages from the same size on


class Torch(Library):
    def export(self, array: Any, name: str, writes: bool) -> object:
        if array.requires_grad or forward_ad._current_level >= 0:
            _refuse_to_drop_derivative(array, name)
        if not writes:
            return aligned(array.resolve_neg() if array.is_neg() else array)
        if array.is_neg():
            raise ValueError(f"{name} is a negated view; pass {name}.resolve_neg()")
        increment_version(array)  # so that autograd sees that a saved tensor has changed
        return array

    def empty(self, like: Any, dtype: str | None) -> Any:
        return empty_like(like, getattr(torch, dtype) if dtype else None)

    def queue(self, array: Any) -> Queue | None:
        return queue_of(array)


def empty_like(
    like: Tensor, dtype: torch.dtype | None = None, layout: torch.memory_format | None = None
) -> Tensor:
    """An uninitialized output, which is contiguous unless `layout` says otherwise."""
    keeps_layout = layout is preserve_format or (layout is None and like.is_contiguous())
    if keeps_layout and (dtype is None or dtype is like.dtype):
        made = torch_empty_like(like)  # PyTorch is slow to parse keywords
    else:
        made = torch_empty_like(like, dtype=dtype, memory_format=layout or torch.contiguous_format)
    if made.nbytes >= _HUGE_OUTPUT and made.is_cpu:
        _native.advise_huge_pages(made.data_ptr(), made.nbytes)
    return made


def is_aligned(tensor: Tensor) -> bool:
    """Whether its address is a multiple of its element size. A tensor that maps a safetensors file
    starts wherever the file's header ends, so it may not be."""
    return tensor.layout is not torch.strided or tensor.data_ptr() % tensor.element_size() == 0


def aligned(tensor: Tensor) -> Tensor:
    return tensor if is_aligned(tensor) else tensor.clone()


def queue_of(tensor: Tensor) -> Queue | None:
    if tensor.is_cpu:
        # Each thread has its own OpenMP thread count. This gives a new one set_num_threads' value.
        get_num_threads()
        return None
    if not tensor.is_cuda:
        raise NotImplementedError(f"tensors must be on the CPU or on CUDA, not on {tensor.device}")
    # torch.cuda.current_stream builds an object, which takes about as long as a launch.
    index = tensor.get_device()
    return _cuda_queue(index, torch._C._cuda_getCurrentRawStream(index))


@functools.lru_cache
def _cuda_queue(index: int, stream: int) -> Queue:
    device = torch.device("cuda", index)

    def allocate(size: int) -> tuple[Tensor, int]:
        memory = torch.empty(size, dtype=torch.uint8, device=device)
        return memory, memory.data_ptr()

    return Queue(stream, allocate)


def _refuse_to_drop_derivative(tensor: Tensor, name: str) -> None:
    tracked = tensor.requires_grad and torch.is_grad_enabled()
    tangent = forward_ad.unpack_dual(tensor).tangent  # type: ignore[no-untyped-call]
    if tracked or tangent is not None:
        raise ValueError(
            f"{name} requires a derivative, which this function does not record: "
            "use rmsnorm.torch.rms_norm, torch.no_grad() or detach()"
        )
