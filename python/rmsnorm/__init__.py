"""RMSNorm on NumPy arrays and DLPack tensors. `rmsnorm.torch` has the PyTorch layers."""

from pathlib import Path

from . import _native
from ._functions import add_rms_norm, rms_norm, rms_norm_backward
from ._reports import Backend, CheckReport, Device, Difference, OutputReport, backends, check

__all__ = [
    "Backend",
    "CheckReport",
    "Device",
    "Difference",
    "OutputReport",
    "add_rms_norm",
    "backends",
    "check",
    "get_include",
    "get_prefix",
    "rms_norm",
    "rms_norm_backward",
]
__version__: str = _native.version


def get_prefix() -> str:
    """The folder of the C libraries and their SDK, for CMake's CMAKE_PREFIX_PATH."""
    return str(Path(_native.__file__).parent)


def get_include() -> str:
    """The folder to give a compiler's -I, so that it finds <rmsnorm/plugin.h>."""
    return str(Path(get_prefix(), "include"))
