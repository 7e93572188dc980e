"""PyTorch as an array library. `rmsnorm.torch` uses the functions here too.

The native module reads a tensor through DLPack's exchange API. That knows nothing of autograd,
negated views or streams, so this module sees to those.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

# These are imported by name because looking them up in `torch` shows in the time of a small call.
from torch import Tensor, get_num_threads, preserve_format
from torch import empty_like as torch_empty_like
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from .. import _native
from .library import Library, Queue

# An output of this many bytes or more gets huge pages. NumPy's own threshold is the same.
_HUGE_OUTPUT_BYTES = 4 << 20


def empty_like(
    like: Tensor, dtype: torch.dtype | None = None, layout: torch.memory_format | None = None
) -> Tensor:
    """Returns an uninitialized output, which is contiguous unless `layout` says otherwise."""
    keeps_layout = layout is preserve_format or (layout is None and like.is_contiguous())
    if keeps_layout and (dtype is None or dtype is like.dtype):
        output = torch_empty_like(like)  # PyTorch is slow to parse keywords, so we avoid them
    else:
        layout = layout or torch.contiguous_format
        output = torch_empty_like(like, dtype=dtype, memory_format=layout)
    if output.nbytes >= _HUGE_OUTPUT_BYTES:
        _advise_huge_pages(output)
    return output


def empty_strided(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Returns an uninitialized output with these strides."""
    output = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    if output.nbytes >= _HUGE_OUTPUT_BYTES:
        _advise_huge_pages(output)
    return output


def allocator_like(output: Tensor) -> Callable[[], Tensor]:
    """Returns a function that allocates further outputs with this one's layout, dtype and device."""
    description = tuple(output.shape), output.stride(), output.dtype
    if output.is_cpu and output.nbytes < _HUGE_OUTPUT_BYTES:
        # Inductor's generated code allocates with this, in under half the time of torch.empty_like.
        guards: Any = torch._C._dynamo.guards
        return functools.partial(guards._empty_strided_cpu, *description)
    return functools.partial(empty_strided, *description, output.device)


def _advise_huge_pages(output: Tensor) -> None:
    if output.is_cpu:
        _native.advise_huge_pages(output.data_ptr(), output.nbytes)


def queue_of(tensor: Tensor) -> Queue | None:
    """Returns PyTorch's current stream on the tensor's GPU, or None for a tensor on the CPU."""
    if tensor.is_cpu:
        # OpenMP keeps a thread count for each calling thread. PyTorch applies set_num_threads to a
        # new thread only when that thread first asks for the count, so we ask.
        get_num_threads()
        return None
    if not tensor.is_cuda:
        raise NotImplementedError(f"tensors must be on the CPU or on CUDA, not on {tensor.device}")
    # torch.cuda.current_stream builds an object, which takes about as long as a kernel launch.
    index = tensor.get_device()
    return _cuda_queue(index, torch._C._cuda_getCurrentRawStream(index))


@functools.lru_cache
def _cuda_queue(device_index: int, stream: int) -> Queue:
    device = torch.device("cuda", device_index)

    def allocate(size: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=device)

    return Queue(stream=stream, allocate=allocate, address_of=Tensor.data_ptr)


def _refuse_to_drop_derivative(tensor: Tensor, name: str) -> None:
    needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
    tangent = forward_ad.unpack_dual(tensor).tangent  # type: ignore[no-untyped-call]
    if needs_gradient or tangent is not None:
        raise ValueError(
            f"{name} requires a derivative, which this function does not record: "
            "use rmsnorm.torch.rms_norm, torch.no_grad() or detach()"
        )


class Torch(Library):
    def export(self, array: Any, name: str, writes: bool) -> object:
        may_have_derivative = array.requires_grad or forward_ad._current_level >= 0
        if may_have_derivative:
            _refuse_to_drop_derivative(array, name)
        if not writes:
            return array.resolve_neg() if array.is_neg() else array
        if array.is_neg():
            raise ValueError(f"{name} is a negated view; pass {name}.resolve_neg()")
        increment_version(array)  # so that autograd notices if it has saved this tensor
        return array

    def realign(self, array: Any) -> Any:
        # A tensor that maps a safetensors file starts wherever the file's header ends.
        return array.clone()

    def empty(self, like: Any, dtype: str | None) -> Any:
        return empty_like(like, getattr(torch, dtype) if dtype else None)

    def empty_strided(self, like: Any, dtype: str | None, strides: list[int]) -> Any:
        element = getattr(torch, dtype) if dtype else like.dtype
        return empty_strided(like.shape, strides, element, like.device)

    queue = staticmethod(queue_of)  # a method that called it would show in a small call's time
