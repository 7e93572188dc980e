"""What a call asks of an array library, and the answers for one that offers only DLPack."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Queue(NamedTuple):
    """The stream on which a library runs its device work, and that stream's allocator.

    Memory from `allocate` is dropped as soon as the call is enqueued, so the allocator must reuse
    it only for later work on the same stream.
    """

    stream: int  # the native handle, such as a cudaStream_t
    allocate: Callable[[int], Any]  # takes a size in bytes, and returns what owns that memory
    address_of: Callable[[Any], int]  # takes such an owner


class Library:
    """Any array library that offers DLPack.

    NumPy and PyTorch have subclasses, which are quicker, and which handle what DLPack does not
    describe, such as byte order, autograd and streams.
    """

    def export(self, array: Any, name: str, writes: bool) -> object:
        """Returns the array as a NumPy array, a PyTorch tensor or a DLPack capsule.

        `name` is the argument's name, for error messages. If the call `writes` to the array, the
        result must not be a copy.
        """
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"{name} must be a NumPy array or a DLPack tensor, not {type(array).__name__}"
            )
        try:
            return array.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # the library predates DLPack 1.0, which added these keywords
            return array.__dlpack__()

    def realign(self, array: Any) -> Any:
        """Returns a copy of an input whose address is not a multiple of its element size.

        DLPack has no way to copy, so by default the array stays as it is, and is then refused.
        """
        return array

    def empty(self, like: Any, dtype: str | None) -> Any:
        """Returns a packed output with the shape and device of `like`, and by default its dtype.

        If this returns None, the native module allocates the output, and calls `adopt` later.
        """
        return None

    def empty_strided(self, like: Any, dtype: str | None, strides: list[int]) -> Any:
        """Does what `empty` does, but with these strides, which count elements and leave no gap."""
        return None

    def adopt(self, memory: Any, like: Any) -> Any:
        """Turns a finished output, which is a bare DLPack object, into an array such as `like`."""
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(memory)
        package_name, _, _ = type(like).__module__.partition(".")
        from_dlpack = getattr(sys.modules.get(package_name), "from_dlpack", None)
        return from_dlpack(memory) if from_dlpack else memory

    def queue(self, array: Any, /) -> Queue | None:
        """Where to enqueue a call. With None, it runs on the default stream and waits for that."""
        return None
