"""What a call needs from an array library. Any that speaks DLPack will do."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Queue(NamedTuple):
    """Where a library runs its device work. Without one, a call waits for its own."""

    stream: int
    # Gives so many bytes of scratch, as the object that owns them and their address.
    allocate: Callable[[int], tuple[object, int]]


class Library:
    """NumPy and PyTorch have subclasses, which are quicker and know what DLPack cannot say."""

    def export(self, array: Any, name: str, writes: bool) -> object:
        """The array in a form that _native takes. `name` is the argument's, for messages."""
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"{name} must be a NumPy array or a DLPack tensor, not {type(array).__name__}"
            )
        try:
            return array.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # it predates DLPack 1.0
            return array.__dlpack__()

    def empty(self, like: Any, dtype: str | None) -> Any:
        """Packed memory of `like`'s shape and device, and by default its dtype. With None, _native
        allocates it."""
        return None

    def queue(self, array: Any) -> Queue | None:
        return None
