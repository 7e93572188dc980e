"""Computes the gradients of a sample without autograd's engine, by calling the graph's nodes.

Where there is a GPU, the engine's first run starts the driver and a thread for each device. A child
that is forked after that can use neither. Patching or loading a model must not have that effect.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

from ..._ops.call import Tensors


@torch.no_grad()
def backpropagate(y: Tensor, dy: Tensor, leaves: Tensors) -> Tensors:
    """The gradient of each leaf, under the leaf's name. Each operator must have one output."""
    pending: dict[Any, Tensor] = {y.grad_fn: dy} if y.grad_fn else {}  # each node's gradient so far
    gradient_by_id = {id(y): dy}  # y may be a leaf itself
    while pending:
        node = max(pending, key=_position_in_forward)
        gradient = pending.pop(node)
        if _is_leaf(node):
            gradient_by_id[id(node.variable)] = gradient
            continue
        results = node(gradient)
        if not isinstance(results, tuple):
            results = (results,)
        for (earlier, _), result in zip(node.next_functions, results, strict=True):
            if earlier is None or result is None:
                continue
            expected = earlier._input_metadata[0]  # the operator may have broadcast or promoted
            result = result.sum_to_size(expected.shape).to(expected.dtype)
            pending[earlier] = pending[earlier] + result if earlier in pending else result

    for name, leaf in leaves.items():
        if id(leaf) not in gradient_by_id:
            raise RuntimeError(f"{name} gets no gradient")
    return {name: gradient_by_id[id(leaf)] for name, leaf in leaves.items()}


def _is_leaf(node: Node) -> bool:
    return hasattr(node, "variable")


def _position_in_forward(node: Node) -> int:
    """The order in which forward created the nodes, with the leaves before all others.

    Backward runs them in reverse, since a node's gradient is complete once all later ones have run.
    """
    return -1 if _is_leaf(node) else node._sequence_nr()
