"""The public layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._functions import Activation, GateOrder
from ._functional import check_gating, check_shapes, rms_norm, run
from ._ops.call import CONVENTIONS, GATE_ORDERS, RULES, Forward
from ._ops.dispatch import add_and_normalize
from ._patch.runtime.forward import PLAN
from ._patch.swap import patch_loaded


class RMSNorm(nn.RMSNorm):
    """torch.nn.RMSNorm, with its arguments, attributes and state dict."""

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def __repr__(self) -> str:
        """`_get_name` stays PyTorch's, since other libraries find norms by it."""
        return "rmsnorm." + super().__repr__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """0.2.0 moved a torch.nn.RMSNorm to this class, and marked it with an empty plan."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if PLAN in state and type(self) is RMSNorm:
            self.__class__ = nn.RMSNorm  # type: ignore[assignment]
            patch_loaded(self, None)


class ModelRMSNorm(nn.Module):
    """A norm that rounds, scales and chooses y's dtype as a family of models does.

    Args:
        normalized_shape: The width, or the trailing dimensions that form a row.
        convention: "plain", "llama", "gemma", "t5", "mamba2" or "qwen3-next".
        eps: Added to the mean square.
        groups: So many equal parts of a row are each normalized by themselves.
        gate_order: "after" the weight or "before" the norm. By default the convention's.
        gate_activation: "silu" or "sigmoid".
        elementwise_affine: Whether there is a weight. It starts at what scales by 1.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        convention: str = "plain",
        eps: float = 1e-6,
        *,
        groups: int = 1,
        gate_order: GateOrder | None = None,
        gate_activation: Activation = "silu",
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if convention not in CONVENTIONS:
            raise ValueError(f"convention is {convention!r}, but must be one of {CONVENTIONS}")
        is_several = isinstance(normalized_shape, Sequence)
        shape: Any = tuple(normalized_shape) if is_several else (normalized_shape,)  # type: ignore[arg-type]
        self.normalized_shape, self.convention, self.eps = shape, convention, eps
        self.groups, self.gate_activation = groups, gate_activation
        self.gate_order = gate_order or GATE_ORDERS[convention]
        check_gating(shape, groups, self.gate_order, gate_activation)
        weight = torch.empty(shape, device=device, dtype=dtype)
        self.weight: nn.Parameter | None
        self.register_parameter("weight", nn.Parameter(weight) if elementwise_affine else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            offset = RULES[self.convention, torch.float32, torch.float32][0]
            nn.init.constant_(self.weight, 1 - offset)

    def _call(self, x: Tensor, dtype: torch.dtype, gate: Tensor | None) -> Forward:
        weight, shape = self.weight, self.normalized_shape
        check_shapes(x, shape, weight, gate)
        dtypes = dtype, dtype if weight is None else weight.dtype
        if (self.convention, *dtypes) not in RULES:
            raise TypeError(f"x and the weight are {dtypes}, but must be of floating point")
        offset, rounding, y = RULES[(self.convention, *dtypes)]
        norm = -len(shape), self.eps, 0.0 if weight is None else offset, rounding, y
        gating = ("after", "silu") if gate is None else (self.gate_order, self.gate_activation)
        return Forward(x, weight, *norm, torch.preserve_format, gate, self.groups, *gating)

    def forward(
        self, x: Tensor, gate: Tensor | None = None, *, residual: Tensor | None = None
    ) -> Any:
        """y. With a residual, (y, sum), where sum is x + residual and y is its norm."""
        if residual is None:
            return run(self._call(x, x.dtype, gate))
        call = self._call(x, torch.promote_types(x.dtype, residual.dtype), gate)
        fused = add_and_normalize(call, residual)
        if fused is not None:
            return fused
        total = x + residual
        return run(self._call(total, total.dtype, gate)), total

    def extra_repr(self) -> str:
        groups = f", groups={self.groups}" if self.groups > 1 else ""
        return f"{self.normalized_shape}, {self.convention!r}, eps={self.eps}{groups}"
