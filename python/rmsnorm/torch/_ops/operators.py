"""The custom operators, with all their rules but autograd's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import formula as _formula
from . import kernels as _kernels
from .batching import Batch
from .call import Backward, Forward, Gradients

library: Any = torch.library.Library("rmsnorm", "DEF")  # type: ignore[no-untyped-call]
_operators = torch.ops.rmsnorm

_NORM = "int axis, float eps, float weight_offset"
_GATE = 'Tensor? gate=None, int groups=1, str gate_order="after", str gate_activation="silu"'
_BACKWARD = f"Tensor x, Tensor? weight, Tensor dy, {_NORM}, bool want_dx, bool want_dweight"
_OUTPUT = "ScalarType? early_rounding, ScalarType dtype, MemoryFormat? memory_format=None"
# A gradient that is not wanted is None, as in PyTorch. DTensor cannot return a `Tensor?`.
for _schema in (
    f"forward(Tensor x, Tensor? weight, {_NORM}, {_OUTPUT}, {_GATE}) -> Tensor",
    f"backward({_BACKWARD}) -> (Tensor, Tensor)",
    f"gated_backward({_BACKWARD}, bool want_dgate=False, {_GATE}) -> (Tensor, Tensor, Tensor)",
):
    library.define(_schema, tags=torch.Tag.pt2_compliant_tag)


def forward(call: Forward) -> Tensor:
    y: Tensor = _operators.forward.default(*call)
    return y


def backward(call: Backward) -> Gradients:
    if call.gate is None and call.groups == 1:
        return *_operators.backward.default(*call[:8]), None
    return tuple(_operators.gated_backward.default(*call))


def by_operator(
    forward: Callable[[Forward], Tensor], backward: Callable[[Backward], Gradients]
) -> dict[Any, Callable[..., Any]]:
    """A function of its own arguments for each operator, from one for each direction."""
    return {
        _operators.forward.default: lambda *arguments: forward(Forward(*arguments)),
        _operators.backward.default: lambda *arguments: backward(Backward(*arguments))[:2],
        _operators.gated_backward.default: lambda *arguments: backward(Backward(*arguments)),
    }


def decompositions() -> dict[Any, Callable[..., Any]]:
    """For `ExportedProgram.run_decompositions`, whose result then loads without this package."""
    return by_operator(_formula.forward, _formula.backward)


def _batched_forward(info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, int]:
    call = Forward(*arguments)._replace(memory_format=None)
    batch = Batch(call, dims, info.batch_size)
    return batch.split(forward(batch.merge(call)), "x"), 0


def _batched_backward(info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
    call = Backward(*arguments)
    batch = Batch(call, dims, info.batch_size)
    outputs = 2 if len(arguments) == 8 else 3
    gradients = tuple(map(batch.split, backward(batch.merge(call)), ("x", "weight", "gate")))
    return gradients[:outputs], tuple(None if each is None else 0 for each in gradients[:outputs])


for _operator, _run in by_operator(_kernels.forward, _kernels.backward).items():
    library.impl(_operator, _run, "CompositeExplicitAutograd")
for _operator, _run in by_operator(_kernels.fake_forward, _kernels.fake_backward).items():
    torch.library.register_fake(_operator, _run, lib=library)
for _operator, _run in decompositions().items():
    library.impl(_operator, _run, "Batched")  # the older vmap, of is_grads_batched
    _rule = _batched_forward if _operator is _operators.forward.default else _batched_backward
    torch.library.register_vmap(_operator, _rule, lib=library)
