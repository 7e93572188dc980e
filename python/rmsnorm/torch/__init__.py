"""Drop-ins for PyTorch's RMSNorm, and `patch` for the norms of a transformers model."""

from ._layers import RMSNorm, rms_norm
from ._patch import patch

__all__ = ["RMSNorm", "patch", "rms_norm"]
