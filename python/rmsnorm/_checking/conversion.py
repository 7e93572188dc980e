"""Moves values between array libraries and devices.

It goes by the methods that an array has, and so works for NumPy, PyTorch, MLX and any library with
the array API. NumPy is imported late, to keep `import rmsnorm` quick.
"""

import copy
from typing import Any


def detached(value: Any) -> Any:
    """Takes a PyTorch tensor out of autograd, and returns any other value as it is."""
    return value.detach() if hasattr(value, "detach") else value


def on_host(value: Any) -> Any:
    """Detaches a PyTorch tensor and moves it to the CPU. Any other value is returned as it is."""
    value = detached(value)
    return value.cpu() if hasattr(value, "cpu") else value


def copy_of(value: Any) -> Any:
    method = getattr(value, "clone", None) or getattr(value, "copy", None)
    return method() if method else copy.copy(value)


def move_axis(array: Any, source: int, destination: int) -> Any:
    """Returns a view, if the array's library has views."""
    import numpy as np

    if hasattr(array, "movedim"):
        return array.movedim(source, destination)
    namespace = np if type(array) is np.ndarray else array.__array_namespace__()
    return namespace.moveaxis(array, source, destination)


def like_or_default(like: Any) -> Any:
    """Returns the user's `like` argument, or its default: an array of NumPy's float32."""
    import numpy as np

    if like is None:
        return np.empty(0, np.float32)
    if not hasattr(like, "shape") or isinstance(like, type):
        raise TypeError(f"like must be an array, such as numpy.empty(0, 'float16'), not {like!r}")
    return like


def convert(values: Any, like: Any) -> Any:
    """Returns a copy of a NumPy array, with the library, device and dtype of `like`."""
    import numpy as np

    if hasattr(like, "new_tensor"):
        return like.new_tensor(values)
    if type(like) is np.ndarray:
        with np.errstate(invalid="ignore"):  # one case holds signalling NaNs
            return values.astype(like.dtype)
    placement = {"device": like.device} if hasattr(like, "device") else {}  # MLX has no `device`
    return like.__array_namespace__().asarray(values.copy(), dtype=like.dtype, **placement)
