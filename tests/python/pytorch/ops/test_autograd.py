"""All of autograd and torch.func, against the formula in PyTorch's own operators."""

from functools import partial

import pytest
import torch
from pairs import (
    patched,
)
from torch import func
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from variants import WAN, plain_formula

from rmsnorm.torch import ModelRMSNorm, RMSNorm, rms_norm

X = torch.tensor([1.0, 2, 3, 4])
X_HAT = torch.tensor([0.36515, 0.73030, 1.09545, 1.46059])  # X / sqrt(7.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: RMSNorm(4, eps=0),
        lambda: patched(LlamaRMSNorm(4, eps=0)),
        lambda: ModelRMSNorm(4, "gemma", eps=0),
    ],
)
def test_derivatives_that_were_worked_out_by_hand(make):
    def total(x, weight):
        return func.functional_call(layer, {"weight": weight}, x).sum()

    def assert_near(actual, expected):
        assert_close(actual, torch.as_tensor(expected), rtol=0, atol=1e-5)

    layer = make()
    weight, both = layer.weight.detach(), torch.stack([X, X.flip(0)])
    assert_near(func.grad(total)(X, weight), [0.24343, 0.12172, 0, -0.12172])
    assert_near(
        func.vmap(func.grad(total, 1), (0, None))(both, weight), torch.stack([X_HAT, X_HAT.flip(0)])
    )
    assert_near(func.hessian(total)(X, weight)[0], [-0.13389, -0.01217, -0.01217, -0.01217])


VARIANTS = (
    "plain",
    "no weight",
    "groups",
    "gate before",
    "gate after",
    "residual",
    "images",
    "adaLN",
)


def on_images(norm, x, weight, other):
    """Two images of three channels, each with its own bias. The eps clamps some of the pixels."""
    weight, bias = weight[:3].reshape(3, 1), other[..., :3].reshape(-1, 3, 1)
    return norm(x.reshape(-1, 3, 2), eps=1.5, weight=weight, bias=bias, **WAN)


def as_adaln(norm, x, weight, other):
    """A weight for each sample, and a bias for each token."""
    weight, bias = weight.reshape(2, 1, 3), other.reshape(2, -1, 3)
    return norm(
        x.reshape(2, -1, 3), eps=0.1, weight=weight, bias=bias, weight_offset=1, statistic="l2"
    )


def ours_and_formula(variant):
    """Two functions of x, the weight and one more tensor, the gate, the residual or the bias."""
    if variant in ("images", "adaLN"):
        call = on_images if variant == "images" else as_adaln
        return partial(call, partial(rms_norm, normalized_shape=[3])), partial(call, plain_formula)
    groups = 1 if variant in ("plain", "no weight") else 2
    gating = (
        {"gate_order": "before"} if variant == "gate before" else {"gate_activation": "sigmoid"}
    )
    has_weight = variant != "no weight"
    layer = ModelRMSNorm(6, "gemma", 0.1, groups=groups, elementwise_affine=has_weight, **gating)

    def ours(x, weight, other):
        parameters = {"weight": weight} if has_weight else {}
        if variant == "residual":
            y, total = func.functional_call(layer, parameters, x, {"residual": other})
            return y * total  # so that both outputs get a gradient
        inputs = (x, other) if variant.startswith("gate") else x
        return func.functional_call(layer, parameters, inputs)

    def formula(x, weight, other):
        if variant == "residual":
            x = x + other
        if variant == "gate before":
            x = x * functional.silu(other)
        parts = x.unflatten(-1, (groups, -1))
        y = (parts * (parts.square().mean(-1, keepdim=True) + 0.1).rsqrt()).flatten(-2)
        if has_weight:
            y = y * (1 + weight)
        if variant == "gate after":
            y = y * other.sigmoid()
        return y * x if variant == "residual" else y

    return ours, formula


def summed(function):
    """A scalar function, whose derivatives of every order depend on the function's."""
    return lambda *inputs: function(*inputs).sin().sum()


def with_duals(function, *inputs):
    with forward_ad.dual_level():
        y = function(*(forward_ad.make_dual(each, each.cos()) for each in inputs))
        return tuple(forward_ad.unpack_dual(y))


def batched(function, in_dims):
    """Makes three samples of each input that has a dimension in `in_dims`, and maps over them."""

    def run(*inputs):
        stacks = [
            tensor if dim is None else torch.stack([tensor, tensor.cos(), -tensor], dim)
            for tensor, dim in zip(inputs, in_dims, strict=True)
        ]
        return func.vmap(function, in_dims)(*stacks)

    return run


ALL = 0, 1, 2  # as argnums: x, the weight and the third input
TRANSFORMS = {
    "grad": lambda f: func.grad(summed(f), ALL),
    "jacrev": lambda f: func.jacrev(f, ALL),
    "jacfwd": lambda f: func.jacfwd(f, ALL),
    "hessian": lambda f: func.hessian(summed(f), ALL),
    "jacrev twice": lambda f: func.jacrev(func.jacrev(summed(f)), ALL),
    "jacfwd twice": lambda f: func.jacfwd(func.jacfwd(summed(f)), ALL),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(summed(f)), ALL),
    "third": lambda f: func.jacfwd(func.hessian(summed(f))),
    "duals": lambda f: lambda *inputs: with_duals(f, *inputs),
    "vectorized": lambda f: lambda *t: torch.autograd.functional.jacobian(f, t, vectorize=True),
    "classic hessian": lambda f: lambda *t: torch.autograd.functional.hessian(summed(f), t),
    "samples": lambda f: batched(f, (1, None, 2)),
    "ensemble": lambda f: batched(f, (None, 1, None)),
    "per sample": lambda f: batched(func.grad(summed(f), ALL), (0, None, None)),
    "per member": lambda f: batched(func.grad(summed(f), ALL), (2, 0, 0)),
    "grad of samples": lambda f: func.grad(summed(batched(f, (0, 0, None))), ALL),
    "nested samples": lambda f: batched(func.vmap(f, (0, None, 0)), (0, 0, 0)),
    "functionalize": func.functionalize,
    "functionalize grad": lambda f: func.functionalize(func.grad(summed(f), ALL)),
}


def inputs():
    return [torch.randn(shape, dtype=torch.float64) for shape in ((2, 6), 6, (2, 6))]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transform_gives_what_it_gives_for_the_formula(transform, variant):
    given = inputs()
    assert_close(*(TRANSFORMS[transform](each)(*given) for each in ours_and_formula(variant)))


@pytest.mark.parametrize("transform", ["per sample", "jacfwd"])
def test_a_transform_compiles(transform):
    def ours(x, weight, gate):
        return rms_norm(x, [6], 1 + weight, 0.1, gate=gate, gate_order="before", groups=2)

    given, apply = inputs(), TRANSFORMS[transform]
    compiled = torch.compile(apply(ours), fullgraph=True, backend="aot_eager")
    assert_close(compiled(*given), apply(ours_and_formula("gate before")[1])(*given))


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradcheck_in_every_mode(variant):
    ours, leaves = ours_and_formula(variant)[0], [each.requires_grad_() for each in inputs()]
    assert torch.autograd.gradcheck(ours, leaves, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(ours, leaves, check_fwd_over_rev=True, fast_mode=True)


def test_an_exported_program_has_every_derivative():
    layer, x = RMSNorm(6), torch.randn(2, 6)
    exported = torch.export.export(layer, (x,)).module()
    assert_close(with_duals(exported, x), with_duals(layer, x))
    assert_close(func.hessian(summed(exported))(x), func.hessian(summed(layer))(x))


def test_create_graph_does_not_change_the_bits_of_a_gradient():
    layer, x = RMSNorm(8), torch.randn(2, 8, requires_grad=True)
    dx = [torch.autograd.grad(layer(x).sum(), x, create_graph=each)[0] for each in (True, False)]
    assert dx[0].requires_grad and torch.equal(*dx)


@pytest.mark.parametrize("x_needs_gradient", [False, True])
@pytest.mark.parametrize("activation", [None, "silu"])
def test_a_bias_for_each_element_gets_dy_itself_unless_an_activation_follows(
    x_needs_gradient, activation
):
    x, bias, dy = torch.randn(3, 2, 5, 8, generator=torch.Generator().manual_seed(0))
    leaves = [bias.requires_grad_(), *([x.requires_grad_()] if x_needs_gradient else [])]
    options = {"eps": 0.1, "weight": None, "bias": bias, "activation": activation}
    actual = torch.autograd.grad(rms_norm(x, [8], **options), leaves, dy)
    assert_close(actual, torch.autograd.grad(plain_formula(x, **options), leaves, dy))
    assert (actual[0].data_ptr() == dy.data_ptr()) == (activation is None)
