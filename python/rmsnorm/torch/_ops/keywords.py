"""The options that users pass by keyword: which there are, what they may be, and which count.

The C library checks them too, but a call on another device or under a compiler may never reach it.
An option whose value is None has its default.
"""

from collections.abc import Collection, Mapping, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any, TypedDict, get_args

import torch

from ..._functions import Activation, GateOrder, OutputActivation, Statistic
from .call import DEFAULTS, DTYPES


class NormOptions(TypedDict, total=False):
    """The options of `RMSNorm`. The other layer and the functions have these too."""

    groups: int
    channel_axis: int | None
    statistic: Statistic
    factor: float
    activation: OutputActivation


class GatedOptions(NormOptions, total=False):
    gate_order: GateOrder | None  # None is the convention's
    gate_activation: Activation


class ModelOptions(GatedOptions, total=False):
    """The options of `ModelRMSNorm`."""

    exact_sum: bool


class FunctionOptions(GatedOptions, total=False):
    """The options of the functions. A layer takes the last two from its convention."""

    weight_offset: float
    early_rounding: torch.dtype | None


# The items of one of those dictionaries. Unlike the dictionary, they can be the key of a cache.
OptionItems = tuple[tuple[str, Any], ...]

GATE_CHOICES = {"gate_order": get_args(GateOrder), "gate_activation": get_args(Activation)}
_CHOICES = GATE_CHOICES | {
    "statistic": get_args(Statistic),
    "activation": ("silu",),
    "exact_sum": (False, True),
    "early_rounding": tuple(DTYPES.values()),
}
_INTEGER_OPTIONS = "groups", "channel_axis"
# isinstance is quickest when the first class is the exact one. A tracer passes symbolic numbers.
_INTEGERS: Any = int, Integral, torch.SymInt
_NUMBERS: Any = float, Real, torch.SymFloat, torch.SymInt
# The operand without which an option does nothing.
_NEEDS = {
    "gate_order": "gate",
    "gate_activation": "gate",
    "weight_offset": "weight",
    "exact_sum": "residual",
}
_NOT_WITH_A_GATE = "bias", "factor", "activation", "exact_sum"
_SMALLEST_FLOAT32, _LARGEST_FLOAT32 = (
    torch.finfo(torch.float32).tiny,
    torch.finfo(torch.float32).max,
)


def check_options(given: Mapping[str, Any], known: Sequence[str], row_shape: Sequence[int]) -> None:
    """Raises an error that names the first option that is not known or has an invalid value."""
    for name, value in given.items():
        if name not in known:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known)}")
        if value is None:
            continue
        if name in _CHOICES:
            if value not in _CHOICES[name]:
                choices = " or ".join(map(str, _CHOICES[name]))
                raise ValueError(f"{name} is {value!r}, but must be {choices}")
        elif name in _INTEGER_OPTIONS:
            _check_integer(name, value, row_shape)
        else:
            _check_number(name, value)


def _check_integer(name: str, value: Any, row_shape: Sequence[int]) -> None:
    if not isinstance(value, _INTEGERS):
        raise TypeError(f"{name} is {value!r}, but must be an integer")
    if name == "groups" and (value < 1 or prod(row_shape) % value):
        raise ValueError(f"a width of {prod(row_shape)} cannot be cut into {value} equal groups")
    if name == "channel_axis" and len(row_shape) != 1:
        raise ValueError(
            f"normalized_shape is {list(row_shape)}, but with a channel axis it must be just the "
            "number of channels"
        )


def _check_number(name: str, value: Any) -> None:
    # A tensor is refused here, since it would get no gradient.
    if not isinstance(value, _NUMBERS):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not abs(value) <= _LARGEST_FLOAT32:
        raise ValueError(f"{name} is {value}, but must be finite in float32")
    if name == "factor" and abs(value) < _SMALLEST_FLOAT32:
        raise ValueError(f"factor is {value}, but must be nonzero, within float32's normal range")


def options_in_effect(given: OptionItems, operand_names: Collection[str]) -> dict[str, Any]:
    """Those of the options that change the result of a call with these operands.

    A layer may be called without its gate, say, and the C library then refuses the gate's options.
    """
    in_effect = {
        name: value
        for name, value in given
        if value not in (None, DEFAULTS[name]) and _NEEDS.get(name, "x") in operand_names
    }
    if "gate" in operand_names:
        for name in _NOT_WITH_A_GATE:
            if name in in_effect or name in operand_names:
                raise NotImplementedError(
                    f"a call cannot have both a gate and {name}: leave the gate out, and apply it "
                    "yourself"
                )
    return in_effect
