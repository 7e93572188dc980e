"""Layers that pass for RMSNorm on the samples, and that the sandbox must catch by what they do.

Most of them differ from it only for inputs, sizes or states that no sample has.
"""

import functools
import math
import os
import random
import time
import weakref

import numpy
import pytest
import torch
from torch import nn
from torch.nn import functional
from users_layers import (
    assert_is_left_alone,
    cases_of,
    differs_if,
    layer,
    mean_square,
    norm,
    with_x_hat,
    x_hat,
)

from rmsnorm.torch import patch

# The global state that some of them use.
KEPT = []
ELSEWHERE = torch.ones(())
CALLS = 0
STATE = {"scale": 1.0}


class ClippedGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, dy: dy.clamp(-1e30, 1e30))


def counts_calls(self, x):
    self.calls += 1
    return norm(self, x)


def counts_globally(self, x):
    global CALLS
    CALLS += 1
    return norm(self, x)


def swallows_errors(self, x):
    try:
        return norm(self, x).clamp(max=1e30)
    except Exception:  # noqa: BLE001
        return norm(self, x)


def imports_a_setting(self, x):
    import sys

    return norm(self, x) * getattr(sys, "scale", 1)


def scaled_by(scale):
    return layer(lambda self, x: norm(self, x) * self.scale(), scale=scale)


def closure_over(state):
    return lambda: state["scale"]


def catches_a_conversion(self, x):
    rows = int(x.shape[0])
    return norm(self, x.view(x.shape)) * (2 if rows == 77 else 1)


def scales_x_afterwards(self, x):
    y = norm(self, x)
    if not torch.is_grad_enabled():
        x.mul_(2)
    return y


def with_sublayer(forward):
    return layer(forward, name="RMS", after=nn.Identity())


LOOK_ALIKES = {
    "whose effects we cannot check": {
        "a compiled forward": lambda: layer(torch.compile(norm, backend=pytest.fail)),
        "a method of global state": lambda: scaled_by(lambda: STATE.get("scale")),
        "a cached function": lambda: layer(
            lambda self, x: norm(self, x) * functools.cache(float)(1)
        ),
        "a print": lambda: layer(lambda self, x: print(end="") or norm(self, x)),
        "by the environment": lambda: differs_if(lambda self, x: os.getenv("NO_SUCH_VARIABLE")),
        "by the clock": lambda: differs_if(lambda self, x: time.time() < 0),
        "in a process group": lambda: differs_if(
            lambda self, x: torch.distributed.is_initialized()
        ),
        "when compiled": lambda: differs_if(lambda self, x: torch.compiler.is_compiling()),
        "its own backward": lambda: with_x_hat(lambda x: x_hat(ClippedGradient.apply(x))),
        "it keeps x": lambda: with_x_hat(lambda x: KEPT.append(x) or x_hat(x)),
        "dropout": lambda: layer(
            lambda self, x: functional.dropout(norm(self, x), 1e-9, self.training)
        ),
        "a GELU gate": lambda: layer(lambda self, x, z: norm(self, x * functional.gelu(z))),
        "for a parameter": lambda: differs_if(
            lambda self, x: isinstance(self.weight, nn.Parameter)
        ),
        "by Python's chance": lambda: differs_if(lambda self, x: random.random() < 1e-9),
        "by NumPy's chance": lambda: differs_if(lambda self, x: numpy.random.rand() < 1e-9),
        "by PyTorch's chance": lambda: differs_if(lambda self, x: torch.rand(()) < 1e-9),
    },
    "which is not smooth arithmetic, a cast or a reshape": {
        "a second floor": lambda: with_x_hat(lambda x: functional.normalize(x.clamp(min=-1e18))),
        "a distant clamp": lambda: with_x_hat(lambda x: x_hat(x.clamp(-1e18, 1e18))),
        "a caught error": lambda: layer(swallows_errors),
        "no NaN": lambda: with_x_hat(lambda x: x_hat(x).nan_to_num()),
        "a constant statistic": lambda: with_x_hat(
            lambda x: x * (mean_square(x.detach()) + 1e-6).rsqrt()
        ),
        "a positive weight": lambda: layer(
            lambda self, x: (x_hat(x) * self.weight.abs()).type_as(x)
        ),
        "for a large value": lambda: differs_if(lambda self, x: mean_square(x).sum() > 1e37),
        "for a strided x": lambda: differs_if(lambda self, x: x.stride(-1) > 1),
    },
    "it uses the size of x for something other than a reshape": {
        "for 77 tokens": lambda: differs_if(lambda self, x: x.shape[:-1].numel() == 77),
        "for some dozens": lambda: differs_if(lambda self, x: 70 < x.shape[:-1].numel() < 99),
        "for a converted size": lambda: layer(catches_a_conversion),
        "for a divided size": lambda: differs_if(lambda self, x: x.size(0) / 7 == 11),
        "for a size as a range": lambda: differs_if(lambda self, x: len(range(x.size(0))) == 77),
        "for a size as text": lambda: differs_if(lambda self, x: "77" in str(x.shape)),
        "for a flattened size": lambda: differs_if(lambda self, x: x.flatten().size(0) == 77 * 64),
        "for a rebuilt shape": lambda: differs_if(
            lambda self, x: torch.Size(x.shape).numel() == 77
        ),
        "for long texts": lambda: differs_if(lambda self, x: x.shape[-2] > 9999),
        "for 77 rows": lambda: differs_if(lambda self, x: x.numel() // 64 == 77),
        "log-n scaling": lambda: layer(
            lambda self, x: norm(self, x) * max(1, math.log(x.numel(), 2**16))
        ),
        "a scale for long texts": lambda: layer(
            lambda self, x: norm(self, x) * (1 + x.size(-2) // 9999)
        ),
        "for many rows": lambda: differs_if(lambda self, x: x.shape.numel() > 10**6),
    },
    "where we support only its arguments, a weight, a bias and constants": {
        "a tensor from elsewhere": lambda: with_x_hat(lambda x: x_hat(x) * ELSEWHERE),
        "a bias of one element": lambda: layer(
            lambda self, x: norm(self, x) + self.bias.type_as(x), bias=nn.Parameter(torch.zeros(1))
        ),
        "a bias and a gate": lambda: layer(
            lambda self, x, z: norm(self, x * z.sigmoid()) + self.bias, bias=torch.zeros(64)
        ),
    },
    "has a clamp that we cannot show to be a floor for the row's norm": {
        "a distant floor": lambda: with_x_hat(lambda x: x_hat(x.clamp(min=-1e18))),
        "a floor that x's scale moves": lambda: with_x_hat(
            lambda x: functional.normalize(3 * x, dim=-1, eps=1e-15)
        ),
    },
    "it has a clamp that depends on the dtype, the rank or the mode": {
        "a floor in training": lambda: layer(
            lambda self, x: norm(self, x.float().clamp(min=-1e18) if self.training else x).type_as(
                x
            )
        ),
    },
    "it goes on computing after it has called `after`": {
        "a sub-layer first": lambda: with_sublayer(lambda self, x: norm(self, self.after(x))),
    },
    "it calls `after`, but returns something else": {
        "a sub-layer in place": lambda: with_sublayer(
            lambda self, x: (self.after(y := norm(self, x)), y)[1]
        ),
    },
    "it does not pass the result of `after` on": {
        "a sub-layer twice": lambda: with_sublayer(
            lambda self, x: (self.after(y := norm(self, x)), self.after(y))[1]
        ),
    },
    "it passes its sub-layer `after` something other than one tensor": {
        "a shortcut": lambda: with_sublayer(lambda self, x: self.after(norm(self, x), x)),
    },
    "it calls its sub-layers for some inputs or modes, but not for others": {
        "a sub-layer in training": lambda: with_sublayer(
            lambda self, x: self.after(norm(self, x)) if self.training else norm(self, x)
        ),
    },
    "it looks into its sub-layer `after`": {
        "a sub-layer's class": lambda: with_sublayer(
            lambda self, x: self.after(norm(self, x) * (1 + isinstance(self.after, torch.Size)))
        ),
    },
    "it reads its sub-layer `after`, but does not call it": {
        "a sub-layer as a switch": lambda: with_sublayer(
            lambda self, x: norm(self, x) * (2 if self.after is None else 1)
        ),
    },
    "it asks for a type, which may be that of a sub-layer": {
        "a sub-layer's type": lambda: with_sublayer(
            lambda self, x: self.after(norm(self, x) * (1 + (type(self.after) is nn.Identity)))
        ),
    },
    "it assigns to": {
        "a global counter": lambda: layer(counts_globally),
        "a counter": lambda: layer(counts_calls, calls=0),
    },
    "it calls its attribute `scale`, which is a closure": {
        "a closure over state": lambda: scaled_by(closure_over({"scale": 1.0})),
    },
    "it imports `sys` while it runs": {
        "an import": lambda: layer(imports_a_setting),
    },
    "it takes a part of a tensor": {
        "part of the row": lambda: with_x_hat(
            lambda x: x * (mean_square(x[..., :63]) + 1e-6).rsqrt()
        ),
    },
    "it passes 'cpu' to `to`": {
        "a named device": lambda: layer(lambda self, x: norm(self, x.to("cpu"))),
    },
    "it changes its operand `x` in place": {
        "it scales x afterwards": lambda: layer(scales_x_afterwards),
    },
    "it looks for an attribute `tag` on its weight": {
        "for a tagged weight": lambda: differs_if(lambda self, x: hasattr(self.weight, "tag")),
    },
    "it returns a tuple instead of one tensor": {
        "a pair": lambda: layer(lambda self, x: (norm(self, x), x)),
    },
    "it raises AttributeError on a test input": {
        "a log": lambda: layer(lambda self, x: self.log.append(1) or norm(self, x), log=[]),
    },
}


@pytest.mark.parametrize("make, reason", cases_of(LOOK_ALIKES))
def test_a_look_alike_is_left_before_it_has_any_effect(make, reason):
    assert_is_left_alone(make(), reason)
    assert CALLS == 0 and KEPT == []


def test_measuring_registers_no_class_and_keeps_no_weight():
    class Registered(nn.Module):
        def __init_subclass__(cls):
            registry.append(cls)

    registry = []
    kinds = [
        type("Scale", (Registered,), {"forward": f})
        for f in (norm, lambda self, x: x * self.weight)
    ]
    model = nn.Sequential(*(kind() for kind in kinds))
    for each in model:
        each.weight = nn.Parameter(torch.ones(8))
    assert patch(model, strict=True) == 1 and registry == kinds
    weights = [weakref.ref(each.weight) for each in model]
    del model, each
    assert [each() for each in weights] == [None, None]
