"""Finds which operands a forward saves for backward as they are. See `runtime.snapshots` for why."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from ..._ops.call import BROADCAST, Tensors
from ..runtime.snapshots import SavedOperands, signature_of


def find_saved_operands(
    forward: Callable[[Tensors], Tensor], samples: Iterable[Tensors]
) -> SavedOperands:
    """Runs `forward` on each sample. It must record gradients."""
    return {signature_of(sample): _saved_from(forward, sample) for sample in samples}


def _saved_from(forward: Callable[[Tensors], Tensor], sample: Tensors) -> tuple[str, ...]:
    operands = {
        name: operand if name in BROADCAST else operand.clone().requires_grad_()
        for name, operand in sample.items()
    }
    saved: list[Tensor] = []
    with saved_tensors_hooks(pack_hook=saved.append, unpack_hook=lambda _: torch.empty(0)):
        forward(operands)
    addresses = {tensor.data_ptr() for tensor in saved}
    saved.clear()  # each tensor's graph refers to this list, and the cycle would keep their memory
    return tuple(name for name, operand in operands.items() if operand.data_ptr() in addresses)
