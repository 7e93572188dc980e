"""What a layer computes, as the keywords of `rmsnorm.explain`.

Our own layers say so themselves, and any other is measured as `patch` would measure it. This is the
only file here that knows about plans.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..._arrays import dtype_name
from .._layers import ModelRMSNorm, RMSNorm
from .._ops.call import DTYPES, Tensors, default_eps
from .._ops.conventions import options_for_convention
from .._ops.keywords import OptionItems
from .._patch.candidates import is_named_a_norm, may_be_a_norm, wraps_a_norm
from .._patch.introspection import find_bias, find_weight
from .._patch.probe.measure import Mismatch
from .._patch.runtime.plan import Plan
from .._patch.survey import Survey, Verdict
from .._patch.swap import unpatched_class
from .._patch.wrappers import calls_forward_of_its_class

_LONG_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}

# All calls share it, so that each kind of layer is measured once. A layer with roundings of its own
# still has a formula.
_survey = Survey(exact=False)


class UnknownFormula(ValueError):
    """We cannot say what a layer computes. The message is the reason, as a sentence about it."""


@dataclass(frozen=True, kw_only=True)
class Formula:
    convention: str
    eps: float | None  # None is PyTorch's default, which depends on the dtype
    row_rank: int  # the number of trailing dimensions that form a row, if there is no channel axis
    options: OptionItems
    parameters: Tensors  # the weight and the bias, if the layer has them

    @property
    def channel_axis(self) -> int | None:
        axis: int | None = dict(self.options).get("channel_axis")
        return axis

    def keywords(self, x_dtype: torch.dtype, inputs: Collection[str]) -> dict[str, Any]:
        """The parameters and options for an x of this dtype. `inputs` may name a gate or residual.

        `dtype` is that of the layer's output.
        """
        dtypes = {name: parameter.dtype for name, parameter in self.parameters.items()}
        options = options_for_convention(
            self.convention,
            x_dtype,
            dtypes.get("weight"),
            dtypes.get("bias"),
            ("x", *self.parameters, *inputs),
            -self.row_rank,
            default_eps(x_dtype) if self.eps is None else self.eps,
            None,
            self.options,
        )
        assert options is not None, "every dtype has been checked"
        return {**self.parameters, **options.library_keywords, "dtype": options.dtype}

    def for_rows(self, x_dtype: torch.dtype) -> "Formula":
        """The formula as it is for this dtype, but for a matrix of rows on the host."""
        return replace(
            self,
            eps=default_eps(x_dtype) if self.eps is None else self.eps,
            row_rank=1,
            options=tuple(item for item in self.options if item[0] != "channel_axis"),
            parameters={name: each.cpu().flatten() for name, each in self.parameters.items()},
        )


def is_a_norm(layer: nn.Module) -> bool:
    """Whether it is named as an RMSNorm, or else is measured to be one."""
    if is_named_a_norm(layer):
        return not wraps_a_norm(layer)
    if not may_be_a_norm(layer):
        return False
    verdict = _measure(layer)
    return not isinstance(verdict, Mismatch) or verdict.is_rms_norm


def find_formula(layer: nn.Module) -> Formula:
    """Raises UnknownFormula if none of our options describes the layer."""
    if not calls_forward_of_its_class(layer):
        raise UnknownFormula("its forward has been replaced by one that does not call the class's")
    if type(layer).forward in (RMSNorm.forward, ModelRMSNorm.forward):
        return _stated_formula(layer)
    verdict = _measure(layer)
    if isinstance(verdict, Mismatch):
        raise UnknownFormula(verdict.reason)
    return (
        _measured_formula(layer, verdict) if isinstance(verdict, Plan) else _stated_formula(layer)
    )


def with_keywords_of_layer(layer: nn.Module, call: dict[str, Any]) -> dict[str, Any]:
    """Completes the keywords of the native `explain`, whose arrays may be of any library."""
    try:
        formula = find_formula(layer)
    except UnknownFormula as reason:
        raise ValueError(
            f"cannot tell what {type(layer).__name__} computes: {reason}. Give its weight and its "
            "options in place of the layer."
        ) from None
    x = call["x"]
    # A convention goes by the dtype that the engine's x had, and not by the one it is stored in.
    x_dtype = _torch_dtype(call["dx_dtype"] or getattr(x, "dtype", None))
    inputs = [name for name in ("gate", "residual") if call.get(name) is not None]
    keywords = formula.keywords(x_dtype, inputs)
    y_dtype = keywords.pop("dtype")
    for name in formula.parameters:
        keywords[name] = keywords[name].to(x.device if isinstance(x, Tensor) else "cpu")
    if call["y"] is not None:
        keywords["y_dtype"] = y_dtype
    # None is a value of these two options, which the caller may want in place of the layer's.
    can_be_none = "early_rounding", "activation"
    return keywords | {
        name: value for name, value in call.items() if value is not None or name in can_be_none
    }


def _torch_dtype(dtype: object) -> torch.dtype:
    """Takes any library's dtype, or a name. `explain` itself refuses those that are not ours."""
    name = dtype_name(dtype)
    found: torch.dtype = DTYPES.get(_LONG_NAMES.get(name, name), torch.float32)
    return found


def guess_parameters(layer: nn.Module) -> Tensors:
    """What seem to be the weight and the bias of any layer, flat and on the host."""
    found = {"weight": find_weight(layer), "bias": find_bias(layer)}
    tensors = {role: getattr(layer, each.name) for role, each in found.items() if each}
    return {
        role: tensor.detach().cpu().flatten()
        for role, tensor in tensors.items()
        if _is_readable(tensor)
    }


def _measure(layer: nn.Module) -> Verdict:
    return _survey.judge(layer, unpatched_class(type(layer)))


def _stated_formula(layer: Any) -> Formula:
    """The formula of one of our layers, or of torch.nn.RMSNorm."""
    is_ours = isinstance(layer, (RMSNorm, ModelRMSNorm))
    return Formula(
        convention=layer.convention if isinstance(layer, ModelRMSNorm) else "plain",
        eps=layer.eps,
        row_rank=len(layer.normalized_shape),
        options=layer._changed_options if is_ours else (),
        parameters=_readable(weight=layer.weight, bias=layer._own_bias() if is_ours else None),
    )


def _measured_formula(layer: nn.Module, plan: Plan) -> Formula:
    for name in plan.sublayer_names:
        if not isinstance(getattr(layer, name), (nn.Identity, nn.Dropout)):
            raise UnknownFormula(f"its output passes through its sub-layer `{name}`")
    return Formula(
        convention=plan.convention,
        eps=plan.eps,
        row_rank=len(plan.row_shape) if plan.row_shape else 1,
        options=(*plan.layer_options, ("channel_axis", plan.channel_axis)),
        parameters=_readable(
            weight=getattr(layer, plan.weight_name) if plan.weight_name else None,
            bias=getattr(layer, plan.bias_name) if plan.bias_name else None,
        ),
    )


def _readable(**parameters: Tensor | None) -> Tensors:
    present = {name: each for name, each in parameters.items() if each is not None}
    for name, parameter in present.items():
        if not _is_readable(parameter):
            raise UnknownFormula(f"its {name} is offloaded, sharded or quantized")
    return {name: parameter.detach() for name, parameter in present.items()}


def _is_readable(parameter: Tensor) -> bool:
    is_plain = type(parameter.detach()) is Tensor
    return is_plain and not parameter.is_meta and parameter.dtype in DTYPES.values()
