"""NumPy arrays, with the bfloat16 of ml_dtypes. _native takes the usual ones without asking."""

import sys
from typing import Any

import numpy as np

from ._library import Library

_DTYPES = frozenset(("float16", "bfloat16", "float32", "float64"))


class NumPy(Library):
    def export(self, array: Any, name: str, writes: bool) -> object:
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be ignored")
        array, dtype = np.asarray(array), array.dtype
        if dtype.type.__name__ not in _DTYPES:
            raise TypeError(f"{name} is {dtype}, but must be float16, bfloat16, float32 or float64")
        if dtype.isnative and array.flags.aligned:
            return array
        if not writes:
            return array.astype(dtype.type)
        if dtype.isnative:
            raise ValueError(f"{name} is not aligned for {dtype.name}")
        raise ValueError(f"{name} is {dtype.str}, but must have the native byte order")

    def empty(self, like: Any, dtype: str | None) -> Any:
        if dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
            raise TypeError("NumPy has no bfloat16 until ml_dtypes is imported")
        return np.empty(like.shape, dtype or like.dtype.type)
