"""Arrays of imaginary libraries that have only DLPack to offer. Each wraps a NumPy array."""

import ctypes
import types

import numpy as np
import pytest

# An output must be exported through DLPack 1.0, and these arrays export through NumPy.
needs_dlpack_1 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="this NumPy predates DLPack 1.0"
)

# DLPack's device types.
CPU, CUDA, CUDA_PINNED, VULKAN, CUDA_MANAGED = 1, 2, 3, 7, 13


class Bare:
    """It has nothing but the two methods of DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Standard(Bare):
    """It follows the array API standard."""

    def __array_namespace__(self):
        # Copying shows that the result is complete when it is handed over.
        return types.SimpleNamespace(from_dlpack=lambda it: Standard(np.from_dlpack(it).copy()))


class Legacy(Bare):
    """It predates DLPack 1.0, and so cannot say whether it may be written."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Narrowing(Bare):
    """Like JAX by default, it turns float64 into float32 without a word."""

    def __array_namespace__(self):
        def from_dlpack(result):
            array = np.from_dlpack(result)
            return Narrowing(array.astype("f4") if array.dtype == np.float64 else array.copy())

        return types.SimpleNamespace(from_dlpack=from_dlpack)


class Placed:
    """It lies in host memory, but claims to be on a device of this type and index."""

    def __init__(self, array, device_type=CUDA, index=1):
        self.array, self.device = array, (device_type, index)

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        _device_field_of(capsule)[:] = self.device
        return capsule

    def __dlpack_device__(self):
        return self.device


def _device_field_of(capsule):
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    if "versioned" in repr(capsule):
        tensor = get_pointer(capsule, b"dltensor_versioned") + 32  # past the manager's fields
    else:
        tensor = get_pointer(capsule, b"dltensor")
    return (ctypes.c_int32 * 2).from_address(tensor + 8)  # past the DLTensor's data pointer
