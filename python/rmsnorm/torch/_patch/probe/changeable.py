"""Finds the operands that a forward lets its caller change in place before backward.

Those are the ones that it does not save for backward as they are. `runtime.snapshots` copies them.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from ..._ops.call import BROADCAST, Tensors
from ..runtime.snapshots import ChangeableOperands, signature_of


def find_changeable_operands(
    forward: Callable[[Tensors], Tensor], samples: Iterable[Tensors]
) -> ChangeableOperands:
    """Runs `forward` on each sample. It must record gradients."""
    return {signature_of(sample): _not_saved(forward, sample) for sample in samples}


def _not_saved(forward: Callable[[Tensors], Tensor], sample: Tensors) -> tuple[str, ...]:
    operands = {
        name: operand if name in BROADCAST else operand.clone().requires_grad_()
        for name, operand in sample.items()
    }
    saved: list[Tensor] = []
    with saved_tensors_hooks(pack_hook=saved.append, unpack_hook=lambda _: torch.empty(0)):
        forward(operands)
    addresses = {tensor.data_ptr() for tensor in saved}
    saved.clear()  # each tensor's graph refers to this list, and the cycle would keep their memory
    return tuple(name for name, operand in operands.items() if operand.data_ptr() not in addresses)
