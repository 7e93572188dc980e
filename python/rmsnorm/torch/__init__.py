"""Drop-ins for PyTorch's RMSNorm, layers with models' conventions, and `patch` for a whole model."""

import torch

if torch.__version__ < "2.10.0a0":
    raise ImportError(f"rmsnorm.torch needs PyTorch 2.10 or later, and this is {torch.__version__}")

from . import _migrations
from ._functional import rms_norm
from ._layers import ModelRMSNorm, RMSNorm
from ._ops.operators import decompositions
from ._patch.model import patch, unpatch

_migrations.install()

__all__ = ["ModelRMSNorm", "RMSNorm", "decompositions", "patch", "rms_norm", "unpatch"]
