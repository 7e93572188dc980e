"""Gradients of a probe, computed without autograd's engine.

Where there is a GPU, the engine's first run starts the driver and a thread for each device. A child
that is forked after that can use neither. Patching or loading a model must not have that effect.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node


@torch.no_grad()
def gradients(y: Tensor, leaves: list[Tensor], dy: Tensor) -> tuple[Tensor, ...]:
    """As torch.autograd.grad, for a graph whose operators each have one output."""
    waiting: dict[Any, Tensor] = {y.grad_fn: dy} if y.grad_fn else {}
    found = {id(y): dy}
    while waiting:
        node = max(waiting, key=_order)
        gradient = waiting.pop(node)
        if hasattr(node, "variable"):
            found[id(node.variable)] = gradient
            continue
        results = node(gradient)
        results = results if isinstance(results, tuple) else (results,)
        for (earlier, _), result in zip(node.next_functions, results, strict=True):
            if earlier is not None and result is not None:
                wanted = earlier._input_metadata[0]  # the operator may have broadcast or promoted
                result = result.sum_to_size(wanted.shape).to(wanted.dtype)
                waiting[earlier] = waiting[earlier] + result if earlier in waiting else result
    if any(id(each) not in found for each in leaves):
        raise RuntimeError("an input gets no gradient")
    return tuple(found[id(each)] for each in leaves)


def _order(node: Node) -> int:
    """A node is complete once all later ones have run. A leaf's comes last."""
    return -1 if hasattr(node, "variable") else node._sequence_nr()
