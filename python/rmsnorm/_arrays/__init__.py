"""What the native module needs to know about array libraries.

It reads a plain NumPy array by itself. For any other array, and to allocate an output, it finds the
array's `Library` here. Neither NumPy nor PyTorch is imported until one of its arrays comes.
"""

import functools
from collections.abc import Callable
from typing import Any

from .jax_tracers import JaxTracers
from .library import Library

# DLPack's device types for the CPU, and for host memory that CUDA or ROCm has pinned.
_HOST_DEVICE_TYPES = (1, 3, 11)


def _find_library(array_type: type) -> Library:
    ancestors = {f"{each.__module__}.{each.__name__}" for each in array_type.__mro__}
    if "numpy.ndarray" in ancestors:
        from .numpy_arrays import NumPy

        return NumPy()
    if "torch.Tensor" in ancestors:
        from .torch_tensors import Torch

        return Torch()
    if any(name.startswith("jax.") and name.endswith(".Tracer") for name in ancestors):
        return JaxTracers()
    return Library()


library_of: Callable[[type], Library] = functools.cache(_find_library)


def refuse_mixed_libraries_on_device(array: Any, name: str, x: Any) -> None:
    """Raises TypeError if the array is on a GPU, and is not from the same library as x.

    A call runs on the stream of x's library, so it would race with the other library's work.
    """
    if type(library_of(type(array))) is type(library_of(type(x))):
        return
    if not hasattr(array, "__dlpack_device__"):
        return
    device_type, _ = array.__dlpack_device__()
    if device_type not in _HOST_DEVICE_TYPES:
        raise TypeError(f"{name} is on a device, so it must be from the same array library as x")


@functools.cache
def dtype_name(dtype: object) -> str:
    """The plain name of any library's dtype: "float16" for numpy.float16 or torch.float16."""
    qualified = str(getattr(dtype, "__name__", dtype))
    return qualified.rpartition(".")[-1]
