"""What a call needs from an array library. Any that speaks DLPack will do.

NumPy and PyTorch have subclasses, which are quicker and know what DLPack cannot say.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _native

_DTYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_HOST_MEMORY = (1, 3, 11)  # DLPack's CPU, and memory pinned by CUDA or ROCm


class Queue(NamedTuple):
    """Where a library runs its device work. Without one, a call waits for its own."""

    stream: int
    allocate: Callable[[int], object]  # so many bytes of scratch, as a DLPack capsule


class Library:
    """`name` is always the argument's, for messages."""

    def read(self, array: Any, name: str) -> object:
        """The array in a form that _native takes."""
        if type(library_of(type(array))) is not Library:
            return guest(array, name).read(array, name)
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"{name} must be a NumPy array or a DLPack tensor, not {type(array).__name__}"
            )
        try:
            return array.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # it predates DLPack 1.0
            return array.__dlpack__()

    def write(self, array: Any, name: str) -> object:
        """The same, for an array that is about to change."""
        if type(library_of(type(array))) is not Library:
            return guest(array, name).write(array, name)
        capsule = self.read(array, name)
        if not _native.is_versioned(capsule):
            raise ValueError(f"{name} may be immutable: its library's DLPack is too old to say")
        return capsule

    def empty(self, like: Any, name: str, dtype: str | None, backend: bytes | None) -> Any:
        """Packed memory for a result, of `like`'s shape and device, and by default its dtype."""
        return _native.empty_like(self.read(like, name), dtype, backend)

    def adopt(self, result: Any, like: Any) -> Any:
        """Turns the filled result of `empty` into an array of this library."""
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(result)
        package = sys.modules.get(type(like).__module__.partition(".")[0])
        from_dlpack = getattr(package, "from_dlpack", None)
        return from_dlpack(result) if from_dlpack else result

    def queue(self, array: Any) -> Queue | None:
        return None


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


def guest(array: Any, name: str) -> Library:
    """The library of an array that is not from x's. On a GPU the two would race."""
    library = library_of(type(array))
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] not in _HOST_MEMORY:
        raise TypeError(f"{name} is on a device, so it must be from the same array library as x")
    return library


@functools.cache
def dtype_name(dtype: object) -> str | None:
    """One spelling for "bf16", "bfloat16", numpy.float16, torch.float16 and the like."""
    if dtype is None:
        return None
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
    name = _DTYPES.get(name, name)
    if name not in _DTYPES.values():
        raise TypeError(f"the dtype is {dtype}, but must be float16, bfloat16, float32 or float64")
    return name
