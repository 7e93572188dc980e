"""The one description of a call, which the layers, the plans, the probe and the operators share.

A call is its operands and its options, and both go by the names that the C library has for them.
The operands are a dictionary that holds only the tensors that are present, and so are the outputs:

    forward:   x, weight, gate, bias, residual  ->  y, sum
    backward:  x, weight, gate, bias, dy, dsum  ->  dx, dweight, dgate, dbias

To add an option, give it a field in `Options`, list it in `keywords` if users may set it, and
append it to the last of each direction's `schemas`. Then compute it in `formula`.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._arrays import dtype_name

Tensors = dict[str, Tensor]

MAX_RANK = 8  # the most dimensions that a tensor of the C library can have
# The dtypes that the C library computes with, by the names that it gives them.
DTYPES = {name: getattr(torch, name) for name in ("float32", "bfloat16", "float16", "float64")}

# The gradient that backward returns for each operand that has one.
GRADIENT_OF = {"x": "dx", "weight": "dweight", "gate": "dgate", "bias": "dbias"}
# The operand that each output of an operator takes its shape from.
SHAPED_LIKE = {"y": "x"} | {gradient: operand for operand, gradient in GRADIENT_OF.items()}
# The operands whose rows may each serve many rows of x (see `shapes`). Their gradients are reduced.
BROADCAST = frozenset({"weight", "bias"})


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Everything about a call except its tensors. A layer makes one and then reuses it."""

    # The options of the C library.
    axis: int  # the first dimension of a row, usually counted from the end; -1 with a channel axis
    eps: float
    weight_offset: float = 0.0
    early_rounding: torch.dtype | None = None
    groups: int = 1
    gate_order: str = "after"
    gate_activation: str = "silu"
    channel_axis: int | None = None
    statistic: str = "rms"
    factor: float = 1.0
    activation: str | None = None
    exact_sum: bool = False

    # The outputs to allocate. Gradients have the shapes and dtypes of their operands.
    dtype: torch.dtype | None = None  # of y; None is the dtype of x
    memory_format: torch.memory_format | None = None  # of y; None is contiguous
    gradients: tuple[str, ...] = ()  # the ones that backward is to compute, such as "dx"

    def for_backward(self, gradients: tuple[str, ...]) -> "Options":
        """The options of the call that differentiates this one. Gradients ignore the roundings."""
        return replace(self, early_rounding=None, exact_sum=False, gradients=gradients)

    @cached_property
    def without_dbias(self) -> "Options":
        return self.for_backward(tuple(name for name in self.gradients if name != "dbias"))

    @cached_property
    def gradient_format(self) -> torch.memory_format | None:
        """Gradients keep their operands' layouts if y does, or if there is a channel axis.

        A contiguous dx of a channels-first x would cost a transposition here, and another later.
        """
        keeps_layout = self.channel_axis is not None or self.memory_format is torch.preserve_format
        return torch.preserve_format if keeps_layout else None

    @cached_property
    def library_keywords(self) -> dict[str, Any]:
        """The keywords for the C library, without those that are at their defaults."""
        keywords: dict[str, Any] = {"axis": self.axis, "eps": self.eps}
        if self.channel_axis is not None and self.axis == -1:
            del keywords["axis"]  # the library refuses a call that has both
        for name, default in DEFAULTS.items():
            if (value := getattr(self, name)) != default:
                keywords[name] = dtype_name(value) if isinstance(value, torch.dtype) else value
        return keywords

    @cached_property
    def packed(self) -> bytes:
        """Those keywords as the native module has read them, which saves each call the reading."""
        return _native.pack_options(**self.library_keywords)


# The options of the C library that a call may leave out.
DEFAULTS: dict[str, Any] = {
    field.name: field.default
    for field in fields(Options)
    if field.name not in ("axis", "eps", "dtype", "memory_format", "gradients")
}

# What computes one direction of a call. It maps the operands and the options to the outputs, which
# in backward are in the order of `Options.gradients`.
Kernel = Callable[[Tensors, Options], Tensors]


def default_eps(dtype: torch.dtype) -> float:
    """PyTorch's default is the machine epsilon of float32, for every dtype but float64."""
    return 2.0**-52 if dtype is torch.float64 else 2.0**-23
