"""What _native asks about an array: above all, which library it is from."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ._library import Library

_HOST_MEMORY = (1, 3, 11)  # DLPack's CPU, and memory pinned by CUDA or ROCm


def _find_library(array_type: type) -> Library:
    """Imports neither NumPy nor PyTorch before one of their arrays comes."""
    ancestors = {(each.__module__, each.__name__) for each in array_type.__mro__}
    if ("numpy", "ndarray") in ancestors:
        from ._numpy import NumPy

        return NumPy()
    if ("torch", "Tensor") in ancestors:
        from ._torch import Torch

        return Torch()
    return Library()


library_of: Callable[[type], Library] = functools.cache(_find_library)


def check_guest(array: Any, name: str, x: Any) -> None:
    """On a GPU, two libraries would race."""
    is_guest = type(library_of(type(array))) is not type(library_of(type(x)))
    if is_guest and getattr(array, "__dlpack_device__", lambda: (1,))()[0] not in _HOST_MEMORY:
        raise TypeError(f"{name} is on a device, so it must be from the same array library as x")


def adopt(result: Any, like: Any) -> Any:
    """Turns memory that _native allocated into an array of `like`'s library."""
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(result)
    package = sys.modules.get(type(like).__module__.partition(".")[0])
    from_dlpack = getattr(package, "from_dlpack", None)
    return from_dlpack(result) if from_dlpack else result


@functools.cache
def dtype_name(dtype: object) -> str:
    """A name from "bf16", numpy.float16, torch.float16 and the like."""
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
