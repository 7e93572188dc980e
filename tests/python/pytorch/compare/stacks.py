"""Small models with norms of any class, and what the tests of `compare` ask of a report."""

import copy

import torch
from torch import nn
from users_layers import x_hat

WIDTH = 64


class LlamaNorm(nn.Module):
    def __init__(self, width=WIDTH, eps=1e-5):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x):
        return self.weight * x_hat(x, self.eps).to(x.dtype)


class Stack(nn.Module):
    """Residual blocks, whose norms are called norms.0, norms.1 and so on."""

    def __init__(self, make_norm=LlamaNorm, depth=4):
        super().__init__()
        self.norms = nn.ModuleList(make_norm() for _ in range(depth))
        self.linears = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(depth))
        for parameter in self.norms.parameters():
            nn.init.uniform_(parameter, 0.5, 1.5)

    def forward(self, x):
        for norm, linear in zip(self.norms, self.linears, strict=True):
            x = x + linear(norm(x))
        return x


def two_stacks(dtype=torch.float32, make_norm=LlamaNorm):
    """Returns two equal models and an input."""
    a = Stack(make_norm).to(dtype)
    return a, copy.deepcopy(a), torch.randn(2, 5, WIDTH).to(dtype)


def with_forward(layer, forward):
    """Moves the layer to a class of its own, which has this forward."""
    layer.__class__ = type(type(layer).__name__, (type(layer),), {"forward": forward})


def verdicts(report):
    return [norm.verdict for norm in report.norms]


def only_fault(report, name):
    """The report blames this norm and no other, and nothing differs before it."""
    assert not report
    assert [norm.name for norm in report.faults] == [name], report
    assert report.first == report.faults[0], report
    return report.first
