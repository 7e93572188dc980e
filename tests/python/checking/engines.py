"""Right and wrong implementations of RMSNorm, for the checkers to judge, and inputs for them."""

import functools
import math

import numpy as np
import torch


def small_only(function):
    """Skips conform's large cases, to save time. Its variants, of 12 rows of 40, still run."""

    @functools.wraps(function)
    def skipping(x, *others, **keywords):
        if math.prod(x.shape) > 500:
            raise NotImplementedError
        return function(x, *others, **keywords)

    return skipping


# --- On NumPy arrays ---


def plain(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def in_order(x, weight, eps):
    """Right, but its running sum has larger rounding errors than NumPy's pairwise one."""
    return x / np.sqrt(np.cumsum(x * x, -1)[..., -1:] / x.shape[-1] + eps) * weight


def eps_outside(x, weight, eps):
    return x / (np.sqrt((x * x).mean(-1, keepdims=True)) + eps) * weight


def inputs_with_an_outlier():
    """Returns x and a weight. One column of x is large, as in a language model."""
    random = np.random.default_rng(0)
    x = random.standard_normal((64, 4096), np.float32)
    x[:, 7] *= 100
    return x, 1 + random.standard_normal(4096, np.float32) / 10


# --- On PyTorch tensors ---


def eager(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


def llama(x, weight, eps):
    """Rounds the normalized value to x's dtype before the weight multiplies it."""
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)


def two_casts(x, weight, eps):
    """Widens x once for the statistic and once for the product, as flax.linen.RMSNorm does."""
    rstd = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    return (x.float() * (rstd * weight.float())).to(x.dtype)


def backward_of(function):
    """Autograd's backward for a forward function."""

    def backward(x, weight, dy, eps):
        inputs = x.detach().requires_grad_(), weight.detach().requires_grad_()
        return torch.autograd.grad(function(*inputs, eps), inputs, dy)

    return backward


def random_inputs(rows, width, dtype=torch.bfloat16):
    """Returns x, a weight and dy."""
    x, dy = torch.randn(2, rows, width).to(dtype)
    return x, (1 + torch.randn(width) / 5).to(dtype), dy
