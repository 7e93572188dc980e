"""PyTorch as a peer, both eager and under torch.compile."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch._functorch.config
from problem import DTYPES, EPS, Problem
from timing import Side, looped
from torch import Tensor
from torch.nn.functional import rms_norm

# Takes x, the weight and the residual or None. Returns (y,), or (y, sum) if there is a residual.
Norm = Callable[[Tensor, Tensor, Any], tuple[Tensor, ...]]
Result = TypeVar("Result")

torch._functorch.config.donated_buffer = False  # otherwise a compiled backward can run only once


def pytorch_sides(problem: Problem) -> dict[str, Side]:
    norm = shortest_norm(problem)
    sides = {"PyTorch": side_of(norm, problem)}
    torch.compiler.reset()
    sides["torch.compile"] = side_of(compiled(norm), problem)
    if problem.kind.transposed:
        sides["PyTorch formula"] = side_of(formula, problem)
        sides["compiled formula"] = side_of(compiled(formula), problem)
    return sides


def shortest_norm(problem: Problem) -> Norm:
    """The case in as few of PyTorch's operations as it takes."""
    kind = problem.kind
    row_shape, y_dtype = (problem.width,), DTYPES[kind.y]
    rounds_early, offset = kind.early_rounding, kind.weight_offset
    is_one_operation = kind.x == kind.weight == (kind.residual or kind.x) and not offset

    def norm(x: Tensor, weight: Tensor, residual: Tensor | None) -> tuple[Tensor, ...]:
        if residual is not None:
            x = x + residual
        if rounds_early:
            y = rms_norm(x, row_shape, None, EPS) * weight
        elif is_one_operation:
            y = rms_norm(x, row_shape, weight, EPS)
        else:
            y = rms_norm(x.float(), row_shape, weight.float() + offset, EPS).to(y_dtype)
        return (y,) if residual is None else (y, x)

    return norm


def formula(x: Tensor, weight: Tensor, _residual: None) -> tuple[Tensor]:
    """This reads a transposed x where it lies, whereas PyTorch's rms_norm may copy it first."""
    return (x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * weight,)


def compiled(norm: Callable[..., Result]) -> Callable[..., Result]:
    # With the thread count named, Inductor's cache cannot give code that it made for another.
    options: Any = {"cpp.threads": torch.get_num_threads()}
    return torch.compile(norm, dynamic=False, fullgraph=True, options=options)


def side_of(norm: Norm, problem: Problem) -> Side:
    call = backward_call(norm, problem) if problem.backward else forward_call(norm, problem)
    return problem.side(looped(call), call)


def forward_call(norm: Norm, problem: Problem) -> Callable[[], tuple[Tensor, ...]]:
    x, weight, residual = problem.x, problem.weight, problem.residual
    norm(x, weight, residual)  # a compiled norm is compiled now, for the threads that are set now
    return lambda: norm(x, weight, residual)


def backward_call(norm: Norm, problem: Problem) -> Callable[[], tuple[Tensor, ...]]:
    """Every call reuses one recorded forward, which is not timed."""
    assert problem.dy is not None
    x, weight = problem.x.detach().requires_grad_(), problem.weight.detach().requires_grad_()
    if problem.dsum is None:
        outputs, gradients = norm(x, weight, None), [problem.dy]
    else:  # the problem's x is the sum, so we pass it as a residual that is added to zeros
        zeros = torch.zeros_like(x, dtype=DTYPES[problem.kind.x])
        outputs, gradients = norm(zeros, weight, x), [problem.dy, problem.dsum]
    leaves = x, weight
    return lambda: torch.autograd.grad(outputs, leaves, gradients, retain_graph=True)
