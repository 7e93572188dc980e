"""The public layers: `RMSNorm` replaces PyTorch's, and `ModelRMSNorm` those of model families."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from ._functional import checked_operands, rms_norm
from ._migrations import upgrade_rms_norm
from ._ops.call import LAYER_DEFAULTS, LayerOptions, Options, Tensors, check_layer_options
from ._ops.conventions import CONVENTIONS, float32_rules, options_for_convention
from ._ops.dispatch import add_and_normalize, normalize_or_compose


class RMSNorm(nn.RMSNorm):
    """torch.nn.RMSNorm, with its arguments, attributes and state dict."""

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def __repr__(self) -> str:
        """Shows whose layer it is. `_get_name` stays, since other libraries find norms by it."""
        return "rmsnorm." + super().__repr__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if type(self) is RMSNorm:
            upgrade_rms_norm(self)


class ModelRMSNorm(nn.Module):
    """A norm that rounds, scales and chooses y's dtype as a family of models does.

    Args:
        normalized_shape: The width, or the trailing dimensions that form a row.
        convention: "plain", "llama", "gemma", "t5", "mamba2" or "qwen3-next".
        eps: Added to the mean square.
        elementwise_affine: Whether there is a weight. It starts at the value that scales by 1.
        **options: `groups`, `gate_order` and `gate_activation`, as in `rmsnorm.rms_norm`, except
            that the default gate order is the convention's. Each becomes an attribute.
    """

    groups: int
    weight: nn.Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        convention: str = "plain",
        eps: float = 1e-6,
        *,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        **options: Unpack[LayerOptions],
    ) -> None:
        super().__init__()
        if convention not in CONVENTIONS:
            raise ValueError(f"convention is {convention!r}, but must be one of {CONVENTIONS}")
        if not isinstance(normalized_shape, Sequence):
            normalized_shape = (normalized_shape,)
        self.normalized_shape = tuple(normalized_shape)
        self.convention = convention
        self.eps = eps

        check_layer_options(options, self.normalized_shape)
        gate_order = options.get("gate_order") or float32_rules(convention).gate_order
        for name, value in {**LAYER_DEFAULTS, **options, "gate_order": gate_order}.items():
            setattr(self, name, value)

        weight = torch.empty(self.normalized_shape, device=device, dtype=dtype)
        self.register_parameter("weight", nn.Parameter(weight) if elementwise_affine else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            nn.init.constant_(self.weight, 1 - float32_rules(self.convention).weight_offset)

    def forward(
        self, x: Tensor, gate: Tensor | None = None, *, residual: Tensor | None = None
    ) -> Any:
        """Returns y. With a residual it returns (y, x + residual), where y is that sum's norm."""
        operands = checked_operands(x, self.weight, gate, self.normalized_shape)
        if residual is None:
            return normalize_or_compose(operands, self._options(operands, x.dtype))
        options = self._options(operands, torch.promote_types(x.dtype, residual.dtype))
        fused = add_and_normalize(operands, residual, options)
        if fused is not None:
            return fused
        total = x + residual
        return ModelRMSNorm.forward(self, total, gate), total

    def _options(self, operands: Tensors, x_dtype: torch.dtype) -> Options:
        weight_dtype = operands["weight"].dtype if "weight" in operands else None
        has_gate, axis = "gate" in operands, -len(self.normalized_shape)
        layer_options = tuple([(name, getattr(self, name)) for name in LAYER_DEFAULTS])
        options = options_for_convention(
            self.convention,
            x_dtype,
            weight_dtype,
            has_gate,
            axis,
            self.eps,
            torch.preserve_format,
            layer_options,
        )
        if options is None:
            raise TypeError(
                f"x has dtype {x_dtype} and the weight {weight_dtype}, but both must be float16, "
                "bfloat16, float32 or float64"
            )
        return options

    def extra_repr(self) -> str:
        groups = f", groups={self.groups}" if self.groups > 1 else ""
        return f"{self.normalized_shape}, {self.convention!r}, eps={self.eps}{groups}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A layer that was stored before an option existed gets that option's default."""
        super().__setstate__(LAYER_DEFAULTS | state)  # type: ignore[no-untyped-call]
