"""The public layers: `RMSNorm` replaces PyTorch's, and `ModelRMSNorm` those of model families."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from ._functional import rms_norm
from ._migrations import upgrade_rms_norm
from ._ops.call import DEFAULTS, Options, Tensors
from ._ops.conventions import CONVENTIONS, float32_rules, options_for_convention
from ._ops.dispatch import add_and_normalize, normalize_or_compose
from ._ops.keywords import ModelOptions, NormOptions, OptionItems, check_options
from ._ops.prepared import PreparedCalls
from ._ops.shapes import checked_operands

_prepared_calls = PreparedCalls()  # of every ModelRMSNorm


class _Norm(nn.Module):
    """What both layers have beyond a weight: a bias, and options that are attributes.

    A layer is *extended* if it was made with a bias, or got any option but its class's basic ones.
    Only then does it have attributes for the bias and for all options. So a subclass of any other
    layer is free to have a `bias` or an `activation` of its own.
    """

    _OPTION_NAMES: ClassVar[tuple[str, ...]]
    _BASIC_OPTION_NAMES: ClassVar[tuple[str, ...]] = ()
    _is_extended = False
    # The options that are not at their defaults, so that a call need not read every attribute.
    _changed_options: OptionItems = ()

    normalized_shape: tuple[int, ...]
    weight: Any
    bias: nn.Parameter | None
    channel_axis: int | None
    groups: int

    def _add_bias_and_options(
        self, has_bias: bool, options: Mapping[str, Any], device: Any, dtype: torch.dtype | None
    ) -> None:
        if isinstance(has_bias, Tensor):
            raise TypeError("a layer's bias is True or False; it makes the parameter itself")
        check_options(options, self._OPTION_NAMES, self.normalized_shape)
        if has_bias or any(name not in self._BASIC_OPTION_NAMES for name in options):
            self._is_extended = True
            if not hasattr(self, "bias"):
                self.bias = None  # not registered as a parameter, which is slower to look up
        if has_bias:
            self.bias = nn.Parameter(torch.zeros(self.normalized_shape, device=device, dtype=dtype))
        self._set_options(options)

    def _options_with_attributes(self) -> tuple[str, ...]:
        return self._OPTION_NAMES if self._is_extended else self._BASIC_OPTION_NAMES

    def _set_options(self, values: Mapping[str, Any]) -> None:
        """Sets each option's attribute. Those that `values` lacks get their defaults."""
        names = self._options_with_attributes()
        if not names:
            return
        options = {name: values.get(name, DEFAULTS[name]) for name in names}
        vars(self).update(options)
        changed = [(name, value) for name, value in options.items() if value != DEFAULTS[name]]
        self._changed_options = tuple(changed)

    def __setattr__(self, name: str, value: Any) -> None:
        is_new_option = name in self._OPTION_NAMES and name not in self._options_with_attributes()
        if is_new_option and type(self) in (RMSNorm, ModelRMSNorm):  # a subclass may own the name
            kept = {each: getattr(self, each) for each in self._BASIC_OPTION_NAMES}
            self._add_bias_and_options(False, kept | {name: value}, None, None)
        elif name in self._options_with_attributes():
            check_options({name: value}, self._OPTION_NAMES, self.normalized_shape)
            self._set_options(vars(self) | {name: value})
        else:
            super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A layer that was stored before an option existed gets its default."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._set_options(state)

    def _own_bias(self) -> nn.Parameter | None:
        return self.bias if self._is_extended else None

    def _reset_bias(self) -> None:
        if (bias := self._own_bias()) is not None:
            nn.init.zeros_(bias)

    def _describe_bias_and_options(self, skipped: str = "") -> str:
        shown = [f", {name}={value!r}" for name, value in self._changed_options if name != skipped]
        return ("" if self._own_bias() is None else ", bias=True") + "".join(shown)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **keywords: Any
    ) -> None:
        """Also takes what image models store: a shape such as [C, 1, 1], and a weight named gamma.

        PyTorch hands each module a copy of the dictionary, so the caller's does not change.
        """
        if self._is_extended:
            weight_key, bias_key, gamma_key = prefix + "weight", prefix + "bias", prefix + "gamma"
            if gamma_key in state_dict and weight_key not in state_dict and self.weight is not None:
                state_dict[weight_key] = state_dict.pop(gamma_key)
            shape = self.normalized_shape
            for key in weight_key, bias_key:
                stored = state_dict.get(key)
                if isinstance(stored, Tensor) and _differ_by_ones(stored.shape, shape):
                    state_dict[key] = stored.reshape(shape)
        super()._load_from_state_dict(state_dict, prefix, *arguments, **keywords)


def _differ_by_ones(shape: Sequence[int], other: Sequence[int]) -> bool:
    """Whether two shapes differ, but only in dimensions of size 1."""
    sizes, other_sizes = ([size for size in each if size != 1] for each in (shape, other))
    return shape != other and sizes == other_sizes


class RMSNorm(_Norm, nn.RMSNorm):
    """torch.nn.RMSNorm, with its arguments, attributes and state dict, and these further ones.

    Args:
        bias: Whether there is a bias, which starts at zero.
        **options: `channel_axis`, `statistic`, `factor`, `activation` and `groups`, as in
            `rmsnorm.rms_norm`. If there is a bias or any option, each becomes an attribute.
    """

    _OPTION_NAMES = tuple(NormOptions.__annotations__)

    def __init__(
        self,
        normalized_shape: int | list[int] | torch.Size,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = False,
        **options: Unpack[NormOptions],
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, device, dtype)
        if bias is not False or options:
            self._add_bias_and_options(bias, options, device, dtype)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._reset_bias()

    def forward(self, x: Tensor) -> Tensor:
        if not self._is_extended:
            return rms_norm(x, self.normalized_shape, self.weight, self.eps)
        options = dict(self._changed_options)
        return rms_norm(x, self.normalized_shape, self.weight, self.eps, bias=self.bias, **options)

    def extra_repr(self) -> str:
        return super().extra_repr() + self._describe_bias_and_options()

    def __repr__(self) -> str:
        """Shows whose layer it is. `_get_name` stays, since other libraries find norms by it."""
        return "rmsnorm." + super().__repr__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if type(self) is RMSNorm:
            upgrade_rms_norm(self)


class ModelRMSNorm(_Norm):
    """A norm that rounds, scales and chooses y's dtype as a family of models does.

    Args:
        normalized_shape: The width, or the trailing dimensions that form a row.
        convention: "plain", "llama", "gemma", "t5", "mamba2" or "qwen3-next".
        eps: Added to the mean square.
        elementwise_affine: Whether there is a weight. It starts at the value that scales by 1.
        bias: Whether there is a bias, which starts at zero. It needs no weight.
        **options: `channel_axis`, `statistic`, `factor`, `activation`, `exact_sum`, `groups`,
            `gate_order` and `gate_activation`, as in `rmsnorm.add_rms_norm`, except that the
            default gate order is the convention's. The last three become attributes, and so do
            the others if there is a bias or any of them is given.
    """

    _OPTION_NAMES = tuple(ModelOptions.__annotations__)
    _BASIC_OPTION_NAMES = ("groups", "gate_order", "gate_activation")

    weight: nn.Parameter | None
    exact_sum: bool

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        convention: str = "plain",
        eps: float = 1e-6,
        *,
        elementwise_affine: bool = True,
        bias: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__()
        if convention not in CONVENTIONS:
            raise ValueError(f"convention is {convention!r}, but must be one of {CONVENTIONS}")
        if not isinstance(normalized_shape, Sequence):
            normalized_shape = (normalized_shape,)
        self.normalized_shape = tuple(normalized_shape)
        self.convention = convention
        self.eps = eps

        weight = torch.empty(self.normalized_shape, device=device, dtype=dtype)
        self.register_parameter("weight", nn.Parameter(weight) if elementwise_affine else None)
        gate_order = options.get("gate_order") or float32_rules(convention).gate_order
        self._add_bias_and_options(bias, {**options, "gate_order": gate_order}, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            nn.init.constant_(self.weight, 1 - float32_rules(self.convention).weight_offset)
        self._reset_bias()

    def forward(
        self, x: Tensor, gate: Tensor | None = None, *, residual: Tensor | None = None
    ) -> Any:
        """Returns y. With a residual it returns (y, x + residual), where y is that sum's norm."""
        bias, channel_axis = (self.bias, self.channel_axis) if self._is_extended else (None, None)
        weight, row_shape = self.weight, self.normalized_shape
        settings = row_shape, self.convention, self.eps, self._changed_options
        arguments = x, weight, bias, gate, residual, settings
        if (results := _prepared_calls.run(arguments)) is not None:
            return results

        operands = checked_operands(x, weight, gate, bias, row_shape, channel_axis)
        if residual is None:
            if gate is not None and self._is_extended and self.exact_sum:
                raise NotImplementedError(
                    "a call cannot have both a gate and exact_sum: the second argument is the gate, "
                    "so pass a residual as residual="
                )
            options = self._options(operands, x.dtype)
            return normalize_or_compose(operands, options, _prepared_calls, arguments)
        return add_and_normalize(operands, residual, self._options, _prepared_calls, arguments)

    def _options(self, operands: Tensors, x_dtype: torch.dtype) -> Options:
        weight_dtype = operands["weight"].dtype if "weight" in operands else None
        bias_dtype = operands["bias"].dtype if "bias" in operands else None
        axis = -len(self.normalized_shape)
        options = options_for_convention(
            self.convention,
            x_dtype,
            weight_dtype,
            bias_dtype,
            (*operands,),
            axis,
            self.eps,
            torch.preserve_format,
            self._changed_options,
        )
        if options is None:
            raise TypeError(
                f"x has dtype {x_dtype}, the weight {weight_dtype} and the bias {bias_dtype}, but "
                "each must be float16, bfloat16, float32 or float64"
            )
        return options

    def extra_repr(self) -> str:
        others = self._describe_bias_and_options(skipped="gate_order")
        return f"{self.normalized_shape}, {self.convention!r}, eps={self.eps}{others}"
