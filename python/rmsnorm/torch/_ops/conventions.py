"""The conventions of model families: how each one rounds, offsets its weight and types its output.

The C library defines them (see docs/reference/models.md). We copy its answers into tables at
import, because a compiler can read a table but cannot call into C.
"""

from dataclasses import dataclass
from itertools import product

import torch

from ... import _native
from .caching import cached_outside_dynamo
from .call import DTYPES, Options
from .keywords import OptionItems, options_in_effect

CONVENTIONS = "plain", "llama", "gemma", "t5", "mamba2", "qwen3-next"


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a convention prescribes for one dtype of x and one dtype of the weight."""

    weight_offset: float
    early_rounding: torch.dtype | None
    y_dtype: torch.dtype
    gate_order: str


def _ask_library(convention: str, x_dtype: str, weight_dtype: str) -> Rules:
    answer = _native.convention(convention, x_dtype, weight_dtype)
    rounding = answer["early_rounding"]
    return Rules(
        weight_offset=answer["weight_offset"],
        early_rounding=DTYPES[rounding] if rounding else None,
        y_dtype=DTYPES[answer["dtype"]],
        gate_order=answer["gate_order"],
    )


# The key is a convention, the dtype of x and the dtype of the weight.
RULES = {
    (convention, DTYPES[x], DTYPES[weight]): _ask_library(convention, x, weight)
    for convention, x, weight in product(CONVENTIONS, DTYPES, DTYPES)
}


def float32_rules(convention: str) -> Rules:
    """Use this for a convention's weight offset and gate order, which no dtype changes."""
    return RULES[convention, torch.float32, torch.float32]


@cached_outside_dynamo
def options_for_convention(
    convention: str,
    x_dtype: torch.dtype,
    weight_dtype: torch.dtype | None,
    bias_dtype: torch.dtype | None,
    operand_names: tuple[str, ...],
    axis: int,
    eps: float,
    memory_format: torch.memory_format | None,
    layer_options: OptionItems,
) -> Options | None:
    """The options of a forward call under a convention, or None if a dtype has no kernel.

    The dtype of an operand that the call lacks is None.
    """
    rules = RULES.get((convention, x_dtype, x_dtype if weight_dtype is None else weight_dtype))
    if rules is None:
        return None
    y_dtype = rules.y_dtype
    if bias_dtype is not None:
        if bias_dtype not in DTYPES.values():
            return None
        # Where a convention lets the weight widen y, the bias widens it too.
        if RULES[convention, torch.bfloat16, torch.float32].y_dtype is torch.float32:
            y_dtype = torch.promote_types(y_dtype, bias_dtype)
    return Options(
        axis=axis,
        eps=eps,
        weight_offset=0.0 if weight_dtype is None else rules.weight_offset,
        early_rounding=rules.early_rounding,
        dtype=y_dtype,
        memory_format=memory_format,
        **options_in_effect(layer_options, operand_names),
    )
