"""Builds layers such as users write, and checks that `patch` leaves a look-alike alone."""

import random
import re

import numpy
import pytest
import torch
from torch import nn

from rmsnorm.torch import patch


def x_hat(x, eps=1e-6, dim=-1):
    """The normalized x, in float32."""
    x = x.float()
    return x * torch.rsqrt(x.square().mean(dim, keepdim=True) + eps)


def mean_square(x):
    return x.square().mean(-1, keepdim=True)


def norm(self, x):
    """A forward that `patch` accepts."""
    return (x_hat(x) * self.weight.float()).to(x.dtype)


def layer(forward, width=64, name="MyNorm", has_weight=True, **attributes):
    """A layer of a new class that has this forward."""
    made = type(name, (nn.Module,), {"forward": forward})()
    if has_weight:
        made.weight = nn.Parameter(torch.ones(width))
    for key, value in attributes.items():
        setattr(made, key, value)
    return made


def with_x_hat(function, width=64):
    """A layer that is like `norm`, except that `function` normalizes its float32 x."""
    return layer(lambda self, x: (function(x.float()) * self.weight.float()).to(x.dtype), width)


def differs_if(condition):
    """A layer that is like `norm`, except that its result is doubled where the condition holds."""
    return layer(lambda self, x: norm(self, x) * (2 if condition(self, x) else 1))


def cases_of(look_alikes):
    """Turns {words of a reason: {name: function that makes the layer}} into pytest's parameters."""
    return [
        pytest.param(make, reason, id=name)
        for reason, makers in look_alikes.items()
        for name, make in makers.items()
    ]


def assert_is_left_alone(look_alike, reason):
    """`patch` warns with this reason, and changes neither the layer nor a random generator."""

    def state():
        generators = (
            random.getstate(),
            numpy.random.get_state()[1:3],
            torch.get_rng_state().tolist(),
        )
        return type(look_alike), repr(vars(look_alike)), repr(generators)

    before = state()
    report = rf"1 of 1 norms:\n  {type(look_alike).__name__} .*: .*{re.escape(reason)}"
    with pytest.warns(UserWarning, match=report):
        assert patch(look_alike) == 0
    assert state() == before
