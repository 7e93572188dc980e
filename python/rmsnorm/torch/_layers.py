from collections.abc import Sequence

import torch
from torch import Tensor

from .._functions import Activation, GateOrder
from ._operators import forward

_F32_EPS = torch.finfo(torch.float32).eps
_F64_EPS = torch.finfo(torch.float64).eps


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    gate: Tensor | None = None,
    gate_order: GateOrder = "after",
    gate_activation: Activation = "silu",
    groups: int = 1,
) -> Tensor:
    """torch.nn.functional.rms_norm. As there, eps defaults to float32's for 16-bit inputs too.
    The keywords are those of rmsnorm.rms_norm."""
    shape = tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"normalized_shape is {list(shape)}, but must be the last one or more dimensions of "
            f"the input's shape {list(input.shape)}"
        )
    if weight is not None and weight.shape != shape:
        raise RuntimeError(
            f"weight has shape {list(weight.shape)}, but normalized_shape is {list(shape)}"
        )
    if eps is None:
        eps = _F64_EPS if input.dtype == torch.float64 else _F32_EPS
    options = -len(shape), eps, 0.0, None, input.dtype
    gating = groups, gate_order, gate_activation
    if gate is None and gating == (1, "after", "silu"):
        return forward((input, weight), options)
    return forward((input, weight, gate), gating + options)


class RMSNorm(torch.nn.RMSNorm):
    """torch.nn.RMSNorm, with its arguments, attributes and state dict."""

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def _get_name(self) -> str:
        return "rmsnorm." + type(self).__name__
