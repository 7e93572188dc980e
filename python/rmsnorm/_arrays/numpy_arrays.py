"""NumPy as an array library, with the bfloat16 of ml_dtypes.

The native module reads plain arrays by itself, so `export` sees only the unusual ones: subclasses,
bfloat16, unaligned or byte-swapped memory, and those that are about to be refused.
"""

import sys
from typing import Any

import numpy as np

from .library import Library

_SUPPORTED_DTYPES = frozenset(("float16", "bfloat16", "float32", "float64"))


class NumPy(Library):
    def export(self, array: Any, name: str, writes: bool) -> object:
        # The first test keeps a plain array from importing numpy.ma, which is slow.
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be ignored; pass its data")
        array = np.asarray(array)
        dtype = array.dtype
        if dtype.type.__name__ not in _SUPPORTED_DTYPES:
            raise TypeError(f"{name} is {dtype}, but must be float16, bfloat16, float32 or float64")
        if dtype.isnative and array.flags.aligned:
            return array
        if not writes:
            return array.astype(dtype.type)  # a copy, which is aligned and in our byte order
        if not dtype.isnative:
            raise ValueError(f"{name} is {dtype.str}, but must have the native byte order")
        raise ValueError(f"{name} is not aligned for {dtype.name}; pass an array from numpy.empty")

    def empty(self, like: Any, dtype: str | None) -> Any:
        return np.empty(like.shape, _dtype_named(dtype) if dtype else like.dtype.type)

    def empty_strided(self, like: Any, dtype: str | None, strides: list[int]) -> Any:
        element = _dtype_named(dtype) if dtype else np.dtype(like.dtype.type)
        return np.ndarray(like.shape, element, strides=[element.itemsize * n for n in strides])


def _dtype_named(name: str) -> Any:
    if name == "bfloat16" and "ml_dtypes" not in sys.modules:
        raise TypeError("NumPy has no bfloat16 until ml_dtypes is imported")
    return np.dtype(name)
