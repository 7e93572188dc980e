"""Gated layers of transformers, patched or compiled, and groups beside rows of a group's width."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from model_sides import patched
from problem import EPS, Problem, is_close
from python_sides import compiled
from timing import Side, looped
from torch import Tensor

import rmsnorm

CLASSES = {
    "qwen3-next": ("qwen3_next", "Qwen3NextRMSNormGated"),
    "mamba2": ("mamba2", "Mamba2RMSNormGated"),
}


def groups_in(width: int) -> int:
    return 8 if width >= 1024 else 2


def gated_layer(kind: str, problem: Problem) -> dict[str, Side]:
    """Backward reuses one recorded forward, and gives all three gradients."""
    folder, name = CLASSES[kind]
    made_by = getattr(import_module(f"transformers.models.{folder}.modeling_{folder}"), name)
    sizes = [problem.width, problem.width // groups_in(problem.width)][: 1 + (kind == "mamba2")]
    original = made_by(*sizes, eps=EPS)
    original.weight = torch.nn.Parameter(problem.weight)
    x, gate = (t.detach().requires_grad_() for t in (problem.x, problem.x.flip(0)))

    def call_of(layer: Any) -> Callable[[], tuple[Tensor, ...]]:
        if problem.dy is None:
            return torch.no_grad()(lambda: (layer(x, gate),))
        y, leaves, dy = layer(x, gate), (x, gate, original.weight), problem.dy
        return lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)

    expected = [result.float() for result in call_of(original)()]

    def side(layer: Any) -> Side:
        call = call_of(layer)
        return Side(
            looped(call), lambda: all(map(is_close, call(), expected, [3e-2] * len(expected)))
        )

    return {"rmsnorm": side(patched(rmsnorm, original)), "torch.compile": side(compiled(original))}


def groups(problem: Problem) -> dict[str, Side]:
    """Both run on the same memory. With a weight of ones they have the same y and dx."""
    count = groups_in(problem.width)

    def call(width: int, **options: int) -> Callable[[], Tensor]:
        x, out, weight = problem.x.view(-1, width), problem.out.view(-1, width), torch.ones(width)
        weight, dweight = weight.to(x.dtype), weight.clone()
        keywords: dict[str, Any] = dict(options)
        if problem.dy is None:
            return lambda: rmsnorm.rms_norm(x, weight, EPS, out=out, **keywords)
        dy = problem.dy.view(-1, width)
        keywords |= {"dx": out, "dweight": dweight}
        return lambda: rmsnorm.rms_norm_backward(x, weight, dy, EPS, **keywords)[0]

    grouped, ungrouped = call(problem.width, groups=count), call(problem.width // count)

    def agree() -> bool:
        return torch.equal(grouped().flatten().clone(), ungrouped().flatten())

    return {"rmsnorm": Side(looped(grouped), agree), "ungrouped": Side(looped(ungrouped), agree)}
