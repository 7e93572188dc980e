"""Users' own classes: those that compute our norm in other words, and those that only nearly do."""

import copy
import functools

import numpy
import pytest
import torch
from pairs import runs_our_kernel
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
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

LOG = []


def scales_in_place(self, x):
    h = x.float()
    h = h * 1 if torch.is_grad_enabled() else h
    return (h.mul_(torch.rsqrt(mean_square(h) + 1e-6)) * self.weight.float()).to(x.dtype)


LOOK_ALIKES = {
    "its forward is not a method written in Python": {
        "a builtin": lambda: layer(torch.neg),
        "a builtin without a signature": lambda: layer(max),
        "a static method": lambda: layer(staticmethod(x_hat)),
        "a partial method": lambda: layer(functools.partialmethod(norm)),
    },
    "its forward takes (x, **options)": {
        "keywords": lambda: layer(
            lambda self, x, **options: norm(self, x) * options.get("scale", 1)
        ),
    },
    "its weight has shape [1]": {
        "a scalar weight": lambda: layer(norm, 1),
    },
    "its weight has shape [4, 1, 64]": {
        "a weight for each head": lambda: layer(norm, weight=nn.Parameter(torch.ones(4, 1, 64))),
    },
    "it takes a statistic along dimensions 1 and 2": {
        "two dimensions": lambda: with_x_hat(lambda x: x_hat(x, dim=(-2, -1))),
    },
    "it takes a statistic along dimensions 2 and 3": {
        "over the pixels": lambda: layer(
            lambda self, x: x_hat(x, dim=(2, 3)) * self.weight[:, None, None]
        ),
    },
    "it takes a statistic along dimension 1, and not over one row": {
        "a weight along another axis": lambda: with_x_hat(lambda x: x_hat(x, dim=1)),
    },
    "it works along the last dimension, but adds its eps of 1e-08 outside the root": {
        "eps outside the root": lambda: with_x_hat(lambda x: x / (mean_square(x).sqrt() + 1e-8)),
        "eps beside the norm": lambda: with_x_hat(
            lambda x: x / (x.norm(dim=-1, keepdim=True) + 1e-8)
        ),
    },
    "matches RMSNorm only for large rows": {
        "eps twice": lambda: with_x_hat(lambda x: x * (mean_square(x) + 1e-6 + 2e-6).rsqrt()),
    },
    "divides the sum of the squares by n - 1": {
        "n - 1": lambda: with_x_hat(
            lambda x: x * (mean_square(x) * 8192 / 8191 + 1e-6).rsqrt(), 8192
        ),
    },
    "subtracts the mean, as LayerNorm does": {
        "a mean": lambda: with_x_hat(lambda x: x_hat(x - x.mean(-1, keepdim=True))),
    },
    "it works along dimension 1, but divides by the standard deviation": {
        "a variance": lambda: layer(
            lambda self, x: x * (x.var(1, keepdim=True) + 1e-6).rsqrt() * self.weight[:, None, None]
        ),
    },
    "divides by the L1 norm": {
        "p = 1": lambda: with_x_hat(lambda x: functional.normalize(x, p=1, dim=-1)),
    },
    "scales each row by something other than its inverse root mean square": {
        "p = 4": lambda: with_x_hat(lambda x: x / x.norm(4, -1, keepdim=True)),
    },
    "also applies `silu`": {
        "an activation": lambda: with_x_hat(lambda x: functional.silu(x_hat(x))),
    },
    "does not scale all elements of a row alike": {
        "one column": lambda: with_x_hat(lambda x: x_hat(x) * torch.tensor([1.0] * 63 + [1.0001])),
        "through f16": lambda: with_x_hat(lambda x: x_hat(x).half()),
        "a constant bias": lambda: layer(lambda self, x: norm(self, x) + 0.01),
    },
    "scales by 0.5 + weight": {
        "another offset": lambda: layer(
            lambda self, x: (x_hat(x) * (self.weight.float() + 0.5)).type_as(x)
        ),
    },
    "does not simply multiply the normalized row by its weight": {
        "the weight first": lambda: layer(lambda self, x: x_hat(x * self.weight).type_as(x)),
    },
    "does not simply add its bias at the end": {
        "the bias first": lambda: layer(
            lambda self, x: (x_hat(x) + self.bias) * self.weight, bias=torch.zeros(64)
        ),
    },
    "does not use `r` as a SiLU or sigmoid gate": {
        "a residual": lambda: layer(lambda self, x, r=None: norm(self, x if r is None else x + r)),
    },
    "its output changes when gradients are recorded": {
        "without a graph": lambda: differs_if(lambda self, x: not torch.is_grad_enabled()),
    },
    "its backward fails on a test input": {
        "in place": lambda: layer(scales_in_place),
        "no backward": lambda: with_x_hat(
            lambda x: (h := (x * 1)).mul_((mean_square(h) + 1e-6).rsqrt())
        ),
    },
    "its output changes in training": {
        "in training": lambda: differs_if(lambda self, x: self.training),
        "in bf16 training": lambda: differs_if(
            lambda self, x: self.training and x.dtype is torch.bfloat16
        ),
        "for flat batches in training": lambda: differs_if(
            lambda self, x: self.training and x.ndim == 2
        ),
    },
    "its output changes under autocast": {
        "under autocast": lambda: differs_if(lambda self, x: torch.is_autocast_enabled("cuda")),
    },
    "its output changes on a GPU": {
        "on a GPU": lambda: differs_if(lambda self, x: x.device.type == "cuda"),
    },
    "it computes something else for an x of shape": {
        "for images": lambda: differs_if(lambda self, x: x.ndim == 4),
        "for bf16 videos": lambda: differs_if(
            lambda self, x: x.ndim == 5 and x.dtype is torch.bfloat16
        ),
        "a squeeze": lambda: layer(lambda self, x: norm(self, x).squeeze(0)),
    },
    "its output keeps the layout of x for some inputs, but not for others": {
        "contiguous images": lambda: layer(
            lambda self, x: norm(self, x.contiguous() if x.ndim == 4 else x)
        ),
    },
    "its output is not contiguous even though x is": {
        "always channels-last": lambda: layer(
            lambda self, x: norm(self, x.movedim(1, -1).contiguous()).movedim(-1, 1)
        ),
    },
}


@pytest.mark.parametrize("make, reason", cases_of(LOOK_ALIKES))
def test_a_look_alike_is_left_with_the_reason(make, reason):
    assert_is_left_alone(make(), reason)


def by_heads(self, x):
    batch, tokens, width = x.shape
    heads = x_hat(x.reshape(batch * tokens, self.heads, width // self.heads), self.tiny)
    return self.weight * heads.reshape(batch, tokens, width).to(x.dtype)


def only_for_images(self, x):
    _batch, _height, _width, _channels = x.shape
    return norm(self, x)


def checks_its_width(self, x):
    if x.shape[-1] != self.size:
        raise ValueError(f"x has shape {x.shape}")
    return x_hat(x).type_as(x)


def without_autocast(self, x):
    with torch.autocast(x.device.type, enabled=False):
        weight = self.weight.to(x.device, torch.promote_types(self.weight.dtype, torch.float32))
        return (x_hat(x) * weight[None, :].squeeze(0)).to(x.dtype)


def has_an_unused_branch(self, x):
    if self.is_logged:
        LOG.append(x)
    return norm(self, x)


class Subclass(nn.RMSNorm):
    def forward(self, hidden):
        return super().forward(hidden.float()).type_as(hidden)


EQUIVALENTS = {
    "no telling name": lambda: layer(norm, name="Thing"),
    "a division": lambda: with_x_hat(
        lambda x: x / torch.sqrt((x * x).mean(-1, keepdim=True) + 3e-7)
    ),
    "a vector norm": lambda: with_x_hat(
        lambda x: x * (x.norm(dim=-1, keepdim=True) ** 2 / x.size(-1) + 1e-5) ** -0.5
    ),
    "a scaled sum": lambda: with_x_hat(
        lambda x: 8 * x / ((x * x).sum(-1, keepdim=True) + 1e-4).sqrt()
    ),
    "a sum": lambda: with_x_hat(lambda x: x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()),
    "a clamped norm": lambda: with_x_hat(
        lambda x: x / x.norm(dim=-1, keepdim=True).clamp_min(0.01)
    ),
    "a clamped mean": lambda: with_x_hat(lambda x: x * mean_square(x).clamp(min=1e-6).rsqrt()),
    "a slight factor": lambda: with_x_hat(lambda x: x_hat(x) * 1.00001),
    "a factor in two steps": lambda: with_x_hat(lambda x: x_hat(x) * -3 / 7),
    "a bias": lambda: layer(
        lambda self, x: (x_hat(x) * self.weight + self.beta).type_as(x),
        beta=nn.Parameter(torch.zeros(64)),
    ),
    "only a bias": lambda: layer(
        lambda self, x: (x_hat(x) + self.bias).type_as(x),
        has_weight=False,
        bias=nn.Parameter(torch.zeros(64)),
    ),
    "a weight with leading ones": lambda: layer(norm, weight=nn.Parameter(torch.ones(1, 1, 64))),
    "channels first, with no telling name": lambda: layer(
        lambda self, x: (x_hat(x, dim=1) * self.weight).type_as(x),
        name="Thing",
        weight=nn.Parameter(torch.ones(1, 4, 1)),
    ),
    "channels first, by a transpose": lambda: layer(
        lambda self, x: norm(self, x.transpose(1, 2)).transpose(1, 2), width=4
    ),
    "channels first, by their number": lambda: layer(
        lambda self, x: (
            x.float() * (x.float().square().sum(1, keepdim=True) / x.shape[1] + 1e-6).rsqrt()
        ).type_as(x),
        has_weight=False,
    ),
    "an axis in an attribute": lambda: layer(
        lambda self, x: x_hat(x, dim=self.axis).type_as(x), has_weight=False, axis=0
    ),
    "an option": lambda: layer(lambda self, x, scale=1: norm(self, x) * scale),
    "no eps": lambda: with_x_hat(lambda x: x * mean_square(x).rsqrt()),
    "gamma": lambda: layer(
        lambda self, x: self.gamma * x_hat(x).to(x.dtype),
        has_weight=False,
        gamma=nn.Parameter(torch.ones(64)),
    ),
    "no weight": lambda: layer(
        lambda self, x: (x.float() * (mean_square(x.float()) + 1e-6).rsqrt()).type_as(x),
        name="Unit",
        has_weight=False,
    ),
    "a width of its own": lambda: layer(checks_its_width, has_weight=False, size=64),
    "no bias": lambda: layer(lambda self, x: norm(self, x) + getattr(self, "bias", 0)),
    "a NumPy eps": lambda: layer(by_heads, heads=1, tiny=numpy.float64(1e-5)),
    "no autocast": lambda: layer(without_autocast),
    "a decorator": lambda: layer(
        torch.autocast("cpu", enabled=False)(lambda self, x: norm(self, x))
    ),
    "flat rows": lambda: layer(
        lambda self, x: (
            norm(self, x.reshape(x.shape[:-1].numel(), x.size(-1))).contiguous().view(x.shape)
        )
    ),
    "an unused branch": lambda: layer(has_an_unused_branch, is_logged=False),
    "heads": lambda: layer(by_heads, heads=4, tiny=1e-3),
    "a weight for each head": lambda: layer(norm, weight=nn.Parameter(torch.ones(4, 64))),
    "a subclass": lambda: Subclass(64),
    "a subclass without a weight": lambda: Subclass((4, 64), 1e-5, False),
}


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("name", EQUIVALENTS)
def test_an_equivalent_formula_is_patched(name):
    theirs = EQUIVALENTS[name]()
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours = copy.deepcopy(theirs)
    assert patch(ours, strict=True) == 1
    for dtype, size in (torch.float32, 1e-3), (torch.bfloat16, 1.0):
        x = (size * torch.randn(3, 4, 64, dtype=dtype)).requires_grad_()
        assert type(ours(x).grad_fn).__name__ == "RMSNormFunctionBackward"
        assert_close(ours(x), theirs(x))


def test_a_layer_that_takes_only_images_is_patched_for_those():
    ours, x = layer(only_for_images), torch.randn(2, 3, 5, 64)
    assert patch(ours) == 1 and runs_our_kernel(ours, x)
    assert_close(ours(x), x_hat(x))
    with pytest.raises(ValueError, match="not enough values to unpack"):
        ours(x[0])


@pytest.mark.parametrize("width", [2, 3, 4, 17, 16384])
def test_a_layer_of_any_width_is_patched(width):
    assert patch(layer(norm, width), strict=True) == 1


def test_a_setting_that_changes_later_takes_effect():
    def forward(self, x):
        return (x_hat(x, self.tiny) * self.weight.float()).type_as(x) * self.scale

    ours, x = layer(forward, tiny=1e-6, scale=1), torch.randn(2, 64, requires_grad=True)
    assert patch(ours) == 1
    ours.tiny = 0.5
    assert_close(ours(x), x_hat(x, 0.5))
    assert type(ours(x).grad_fn).__name__ == "RMSNormFunctionBackward"
    ours.scale = 3
    assert_close(ours(x), 3 * x_hat(x, 0.5))


def test_layers_of_one_class_are_told_apart_by_their_settings():
    first = layer(lambda self, x: norm(self, x) + self.shift, shift=0)
    second, third = copy.deepcopy(first), copy.deepcopy(first)
    second.shift = 2
    with pytest.warns(UserWarning, match=r"1 of 3 norms:\n  MyNorm \(1, first 1\)"):
        assert patch(nn.Sequential(first, second, third)) == 2


@pytest.mark.parametrize(
    "forward", [lambda self, x: x_hat(x, self.eps or 1e-2), lambda self, x: self.scaled(x)]
)
def test_what_is_not_a_plain_change_of_eps_goes_to_the_class(forward):
    theirs = layer(lambda self, x: forward(self, x).type_as(x), has_weight=False, eps=1e-6)
    type(theirs).scaled = lambda self, x: x_hat(x)
    ours, x = copy.deepcopy(theirs), torch.randn(2, 64)
    assert patch(ours) == 1
    for each in ours, theirs:
        each.eps, each.scaled = 0, torch.neg
    assert torch.equal(ours(x), theirs(x))
    type(theirs).forward = lambda self, x: x
    assert ours(x) is x


def test_a_call_without_the_gate_goes_to_the_class_if_it_is_not_the_plain_norm():
    def forward(self, x, gate=None):
        factor = 1 + self.training if gate is None else gate.float().sigmoid()
        return norm(self, x.float() * factor).type_as(x)

    theirs, x = layer(forward), 1e-4 * torch.randn(2, 64)
    ours = copy.deepcopy(theirs)
    assert patch(ours) == 1
    assert torch.equal(ours(x), theirs(x))


def test_a_bias_on_one_layer_says_nothing_about_the_next():
    first = layer(lambda self, x: norm(self, x) if self.bias is None else norm(self, x) + self.bias)
    second = copy.deepcopy(first)
    first.register_parameter("bias", nn.Parameter(torch.ones(64)))
    second.register_parameter("bias", None)
    x = torch.randn(2, 64)
    assert patch(nn.Sequential(first, second)) == 2
    assert_close((first(x), second(x)), (x_hat(x) + 1, x_hat(x)))
    first.bias, second.bias = second.bias, first.bias
    assert_close((first(x), second(x)), (x_hat(x), x_hat(x) + 1))


def test_a_call_that_gives_an_option_goes_to_the_class():
    ours, x = layer(lambda self, x, scale=1: norm(self, x) * scale), torch.randn(2, 64)
    assert patch(ours) == 1
    assert_close((ours(x, 2), ours(x, scale=3)), (2 * x_hat(x), 3 * x_hat(x)))


def test_sublayers_are_called_as_they_are_at_the_time():
    ours = layer(lambda self, x: self.act(norm(self, x)), name="RMS", act=nn.ReLU(inplace=True))
    x = torch.randn(2, 64, requires_grad=True)
    assert patch(ours) == 1 and runs_our_kernel(ours, x)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours(x), x_hat(x).relu())))
    ours.act = nn.Tanh()
    ours.act.register_forward_hook(lambda module, inputs, y: -y)
    assert runs_our_kernel(ours, x)
    assert_close(ours(x), -x_hat(x).tanh())
    del ours.act
    ours.act = torch.neg
    assert_close(ours(x), -x_hat(x))
