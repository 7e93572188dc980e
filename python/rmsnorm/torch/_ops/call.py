"""The one description of a call, which the layers, the plans, the probe and the operators share.

A call is its operands and its options, and both go by the names that the C library has for them.
The operands are a dictionary that holds only the tensors that are present, and so are the outputs:

    forward:   x, weight, gate, residual  ->  y, sum
    backward:  x, weight, gate, dy, dsum  ->  dx, dweight, dgate

To add an option, give it a field in `Options`, list it in `LayerOptions` if users may set it, and
append it to the schemas with its default. Then compute it in `formula`. Nothing else names it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import Any, TypedDict, get_args

import torch
from torch import Tensor

from ..._arrays import dtype_name
from ..._functions import Activation, GateOrder

Tensors = dict[str, Tensor]

# The dtypes that the C library computes with, by the names that it gives them.
DTYPES = {name: getattr(torch, name) for name in ("float32", "bfloat16", "float16", "float64")}

# The gradient that backward returns for each operand that has one.
GRADIENT_OF = {"x": "dx", "weight": "dweight", "gate": "dgate"}
# The operand that each output of an operator takes its shape from.
SHAPED_LIKE = {"y": "x"} | {gradient: operand for operand, gradient in GRADIENT_OF.items()}
# The operands that have one row, which serves every row of x. Their gradients are reduced.
BROADCAST = frozenset({"weight"})


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Everything about a call except its tensors. A layer makes one and then reuses it."""

    # The options of the C library.
    axis: int  # the first dimension of a row, usually counted from the end
    eps: float
    weight_offset: float = 0.0
    early_rounding: torch.dtype | None = None
    groups: int = 1
    gate_order: str = "after"
    gate_activation: str = "silu"

    # The outputs to allocate. Gradients are contiguous, and have the dtypes of their operands.
    dtype: torch.dtype | None = None  # of y; None is the dtype of x
    memory_format: torch.memory_format | None = None  # of y; None is contiguous
    gradients: tuple[str, ...] = ()  # the ones that backward is to compute, such as "dx"

    def for_backward(self, gradients: tuple[str, ...]) -> "Options":
        """The options of the call that differentiates this one. Gradients ignore the roundings."""
        return replace(self, early_rounding=None, gradients=gradients)

    def changed(self) -> dict[str, Any]:
        """The options of the C library that are not at their defaults."""
        values = {name: getattr(self, name) for name in _LIBRARY_DEFAULTS}
        return {name: value for name, value in values.items() if value != _LIBRARY_DEFAULTS[name]}

    @cached_property
    def library_keywords(self) -> dict[str, Any]:
        """The keywords for the C library. It takes time to read each, so defaults are left out."""
        return {
            name: dtype_name(value) if isinstance(value, torch.dtype) else value
            for name, value in self.changed().items()
        }


_LIBRARY_DEFAULTS = {
    field.name: field.default
    for field in fields(Options)
    if field.name not in ("dtype", "memory_format", "gradients")
}


# What computes one direction of a call. It maps the operands and the options to the outputs, which
# in backward are in the order of `Options.gradients`.
Kernel = Callable[[Tensors, Options], Tensors]


class LayerOptions(TypedDict, total=False):
    """The options that users pass by keyword to `rms_norm` and to `ModelRMSNorm`."""

    groups: int
    gate_order: GateOrder | None  # None is the convention's
    gate_activation: Activation


# The items of a `LayerOptions`. Unlike the dictionary, they can be the key of a cache.
LayerOptionItems = tuple[tuple[str, Any], ...]

LAYER_DEFAULTS = {name: _LIBRARY_DEFAULTS[name] for name in LayerOptions.__annotations__}
GATE_OPTIONS = {"gate_order": get_args(GateOrder), "gate_activation": get_args(Activation)}


def check_layer_options(given: LayerOptions, row_shape: Sequence[int]) -> None:
    """Raises an error that names the first option that is unknown or has an invalid value."""
    for name, value in given.items():
        if name not in LAYER_DEFAULTS:
            known = ", ".join(LAYER_DEFAULTS)
            raise TypeError(f"there is no option {name!r}; the options are {known}")
        choices = GATE_OPTIONS.get(name)
        if choices and value not in choices and value is not None:
            raise ValueError(f"{name} is {value!r}, but must be {' or '.join(choices)}")
    groups, width = given.get("groups", 1), prod(row_shape)
    if isinstance(groups, float):
        raise TypeError(f"groups is {groups}, but must be an integer")
    if groups < 1 or width % groups:
        raise ValueError(f"a width of {width} cannot be cut into {groups} equal groups")


def options_in_effect(given: LayerOptionItems, has_gate: bool) -> dict[str, Any]:
    """Those of a layer's options that change its result.

    A layer may be called without its gate, and the C library then refuses the gate's options.
    """
    return {
        name: value
        for name, value in given
        if value not in (None, LAYER_DEFAULTS[name]) and (has_gate or name not in GATE_OPTIONS)
    }


def default_eps(dtype: torch.dtype) -> float:
    """PyTorch's default is the machine epsilon of float32, for every dtype but float64."""
    return 2.0**-52 if dtype is torch.float64 else 2.0**-23


# The schemas of the operators. An argument is an operand, a field of `Options`, or a flag that asks
# for a gradient. Exported programs hold these schemas, so an argument is never moved or removed,
# and a new one goes at the end, with a default. A gradient that is not wanted is returned as None,
# although its type is Tensor, as in PyTorch's own operators. DTensor cannot return a `Tensor?`.
FORWARD_SCHEMA = """forward(
    Tensor x, Tensor? weight, int axis, float eps, float weight_offset,
    ScalarType? early_rounding, ScalarType dtype, MemoryFormat? memory_format=None,
    Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"
) -> Tensor"""

# This schema never grows. It serves the calls that it can express, and all others go to
# gated_backward, even those that have groups but no gate.
BACKWARD_SCHEMA = """backward(
    Tensor x, Tensor? weight, Tensor dy, int axis, float eps, float weight_offset,
    bool want_dx, bool want_dweight
) -> (Tensor, Tensor)"""

GATED_BACKWARD_SCHEMA = """gated_backward(
    Tensor x, Tensor? weight, Tensor dy, int axis, float eps, float weight_offset,
    bool want_dx, bool want_dweight, bool want_dgate=False,
    Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"
) -> (Tensor, Tensor, Tensor)"""
