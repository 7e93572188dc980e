"""This library, called from Python. `package` is rmsnorm, or an older version of it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from problem import EPS, Problem
from timing import Side, looped
from torch import Tensor

import rmsnorm


def ours_from_python(package: ModuleType, problem: Problem) -> Side:
    """Writes into the problem's outputs. It uses NumPy arrays, but tensors for bf16."""
    kind = problem.kind

    def array(tensor: Tensor | None) -> Any:
        return tensor if tensor is None or kind.x == "bf16" else tensor.numpy()

    x, weight, out = array(problem.x), array(problem.weight), array(problem.out)
    residual, total = array(problem.residual), array(problem.sum)
    dy, dsum, dweight = array(problem.dy), array(problem.dsum), array(problem.dweight)
    offset = kind.weight_offset
    rounding = kind.x if kind.early_rounding else None

    def forward() -> None:
        package.rms_norm(x, weight, EPS, out=out, weight_offset=offset, early_rounding=rounding)

    def forward_with_residual() -> None:
        package.add_rms_norm(
            x, residual, weight, EPS, out=out, sum_out=total, early_rounding=rounding
        )

    def backward() -> None:
        package.rms_norm_backward(
            x, weight, dy, EPS, dsum=dsum, dx=out, dweight=dweight, weight_offset=offset
        )

    if problem.backward:
        return problem.side(looped(backward))
    return problem.side(looped(forward_with_residual if kind.residual else forward))


def grouped_and_ungrouped(problem: Problem) -> dict[str, Side]:
    """A call with groups, beside a call on the same memory whose rows are as wide as one group.

    With a weight of ones the two have the same y and dx, which is how they are checked.
    """

    def make_call(width: int, **options: Any) -> Callable[[], Tensor]:
        x, out = problem.x.view(-1, width), problem.out.view(-1, width)
        weight = torch.ones(width, dtype=x.dtype)
        if problem.dy is None:
            return lambda: rmsnorm.rms_norm(x, weight, EPS, out=out, **options)
        dy = problem.dy.view(-1, width)
        options |= {"dx": out, "dweight": torch.ones(width)}
        return lambda: rmsnorm.rms_norm_backward(x, weight, dy, EPS, **options)[0]

    grouped = make_call(problem.width, groups=problem.groups)
    ungrouped = make_call(problem.width // problem.groups)

    def agree() -> bool:
        first = grouped().flatten().clone()  # the second call overwrites it
        return torch.equal(first, ungrouped().flatten())

    return {"rmsnorm": Side(looped(grouped), agree), "ungrouped": Side(looped(ungrouped), agree)}
