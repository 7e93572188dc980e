"""NumPy arrays, with the bfloat16 of ml_dtypes."""

import sys
from typing import Any

import numpy as np

from . import _native
from ._arrays import Library, guest

_EXPORTED = frozenset(map(np.dtype, (np.float16, np.float32, np.float64)))


class NumPy(Library):
    def read(self, array: Any, name: str) -> object:
        if type(array) is np.ndarray and array.dtype in _EXPORTED and array.flags.aligned:
            return array
        if not isinstance(array, np.ndarray):
            return guest(array, name).read(array, name)
        array, dtype = _plain(array, name), _native_dtype(array, name)
        return _export(
            array if array.dtype is dtype and array.flags.aligned else array.astype(dtype)
        )

    def write(self, array: Any, name: str) -> object:
        if type(array) is np.ndarray and array.dtype in _EXPORTED and array.flags.aligned:
            return array
        if not isinstance(array, np.ndarray):
            return guest(array, name).write(array, name)
        if array.dtype is not _native_dtype(array, name):
            raise ValueError(f"{name} is {array.dtype.str}, but must have the native byte order")
        if not array.flags.aligned:
            raise ValueError(f"{name} is not aligned for {array.dtype.name}")
        if not array.flags.writeable:
            raise ValueError(f"{name} is read-only")
        return _export(_plain(array, name))

    def empty(self, like: Any, name: str, dtype: str | None, backend: bytes | None) -> Any:
        if dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
            raise TypeError("NumPy has no bfloat16 until ml_dtypes is imported")
        return np.empty(like.shape, dtype or _native_dtype(like, name))

    def adopt(self, result: Any, like: Any) -> Any:
        return result


def _native_dtype(array: np.ndarray[Any, Any], name: str) -> np.dtype[Any]:
    dtype: np.dtype[Any] = array.dtype
    if not dtype.isnative:
        dtype = dtype.newbyteorder("=")
    if dtype not in _EXPORTED and dtype.type.__name__ != "bfloat16":
        raise TypeError(f"{name} is {dtype}, but must be float16, bfloat16, float32 or float64")
    return dtype


def _plain(array: np.ndarray[Any, Any], name: str) -> np.ndarray[Any, Any]:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be ignored")
    return np.asarray(array)


def _export(array: np.ndarray[Any, Any]) -> object:
    return array if array.dtype in _EXPORTED else _native.as_bfloat16(array.view(np.uint16))
