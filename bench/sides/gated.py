"""The gated layers of transformers, patched by us or compiled by PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from problem import EPS, Problem, is_close
from timing import Side, looped
from torch import Tensor

import rmsnorm

from .models import patched
from .pytorch import compiled

TOLERANCE = 3e-2  # against the original layer, which rounds to bf16 between its steps


def original_layer(kind: str, problem: Problem) -> Any:
    """The imports are here because they take seconds."""
    if kind == "mamba2":
        from transformers.models.mamba2.modeling_mamba2 import Mamba2RMSNormGated

        group_width = problem.width // problem.groups
        return Mamba2RMSNormGated(problem.width, group_width, eps=EPS)  # type: ignore[no-untyped-call]
    from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextRMSNormGated

    return Qwen3NextRMSNormGated(problem.width, eps=EPS)


def patched_and_compiled(kind: str, problem: Problem) -> dict[str, Side]:
    """Backward reuses one recorded forward, and gives all three gradients."""
    original = original_layer(kind, problem)
    original.weight = torch.nn.Parameter(problem.weight)
    x = problem.x.detach().requires_grad_()
    gate = problem.x.flip(0).requires_grad_()

    def make_call(layer: Any) -> Callable[[], tuple[Tensor, ...]]:
        if problem.dy is None:
            return torch.no_grad()(lambda: (layer(x, gate),))
        y, leaves, dy = layer(x, gate), (x, gate, original.weight), problem.dy
        return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)

    expected = [result.float() for result in make_call(original)()]

    def side_of(layer: Any) -> Side:
        call = make_call(layer)

        def is_right() -> bool:
            pairs = zip(call(), expected, strict=True)
            return all(is_close(actual, wanted, TOLERANCE) for actual, wanted in pairs)

        return Side(looped(call), is_right)

    torch.compiler.reset()
    return {
        "rmsnorm": side_of(patched(rmsnorm, original)),
        "torch.compile": side_of(compiled(original)),
    }
