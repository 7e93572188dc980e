"""RMSNorm on NumPy arrays and DLPack tensors. `rmsnorm.torch` has the PyTorch layers."""

from pathlib import Path

from . import _native
from ._backends import Backend, Device, backends
from ._checking.check import check
from ._checking.check_report import CheckReport, OutputReport
from ._checking.conform import conform
from ._checking.conform_report import ConformReport, Finding
from ._checking.difference import Difference
from ._checking.explain import Explanation, explain
from ._checking.revealing import revealing_inputs
from ._functions import add_rms_norm, rms_norm, rms_norm_backward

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
    "revealing_inputs",
    "rms_norm",
    "rms_norm_backward",
]
__version__: str = _native.version


def get_prefix() -> str:
    """Returns the folder of the C libraries and their SDK, for CMake's CMAKE_PREFIX_PATH."""
    return str(Path(_native.__file__).parent)


def get_include() -> str:
    """Returns the folder to give a compiler's -I, so that it finds <rmsnorm/plugin.h>."""
    return str(Path(get_prefix(), "include"))
