"""RMSNorm on NumPy arrays and DLPack tensors. `rmsnorm.torch` has the PyTorch layers."""

from pathlib import Path

from . import _native
from ._backends import backends
from ._check import check
from ._conform import ConformReport, Finding, conform
from ._explain import Explanation, explain
from ._functions import add_rms_norm, rms_norm, rms_norm_backward
from ._reports import Backend, CheckReport, Device, Difference, OutputReport

__all__ = [
    "Backend",
    "CheckReport",
    "ConformReport",
    "Device",
    "Difference",
    "Explanation",
    "Finding",
    "OutputReport",
    "add_rms_norm",
    "backends",
    "check",
    "conform",
    "explain",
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
