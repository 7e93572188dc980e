"""Finds the norms of a built model, and measures each with the probe of rmsnorm.torch.patch.

A *row* here is a row of the table. "The C reader" is io/models, which finds a checkpoint's norms.
"""

import inspect
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import torch
from transformers.core_model_loading import build_glob_alternation

from rmsnorm.torch._ops.call import DTYPES
from rmsnorm.torch._patch.candidates import may_be_a_norm
from rmsnorm.torch._patch.probe.measure import Mismatch, measure
from rmsnorm.torch._patch.report import describe_dtypes
from rmsnorm.torch._patch.runtime.plan import Plan


class Gate(NamedTuple):
    is_required: bool
    order: str
    activation: str


@dataclass(frozen=True)
class Norm:
    """What one layer computes. It has either a `convention`, an `unknown` or a `problem`."""

    convention: str = ""
    eps: float = 0.0
    groups: int = 1
    gate: Gate | None = None
    # A model that is loaded in one of these dtypes, such as "f16 bf16", keeps the weight in f32.
    f32_in: str = ""
    # Why there is no convention, for a layer that the user can describe with options.
    unknown: str = ""
    # Why there is no convention, for a layer that no options describe.
    problem: str = ""
    # False for a layer that the C reader refuses or ignores without the table, by its bias or name.
    needs_row: bool = field(default=True, compare=False)
    # Whether another config could give the layer groups, even if it has only one now.
    may_have_groups: bool = field(default=False, compare=False)


class FoundNorm(NamedTuple):
    """All the layers whose names differ only in their numbers."""

    example: str  # the name of the first one's weight
    norm: Norm


Verdict = Plan | Mismatch

# Measuring is slow, and a survey builds the same layers hundreds of times.
_verdicts: dict[object, list[Verdict]] = defaultdict(list)


def _may_have_groups(verdict: Verdict) -> bool:
    """A layer that reads an integer attribute may use it as the number or the size of groups."""
    has_groups = isinstance(verdict, Plan) and dict(verdict.layer_options)["groups"] > 1
    return has_groups or any(type(value) is int for _, value in verdict.guard.settings)


def _measure_once(layer: Any) -> Verdict:
    """Measures a layer, unless an earlier verdict applies to it.

    Unlike `patch`, this reuses a verdict for a layer with another eps. If the layer cannot have
    groups, it also reuses it for another width.
    """
    earlier = _verdicts[type(layer), layer.weight.ndim, layer.weight.numel() > 1]
    for verdict in earlier:
        if not verdict.guard.holds(layer):
            continue
        if isinstance(verdict, Mismatch) or not _may_have_groups(verdict):
            return verdict
        if verdict.row_shape == layer.weight.shape:
            return verdict
    earlier.append(measure(layer, type(layer)))
    return earlier[-1]


def _fits_the_table(plan: Plan) -> bool:
    """The table has columns for a plain RMSNorm over the last dimensions, and for its gate."""
    has_more = plan.bias_name or plan.parameter_shape or plan.sublayer_names
    is_rms = {"statistic", "factor"}.isdisjoint(dict(plan.layer_options))
    return plan.weight_name == "weight" and plan.channel_axis is None and is_rms and not has_more


def _first_dtypes_left(plan: Plan) -> str:
    assert plan.signatures is not None
    pairs_covered = {signature[:2] for signature in plan.signatures}
    for x, weight in product(DTYPES.values(), repeat=2):
        if (x, weight) not in pairs_covered:
            return describe_dtypes({"x": x, "weight": weight})
    return "a gate of another dtype than x"


def _norm_from_plan(layer: Any, plan: Plan) -> Norm:
    if plan.signatures is not None:  # a convention in the table must hold for every mix of dtypes
        finding = "its rounding or its output dtype matches none of our conventions"
        return _norm_that_differs(layer, plan, f"with {_first_dtypes_left(plan)}, {finding}")
    eps = getattr(layer, plan.eps_name) if plan.eps_name else plan.eps
    if eps is None:
        return Norm(unknown="its eps is that of x's dtype")
    options = dict(plan.layer_options)
    gate = None
    if "gate_order" in options:
        gate = Gate(plan.needs_gate, options["gate_order"], options["gate_activation"])
    return Norm(
        convention=plan.convention,
        eps=eps,
        groups=options["groups"],
        gate=gate,
        may_have_groups=_may_have_groups(plan),
    )


def _norm_that_differs(layer: Any, verdict: Verdict, finding: str) -> Norm:
    """For an RMSNorm that follows none of our conventions."""
    reason = f"{type(layer).__name__} differs from ours: {finding}"
    may_have_gate = len(inspect.signature(layer.forward).parameters) > 1
    if may_have_gate or _may_have_groups(verdict):
        return Norm(problem=reason)
    return Norm(unknown=reason)


def _describe(module_name: str, layer: Any) -> Norm | None:
    """Returns None for a layer that is not a norm, and is not named like one either."""
    has_bias = layer._parameters.get("bias") is not None
    verdict = _measure_once(layer) if not has_bias and may_be_a_norm(layer) else None
    if isinstance(verdict, Plan) and _fits_the_table(verdict):
        return _norm_from_plan(layer, verdict)
    if isinstance(verdict, Mismatch) and verdict.is_rms_norm:
        return _norm_that_differs(layer, verdict, verdict.reason)

    # The C reader lists any layer that is named like a norm: see io/models/transformers/names.c.
    # A member of a list is noted too, since another config may put a norm in its place.
    own_name = module_name.rpartition(".")[2]
    is_named_like_norm = "norm" in own_name.lower() or own_name.startswith("ln")
    if not is_named_like_norm and not own_name.isdigit():
        return None
    return Norm(
        problem=f"its class, {type(layer).__name__}, has another formula",
        needs_row=is_named_like_norm and not has_bias,
    )


def _dtypes_that_keep_f32(model: Any, weight_name: str, weight: torch.Tensor) -> str:
    if weight.dtype == torch.float32:  # The model was built in bf16, so its class asks for f32.
        return "f16 bf16 f64"
    names = []
    for name, dtype in ("f16", torch.float16), ("bf16", torch.bfloat16):
        globs = list(model._get_dtype_plan(dtype))
        if globs and build_glob_alternation(globs)[0].search(weight_name):
            names.append(name)
    return " ".join(names)


def without_layer_numbers(model: Any, weight_name: str, stored_name: str) -> str:
    """Puts # for each layer's number in `stored_name`, which is a checkpoint's name for the weight.

    The last number stays unless it counts layers that are all alike. So in mlp.0.weight, where the
    norm is followed by a Linear, the 0 stays.
    """
    module_name = weight_name.rpartition(".")[0]
    parent = model.get_submodule(module_name.rpartition(".")[0])
    is_in_uniform_list = isinstance(parent, torch.nn.ModuleList) and len({*map(type, parent)}) == 1
    whole_number = r"(?<![^.])\d+(?=\.)"
    unless_last = r"(?!\.\w+$)"
    number = whole_number if is_in_uniform_list else whole_number + unless_last
    pattern = re.sub(number, "#", stored_name)

    # Some checkpoints store layers.3.norm as norm_3.
    layer_number = re.search(r"\.(\d+)\.", weight_name)
    if "#" not in pattern and stored_name != weight_name and layer_number:
        return pattern.replace(f"_{layer_number[1]}.", "_#.")
    return pattern


def norms_of(model: Any) -> dict[str, FoundNorm]:
    """The keys are the names of the weights, with # for the layers' numbers."""
    norms: dict[str, FoundNorm] = {}
    for module_name, layer in model.named_modules(remove_duplicate=False):
        weight = layer._parameters.get("weight")
        norm = None if weight is None else _describe(module_name, layer)
        if norm is None:
            continue
        weight_name = f"{module_name}.weight"
        if norm.convention:
            norm = replace(norm, f32_in=_dtypes_that_keep_f32(model, weight_name, weight))

        name = without_layer_numbers(model, weight_name, weight_name)
        earlier = norms.setdefault(name, FoundNorm(weight_name, norm)).norm
        if earlier != norm and (earlier.needs_row or norm.needs_row):
            conflict = Norm(problem="the layers of this name differ from each other")
            norms[name] = FoundNorm(weight_name, conflict)
    return norms
