"""The operators' arguments, and what each model's convention makes of them."""

from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _native

Gradients = tuple[Tensor | None, ...]


class Forward(NamedTuple):
    """Stored programs hold these, so new ones go at the end, with defaults."""

    x: Tensor
    weight: Tensor | None
    axis: int
    eps: float
    weight_offset: float
    early_rounding: torch.dtype | None
    dtype: torch.dtype
    memory_format: torch.memory_format | None = None  # contiguous
    gate: Tensor | None = None
    groups: int = 1
    gate_order: str = "after"
    gate_activation: str = "silu"

    def inputs(self) -> tuple[Tensor | None, ...]:
        return self.x, self.weight, self.gate

    def given(self, *inputs: Any) -> "Forward":
        return Forward._make((*inputs[:2], *self[2:8], inputs[2], *self[9:]))


class Backward(NamedTuple):
    x: Tensor
    weight: Tensor | None
    dy: Tensor
    axis: int
    eps: float
    weight_offset: float
    want_dx: bool
    want_dweight: bool
    want_dgate: bool = False
    gate: Tensor | None = None
    groups: int = 1
    gate_order: str = "after"
    gate_activation: str = "silu"

    def inputs(self) -> tuple[Tensor | None, ...]:
        return self.x, self.weight, self.dy, self.gate

    def given(self, *inputs: Any) -> "Backward":
        return Backward._make((*inputs[:3], *self[3:9], inputs[3], *self[10:]))

    def differentiated(self) -> Gradients:
        """x, the weight and the gate, each where its gradient is wanted."""
        return (
            self.x if self.want_dx else None,
            self.weight if self.want_dweight else None,
            self.gate if self.want_dgate else None,
        )


def tensors_of(call: Forward | Backward) -> dict[str, Any]:
    return {name: each for name, each in call._asdict().items() if isinstance(each, Tensor)}


DTYPES = {name: getattr(torch, name) for name in ("float32", "bfloat16", "float16", "float64")}
CONVENTIONS = "plain", "llama", "gemma", "t5", "mamba2", "qwen3-next"

# The C library's rules as tables, which a compiler can read. For a convention and the dtypes of x
# and the weight: the weight's offset, the early rounding and y's dtype.
RULES = {
    (name, DTYPES[x], DTYPES[weight]): (
        keywords["weight_offset"],
        DTYPES.get(keywords["early_rounding"] or ""),
        DTYPES[keywords["dtype"]],
    )
    for name, x, weight in product(CONVENTIONS, DTYPES, DTYPES)
    for keywords in [_native.convention(name, x, weight)]
}
GATE_ORDERS = {name: _native.convention(name, "f32", "f32")["gate_order"] for name in CONVENTIONS}


def default_eps(dtype: torch.dtype) -> float:
    """PyTorch's, which is float32's for 16 bits too."""
    return 2.0**-52 if dtype is torch.float64 else 2.0**-23
