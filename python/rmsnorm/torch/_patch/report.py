"""Turns verdicts into what users get to see: a `FoundNorm` for each layer, and the warning."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..._arrays import dtype_name
from .._ops.call import DTYPES
from .probe.measure import Mismatch
from .runtime.plan import Plan
from .runtime.snapshots import Signature
from .survey import Verdict


@dataclass(frozen=True, kw_only=True)
class FoundNorm:
    """What `patch` finds out about one norm.

    Attributes:
        name: The layer's name in the model, which is empty for the model itself.
        layer: The layer.
        options: What it computes, as keywords of `ModelRMSNorm`, or None if `patch` leaves it.
        dtypes: The mixes of dtypes for which it runs our kernels once it is patched, or None for
            all. Each is in the order x, weight, bias, gate, without those that the call lacks.
        reason: Why `patch` leaves it, or why it runs its own forward with the dtypes that the model
            has now. None if it runs our kernels.
    """

    name: str
    layer: nn.Module = field(repr=False)
    options: Mapping[str, Any] | None
    dtypes: tuple[Signature, ...] | None = field(repr=False)
    reason: str | None


def found_norm(name: str, verdict: Verdict, layers: Mapping[str, nn.Module]) -> FoundNorm:
    """`layers` holds all of the model's modules by their names."""
    layer: Any = layers[name]
    if isinstance(verdict, Mismatch):
        return FoundNorm(name=name, layer=layer, options=None, dtypes=(), reason=verdict.reason)
    if not isinstance(verdict, Plan):  # it has torch.nn.RMSNorm's own forward
        options = {
            "normalized_shape": tuple(layer.normalized_shape),
            "convention": "plain",
            "eps": layer.eps,
            "elementwise_affine": layer.weight is not None,
        }
        return FoundNorm(name=name, layer=layer, options=options, dtypes=None, reason=None)
    return FoundNorm(
        name=name,
        layer=layer,
        options=_options_of(layer, verdict),
        dtypes=verdict.signatures,
        reason=_why_not_covered_now(name, verdict, layers),
    )


def describe_dtypes(dtypes: Mapping[str, torch.dtype]) -> str:
    """Such as "bfloat16 x and a float32 weight". The keys are the operands' names."""
    return " and ".join(
        f"{dtype_name(dtype)} x" if operand == "x" else f"a {dtype_name(dtype)} {operand}"
        for operand, dtype in dtypes.items()
    )


def warning_about(norms: Sequence[FoundNorm]) -> str:
    """Lists the norms that will not run our kernels. It is empty if there are none."""
    left = [norm for norm in norms if norm.options is None]
    not_now = [norm for norm in norms if norm.options is not None and norm.reason is not None]
    lines = []
    if left:
        lines += [f"rmsnorm cannot patch {len(left)} of {len(norms)} norms:", *_by_kind(left)]
    if not_now:
        count = f"{len(not_now)} of {len(norms)} norms"
        lines += [f"rmsnorm cannot patch {count} for their present dtypes:", *_by_kind(not_now)]
    return "\n".join(lines)


def _by_kind(norms: Sequence[FoundNorm]) -> list[str]:
    names_of = defaultdict(list)
    for norm in norms:
        names_of[type(norm.layer).__name__, norm.reason].append(norm.name or "the model")
    return [
        f"  {class_name} ({len(names)}, first {names[0]}): {reason}"
        for (class_name, reason), names in names_of.items()
    ]


def _options_of(layer: nn.Module, plan: Plan) -> dict[str, Any]:
    options = {
        "normalized_shape": plan.row_shape,
        "convention": plan.convention,
        "eps": getattr(layer, plan.eps_name, None) if plan.eps_name else plan.eps,
        "elementwise_affine": plan.weight_name is not None,
    }
    if plan.bias_name is not None:
        options["bias"] = True
    if plan.channel_axis is not None:
        options["channel_axis"] = plan.channel_axis
    return options | {
        name: value for name, value in plan.layer_options if (name, value) != ("groups", 1)
    }


def _why_not_covered_now(name: str, plan: Plan, layers: Mapping[str, nn.Module]) -> str | None:
    if plan.signatures is None:
        return None
    dtypes = {}
    for operand, attribute in ("weight", plan.weight_name), ("bias", plan.bias_name):
        if attribute and isinstance(parameter := getattr(layers[name], attribute, None), Tensor):
            dtypes[operand] = parameter.dtype
    x_dtype = _dtype_of_neighbours(name, layers) or next(iter(dtypes.values()), None)
    if x_dtype is None:
        return None
    dtypes = {"x": x_dtype} | dtypes
    if len(plan.parameter_names) > 1:
        dtypes["gate"] = x_dtype

    signature = tuple(dtypes.values())
    if signature in plan.signatures:
        return None
    if signature in plan.inexact_signatures:
        finding = "it rounds at steps where our kernels do not; exact=False accepts that"
    else:
        finding = "it does not give the output, or the output dtype, of our kernels"
    return f"with {describe_dtypes(dtypes)}, {finding}"


def _dtype_of_neighbours(name: str, layers: Mapping[str, nn.Module]) -> torch.dtype | None:
    """The likely dtype of a norm's input, which is that of the nearest matrix or convolution.

    The norm's own weight says less, since many models keep it in float32.
    """
    while name:
        name = name.rpartition(".")[0]
        for parameter in layers[name].parameters() if name in layers else ():
            is_matrix = parameter.dtype in DTYPES.values() and _has_two_dimensions(parameter)
            if is_matrix:
                return parameter.dtype
    return None


def _has_two_dimensions(parameter: Tensor) -> bool:
    """Sizes of 1 do not count, so this is false for another norm's weight of [C, 1, 1]."""
    return not nn.parameter.is_lazy(parameter) and sum(size > 1 for size in parameter.shape) > 1
