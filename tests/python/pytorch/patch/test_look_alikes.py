"""Users' own classes: those that compute our norm in other words, and those that nearly do."""

import copy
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
from torch.testing import assert_close

from rmsnorm.torch import patch

KEPT, ELSEWHERE, CALLS, STATE = [], torch.ones(()), 0, {"scale": 1.0}


def unit(x, eps=1e-6, dim=-1):
    x = x.float()
    return x * torch.rsqrt(x.square().mean(dim, keepdim=True) + eps)


def norm(self, x):
    return (unit(x) * self.weight.float()).to(x.dtype)


def layer(forward, width=64, name="MyNorm", **attributes):
    made = type(name, (nn.Module,), {"forward": forward})()
    for key, value in ({"weight": nn.Parameter(torch.ones(width))} | attributes).items():
        if value is not ...:
            setattr(made, key, value)
    return made


def of_unit(function, width=64):
    """A layer whose normalized f32 value is function(x)."""
    return layer(lambda self, x: (function(x.float()) * self.weight.float()).to(x.dtype), width)


def mean_square(x):
    return x.square().mean(-1, keepdim=True)


class ClippedGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, dy: dy.clamp(-1e30, 1e30))


def counts_calls(self, x):
    self.calls += 1
    return norm(self, x)


def swallows_errors(self, x):
    try:
        return norm(self, x).clamp(max=1e30)
    except Exception:  # noqa: BLE001
        return norm(self, x)


def scales_in_place(self, x):
    h = x.float()
    h = h * 1 if torch.is_grad_enabled() else h
    return (h.mul_(torch.rsqrt(mean_square(h) + 1e-6)) * self.weight.float()).to(x.dtype)


def differs_if(condition):
    return layer(lambda self, x: norm(self, x) * (2 if condition(self, x) else 1))


def counts_globally(self, x):
    global CALLS
    CALLS += 1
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


LOOK_ALIKES = {
    "a builtin": lambda: layer(torch.neg),
    "a builtin without a signature": lambda: layer(max),
    "a static method": lambda: layer(staticmethod(unit)),
    "a partial method": lambda: layer(functools.partialmethod(norm)),
    "a compiled forward": lambda: layer(torch.compile(norm, backend=pytest.fail)),
    "a closure over state": lambda: scaled_by(closure_over({"scale": 1.0})),
    "a method of global state": lambda: scaled_by(lambda: STATE.get("scale")),
    "a cached function": lambda: layer(lambda s, x: norm(s, x) * functools.cache(float)(1)),
    "a global counter": lambda: layer(counts_globally),
    "an import": lambda: layer(imports_a_setting),
    "a print": lambda: layer(lambda self, x: print(end="") or norm(self, x)),
    "by the environment": lambda: differs_if(lambda self, x: os.getenv("NO_SUCH_VARIABLE")),
    "by the clock": lambda: differs_if(lambda self, x: time.time() < 0),
    "in a process group": lambda: differs_if(lambda self, x: torch.distributed.is_initialized()),
    "when compiled": lambda: differs_if(lambda self, x: torch.compiler.is_compiling()),
    "for 77 tokens": lambda: differs_if(lambda self, x: x.shape[:-1].numel() == 77),
    "for some dozens": lambda: differs_if(lambda self, x: 70 < x.shape[:-1].numel() < 99),
    "for a converted size": lambda: layer(catches_a_conversion),
    "for a divided size": lambda: differs_if(lambda self, x: x.size(0) / 7 == 11),
    "for a size as a range": lambda: differs_if(lambda self, x: len(range(x.size(0))) == 77),
    "for a size as text": lambda: differs_if(lambda self, x: "77" in str(x.shape)),
    "for a flattened size": lambda: differs_if(lambda self, x: x.flatten().size(0) == 77 * 64),
    "for a rebuilt shape": lambda: differs_if(lambda s, x: torch.Size(x.shape).numel() == 77),
    "eps outside the root": lambda: of_unit(lambda x: x / (mean_square(x).sqrt() + 1e-8)),
    "n - 1": lambda: of_unit(lambda x: x * (mean_square(x) * 8192 / 8191 + 1e-6).rsqrt(), 8192),
    "a mean": lambda: of_unit(lambda x: unit(x - x.mean(-1, keepdim=True))),
    "a sum": lambda: of_unit(lambda x: x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()),
    "a floor for eps": lambda: of_unit(lambda x: x * mean_square(x).clamp(min=1e-30).rsqrt()),
    "a distant clamp": lambda: of_unit(lambda x: unit(x.clamp(-1e18, 1e18))),
    "no NaN": lambda: of_unit(lambda x: unit(x).nan_to_num()),
    "part of the row": lambda: of_unit(lambda x: x * (mean_square(x[..., :63]) + 1e-6).rsqrt()),
    "two dimensions": lambda: of_unit(lambda x: unit(x, dim=(-2, -1))),
    "channels first": lambda: of_unit(lambda x: unit(x, dim=1)),
    "a slight scale": lambda: of_unit(lambda x: unit(x) * 1.00001),
    "one column": lambda: of_unit(lambda x: unit(x) * torch.tensor([1.0] * 63 + [1.0001])),
    "through f16": lambda: of_unit(lambda x: unit(x).half()),
    "a constant statistic": lambda: of_unit(lambda x: x * (mean_square(x.detach()) + 1e-6).rsqrt()),
    "its own backward": lambda: of_unit(lambda x: unit(ClippedGradient.apply(x))),
    "a tensor from elsewhere": lambda: of_unit(lambda x: unit(x) * ELSEWHERE),
    "it keeps x": lambda: of_unit(lambda x: KEPT.append(x) or unit(x)),
    "16-bit arithmetic": lambda: layer(lambda s, x: x * (mean_square(x) + 1e-6).rsqrt() * s.weight),
    "always f32": lambda: layer(lambda self, x: unit(x) * self.weight),
    "another offset": lambda: layer(lambda s, x: (unit(x) * (s.weight.float() + 0.5)).type_as(x)),
    "a 16-bit offset": lambda: layer(lambda self, x: (unit(x) * (1 + self.weight)).type_as(x)),
    "the weight first": lambda: layer(lambda self, x: unit(x * self.weight).type_as(x)),
    "a positive weight": lambda: layer(lambda self, x: (unit(x) * self.weight.abs()).type_as(x)),
    "the dtype's eps": lambda: layer(
        lambda self, x: (unit(x, torch.finfo(x.dtype).eps) * self.weight.float()).to(x.dtype)
    ),
    "a bias of zeros": lambda: layer(
        lambda self, x: norm(self, x) + self.bias.type_as(x), bias=nn.Parameter(torch.zeros(64))
    ),
    "a scalar weight": lambda: layer(norm, 1),
    "dropout": lambda: layer(
        lambda self, x: functional.dropout(norm(self, x), 1e-9, self.training)
    ),
    "a sub-layer": lambda: layer(lambda s, x: s.after(norm(s, x)), name="RMS", after=nn.Identity()),
    "a pair": lambda: layer(lambda self, x: (norm(self, x), x)),
    "a residual": lambda: layer(lambda self, x, r=None: norm(self, x if r is None else x + r)),
    "a GELU gate": lambda: layer(lambda self, x, z: norm(self, x * functional.gelu(z))),
    "a 16-bit gate": lambda: layer(lambda self, x, z: norm(self, x * functional.silu(z))),
    "keywords": lambda: layer(lambda self, x, **options: norm(self, x) * options.get("scale", 1)),
    "a counter": lambda: layer(counts_calls, calls=0),
    "a log": lambda: layer(lambda self, x: self.log.append(1) or norm(self, x), log=[]),
    "a caught error": lambda: layer(swallows_errors),
    "in place": lambda: layer(scales_in_place),
    "in training": lambda: differs_if(lambda self, x: self.training),
    "in bf16 training": lambda: differs_if(lambda s, x: s.training and x.dtype is torch.bfloat16),
    "in f64": lambda: differs_if(lambda self, x: x.dtype is torch.float64),
    "without a graph": lambda: differs_if(lambda self, x: not torch.is_grad_enabled()),
    "under autocast": lambda: differs_if(lambda self, x: torch.is_autocast_enabled("cuda")),
    "on a GPU": lambda: differs_if(lambda self, x: x.device.type == "cuda"),
    "for images": lambda: differs_if(lambda self, x: x.ndim == 4),
    "for long texts": lambda: differs_if(lambda self, x: x.shape[-2] > 9999),
    "for 77 rows": lambda: differs_if(lambda self, x: x.numel() // 64 == 77),
    "log-n scaling": lambda: layer(lambda s, x: norm(s, x) * max(1, math.log(x.numel(), 2**16))),
    "a scale for long texts": lambda: layer(lambda s, x: norm(s, x) * (1 + x.size(-2) // 9999)),
    "for many rows": lambda: differs_if(lambda self, x: x.shape.numel() > 10**6),
    "for flat batches in training": lambda: differs_if(lambda s, x: s.training and x.ndim == 2),
    "for bf16 images": lambda: differs_if(lambda s, x: x.ndim == 4 and x.dtype is torch.bfloat16),
    "for a tagged weight": lambda: differs_if(lambda self, x: hasattr(self.weight, "tag")),
    "for a parameter": lambda: differs_if(lambda self, x: isinstance(self.weight, nn.Parameter)),
    "a squeeze": lambda: layer(lambda self, x: norm(self, x).squeeze(0)),
    "contiguous images": lambda: layer(lambda s, x: norm(s, x.contiguous() if x.ndim == 4 else x)),
    "no backward": lambda: of_unit(lambda x: (h := x * 1).mul_((mean_square(h) + 1e-6).rsqrt())),
    "for a large value": lambda: differs_if(lambda self, x: mean_square(x).sum() > 1e37),
    "for a strided x": lambda: differs_if(lambda self, x: x.stride(-1) > 1),
    "by Python's chance": lambda: differs_if(lambda self, x: random.random() < 1e-9),
    "by NumPy's chance": lambda: differs_if(lambda self, x: numpy.random.rand() < 1e-9),
    "by PyTorch's chance": lambda: differs_if(lambda self, x: torch.rand(()) < 1e-9),
}


@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_a_look_alike_is_left_as_it_was_with_a_warning(kind):
    def state():
        generators = (
            random.getstate(),
            numpy.random.get_state()[1:3],
            torch.get_rng_state().tolist(),
        )
        return type(made), repr(vars(made)), repr(generators), CALLS, len(KEPT)

    made = LOOK_ALIKES[kind]()
    before = state()
    with pytest.warns(UserWarning, match=rf"1 of 1 norms:\n  {type(made).__name__} .*: \w+"):
        assert patch(made) == 0
    assert state() == before


def by_heads(self, x):
    batch, tokens, width = x.shape
    heads = unit(x.reshape(batch * tokens, self.heads, width // self.heads), self.tiny)
    return self.weight * heads.reshape(batch, tokens, width).to(x.dtype)


def checks_its_width(self, x):
    if x.shape[-1] != self.size:
        raise ValueError(f"x has shape {x.shape}")
    return unit(x).type_as(x)


def without_autocast(self, x):
    with torch.autocast(x.device.type, enabled=False):
        weight = self.weight.to(x.device, torch.promote_types(self.weight.dtype, torch.float32))
        return (unit(x) * weight[None, :].squeeze(0)).to(x.dtype)


def has_an_unused_branch(self, x):
    if self.is_logged:
        KEPT.append(x)
    return norm(self, x)


class Subclass(nn.RMSNorm):
    def forward(self, hidden):
        return super().forward(hidden.float()).type_as(hidden)


TWINS = {
    "no telling name": lambda: layer(norm, name="Thing"),
    "a division": lambda: of_unit(lambda x: x / torch.sqrt((x * x).mean(-1, keepdim=True) + 3e-7)),
    "a vector norm": lambda: of_unit(
        lambda x: x * (x.norm(dim=-1, keepdim=True) ** 2 / x.size(-1) + 1e-5) ** -0.5
    ),
    "a scaled sum": lambda: of_unit(
        lambda x: 8 * x / ((x * x).sum(-1, keepdim=True) + 1e-4).sqrt()
    ),
    "no eps": lambda: of_unit(lambda x: x * mean_square(x).rsqrt()),
    "gamma": lambda: layer(
        lambda self, x: self.gamma * unit(x).to(x.dtype),
        weight=...,
        gamma=nn.Parameter(torch.ones(64)),
    ),
    "no weight": lambda: layer(
        lambda self, x: (x.float() * (mean_square(x.float()) + 1e-6).rsqrt()).type_as(x),
        name="Unit",
        weight=...,
    ),
    "a width of its own": lambda: layer(checks_its_width, weight=..., size=64),
    "no bias": lambda: layer(lambda self, x: norm(self, x) + getattr(self, "bias", 0)),
    "a NumPy eps": lambda: layer(by_heads, heads=1, tiny=numpy.float64(1e-5)),
    "no autocast": lambda: layer(without_autocast),
    "a decorator": lambda: layer(torch.autocast("cpu", enabled=False)(lambda s, x: norm(s, x))),
    "flat rows": lambda: layer(
        lambda s, x: norm(s, x.reshape(x.shape[:-1].numel(), x.size(-1))).contiguous().view(x.shape)
    ),
    "an unused branch": lambda: layer(has_an_unused_branch, is_logged=False),
    "heads": lambda: layer(by_heads, heads=4, tiny=1e-3),
    "a weight for each head": lambda: layer(norm, weight=nn.Parameter(torch.ones(4, 64))),
    "a subclass": lambda: Subclass(64),
    "a subclass without a weight": lambda: Subclass((4, 64), 1e-5, False),
}


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("kind", TWINS)
def test_a_twin_is_patched(kind):
    theirs = TWINS[kind]()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours = copy.deepcopy(theirs)
    assert patch(ours, strict=True) == 1
    for dtype, size in (torch.float32, 1e-3), (torch.bfloat16, 1.0):
        x = (size * torch.randn(3, 4, 64, dtype=dtype)).requires_grad_()
        assert type(ours(x).grad_fn).__name__ == "RMSNormFunctionBackward"
        assert_close(ours(x), theirs(x))


@pytest.mark.parametrize("width", [2, 3, 4, 17, 16384])
def test_any_width(width):
    assert patch(layer(norm, width), strict=True) == 1


def test_a_setting_that_changes_later_takes_effect():
    def forward(self, x):
        return (unit(x, self.tiny) * self.weight.float()).type_as(x) * self.scale

    ours, x = layer(forward, tiny=1e-6, scale=1), torch.randn(2, 64, requires_grad=True)
    assert patch(ours) == 1
    ours.tiny = 0.5
    assert_close(ours(x), unit(x, 0.5))
    assert type(ours(x).grad_fn).__name__ == "RMSNormFunctionBackward"
    ours.scale = 3
    assert_close(ours(x), 3 * unit(x, 0.5))


def test_layers_of_one_class_are_told_apart_by_their_settings():
    first = layer(lambda self, x: norm(self, x) * self.scale, scale=1)
    second, third = copy.deepcopy(first), copy.deepcopy(first)
    second.scale = 2
    with pytest.warns(UserWarning, match=r"1 of 3 norms:\n  MyNorm \(1, first 1\)"):
        assert patch(nn.Sequential(first, second, third)) == 2


@pytest.mark.parametrize("forward", [lambda s, x: unit(x, s.eps or 1e-2), lambda s, x: s.scaled(x)])
def test_what_is_not_a_plain_change_of_eps_goes_to_the_class(forward):
    theirs = layer(lambda self, x: forward(self, x).type_as(x), weight=..., eps=1e-6)
    type(theirs).scaled = lambda self, x: unit(x)
    ours, x = copy.deepcopy(theirs), torch.randn(2, 64)
    assert patch(ours) == 1
    for each in ours, theirs:
        each.eps, each.scaled = 0, torch.neg
    assert torch.equal(ours(x), theirs(x))
    type(theirs).forward = lambda self, x: x
    assert ours(x) is x


def test_a_gate_that_is_optional_in_name_only():
    def forward(self, x, gate=None):
        factor = 1 + self.training if gate is None else gate.float().sigmoid()
        return norm(self, x.float() * factor).type_as(x)

    theirs, x = layer(forward), 1e-4 * torch.randn(2, 64)
    ours = copy.deepcopy(theirs)
    assert patch(ours) == 1
    assert torch.equal(ours(x), theirs(x))


def test_a_bias_on_one_layer_says_nothing_about_the_next():
    first = layer(lambda s, x: norm(s, x) if s.bias is None else norm(s, x) + s.bias)
    second = copy.deepcopy(first)
    first.register_parameter("bias", nn.Parameter(torch.ones(64)))
    second.register_parameter("bias", None)
    with pytest.warns(UserWarning, match="uses `bias`"):
        assert patch(nn.Sequential(first, second)) == 1


def test_probing_leaves_registries_and_memory_alone():
    class Registered(nn.Module):
        def __init_subclass__(cls):
            registry.append(cls)

    registry = []
    kinds = [
        type("Scale", (Registered,), {"forward": f}) for f in (norm, lambda s, x: x * s.weight)
    ]
    model = nn.Sequential(*(kind() for kind in kinds))
    for each in model:
        each.weight = nn.Parameter(torch.ones(8))
    assert patch(model, strict=True) == 1 and registry == kinds
    weights = [weakref.ref(each.weight) for each in model]
    del model, each
    assert [each() for each in weights] == [None, None]
