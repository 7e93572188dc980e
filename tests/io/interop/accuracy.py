"""Compares our results with PyTorch's, within the error bounds of docs/reference/numerics.md."""

import math
from typing import NamedTuple

import torch
from torch.overrides import TorchFunctionMode

UNIT_ROUNDOFF = 2.0**-24  # of f32
F32_FORWARD_ULP = 6  # the most that an f32 y is off the exact one


def ulp(values, dtype):
    info = torch.finfo(dtype)
    return info.eps * values.double().abs().clamp(min=info.tiny).log2().floor().exp2()


def assert_within(actual, expected, bound):
    """A NaN fails this, and so does an empty tensor."""
    assert actual.shape == expected.shape and actual.numel() > 0
    error = (actual.double() - expected.double()).abs()
    assert (error <= bound).all(), f"{(error / bound).max():.3g} times the bound"


def assert_matches(actual, expected, rounded_to=None):
    """Compares y with that of another implementation, which also computes in f32.

    `rounded_to` is a 16-bit dtype that both round to on the way, even if y is wider.
    """
    assert actual.dtype == expected.dtype
    if rounded_to is None and expected.itemsize == 2:
        rounded_to = expected.dtype
    if rounded_to is None:
        assert_within(actual, expected, 2 * F32_FORWARD_ULP * ulp(expected, torch.float32))
    else:
        assert (actual == expected).double().mean() >= 0.999
        assert_within(actual, expected, 2 * ulp(expected, rounded_to))


class _InFloat64(TorchFunctionMode):
    """Lets a class that casts to f32 run in f64 throughout."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.float:
            func = torch.Tensor.double
        args = [torch.float64 if arg is torch.float32 else arg for arg in args]
        return func(*args, **(kwargs or {}))


class Results(NamedTuple):
    y: torch.Tensor
    dx: torch.Tensor
    dweight: torch.Tensor


def in_float64(function, x, weight, dy):
    """Computes function(x, weight) and its gradients, by autograd in f64."""
    x, weight = (tensor.detach().double().requires_grad_() for tensor in (x, weight))
    with _InFloat64():
        y = function(x, weight)
    dx, dweight = torch.autograd.grad(y, (x, weight), dy.double())
    return Results(y.detach(), dx, dweight)


def assert_gradients(gradients, exact, *, x, scale, dy, eps, dsum=0.0):
    """Holds the command's `gradients` to the `exact` Results.

    `scale` is the weight plus its offset. `dsum` is the gradient that reaches a residual sum
    directly, which `exact` lacks. docs/reference/numerics.md derives the bounds and their
    constants.
    """
    x, scale, dy = (tensor.detach().double() for tensor in (x, scale, dy))
    rows, width = x.shape
    sum_depth = 10 + math.ceil(math.log2(math.ceil(width / 256)))  # roundings in a row's sum
    rstd = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    abs_x_hat, abs_g = (x * rstd).abs(), (dy * scale).abs()

    dx = exact.dx + dsum
    dx_terms = rstd * (abs_g + abs_x_hat * (abs_g * abs_x_hat).mean(-1, keepdim=True)) + abs(dsum)
    dx_bound = (2.5 * sum_depth + 9) * UNIT_ROUNDOFF * dx_terms
    if gradients["dx"].itemsize == 2:
        dx_bound += ulp(dx.abs() + dx_bound, gradients["dx"].dtype) / 2
    assert_within(gradients["dx"], dx, dx_bound)

    # dweight is summed in order within a block of rows, and then pairwise over the blocks.
    max_blocks = min(max(2**21 // width, 256), 8192)
    block_rows = max(8, math.ceil(rows / max_blocks))
    roundings = sum_depth / 2 + 4 + block_rows + math.ceil(math.log2(math.ceil(rows / block_rows)))
    dweight_terms = (dy.abs() * abs_x_hat).sum(0)
    assert_within(gradients["dweight"], exact.dweight, roundings * UNIT_ROUNDOFF * dweight_terms)
