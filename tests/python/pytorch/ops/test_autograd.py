"""All of autograd and torch.func, against the formula in PyTorch's own operators."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from rmsnorm.torch import ModelRMSNorm, RMSNorm, patch, rms_norm
from rmsnorm.torch._ops import kernels as _kernels

X = torch.tensor([1.0, 2, 3, 4])
Y = torch.tensor([0.36515, 0.73030, 1.09545, 1.46059])


def patched(layer):
    assert patch(layer) == 1
    return layer


@pytest.mark.parametrize(
    "make",
    [
        lambda: RMSNorm(4, eps=0),
        lambda: patched(LlamaRMSNorm(4, eps=0)),
        lambda: ModelRMSNorm(4, "gemma", eps=0),
    ],
)
def test_known_answers(make):
    def total(x, weight):
        return func.functional_call(layer, {"weight": weight}, x).sum()

    def assert_near(actual, expected):
        assert_close(actual, torch.as_tensor(expected), rtol=0, atol=1e-5)

    layer = make()
    weight, both = layer.weight.detach(), torch.stack([X, X.flip(0)])
    assert_near(func.grad(total)(X, weight), [0.24343, 0.12172, 0, -0.12172])
    assert_near(
        func.vmap(func.grad(total, 1), (0, None))(both, weight), torch.stack([Y, Y.flip(0)])
    )
    assert_near(func.hessian(total)(X, weight)[0], [-0.13389, -0.01217, -0.01217, -0.01217])


def pair(kind):
    """Ours and the formula, as functions of x, the weight and one more tensor."""

    def formula(x, weight, other):
        x = x + other if kind == "residual" else x
        u = x * functional.silu(other) if kind == "before" else x
        parts = u.unflatten(-1, (groups, -1))
        y = (parts * (parts.square().mean(-1, keepdim=True) + 0.1).rsqrt()).flatten(-2)
        y = y if kind == "no weight" else y * (1 + weight)
        return y * x if kind == "residual" else y * other.sigmoid() if kind == "after" else y

    def ours(x, weight, other):
        arguments = (x, other) if kind in ("before", "after") else (x,)
        keywords = {"residual": other} if kind == "residual" else {}
        weights = {} if kind == "no weight" else {"weight": weight}
        result = func.functional_call(layer, weights, arguments, keywords)
        return result[0] * result[1] if kind == "residual" else result

    groups = 1 if kind in ("plain", "no weight") else 2
    gating = {"gate_order": "before"} if kind == "before" else {"gate_activation": "sigmoid"}
    layer = ModelRMSNorm(
        6, "gemma", 0.1, groups=groups, elementwise_affine=kind != "no weight", **gating
    )
    return ours, formula


def summed(function):
    return lambda *inputs: function(*inputs).sin().sum()


def with_duals(function, *inputs):
    with forward_ad.dual_level():
        y = function(*(forward_ad.make_dual(each, each.cos()) for each in inputs))
        return tuple(forward_ad.unpack_dual(y))


def batched(function, dims):
    def run(*inputs):
        pairs = zip(inputs, dims, strict=True)
        stacks = [t if d is None else torch.stack([t, t.cos(), -t], d) for t, d in pairs]
        return func.vmap(function, dims)(*stacks)

    return run


ALL = 0, 1, 2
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
KINDS = "plain", "no weight", "groups", "before", "after", "residual"


def inputs():
    return [torch.randn(shape, dtype=torch.float64) for shape in ((2, 6), 6, (2, 6))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transform(transform, kind):
    given = inputs()
    assert_close(*(TRANSFORMS[transform](each)(*given) for each in pair(kind)))


@pytest.mark.parametrize("transform", ["per sample", "jacfwd"])
def test_a_transform_compiles(transform):
    def ours(x, weight, gate):
        return rms_norm(x, [6], 1 + weight, 0.1, gate=gate, gate_order="before", groups=2)

    given, apply = inputs(), TRANSFORMS[transform]
    compiled = torch.compile(apply(ours), fullgraph=True, backend="aot_eager")
    assert_close(compiled(*given), apply(pair("before")[1])(*given))


@pytest.mark.parametrize("kind", KINDS)
def test_gradcheck_in_every_mode(kind):
    ours, leaves = pair(kind)[0], [each.requires_grad_() for each in inputs()]
    assert torch.autograd.gradcheck(ours, leaves, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(ours, leaves, check_fwd_over_rev=True, fast_mode=True)


def test_an_exported_program_has_every_derivative():
    layer, x = RMSNorm(6), torch.randn(2, 6)
    exported = torch.export.export(layer, (x,)).module()
    assert_close(with_duals(exported, x), with_duals(layer, x))
    assert_close(func.hessian(summed(exported))(x), func.hessian(summed(layer))(x))


def test_samples_are_one_call_with_the_bits_of_many(monkeypatch):
    def gradients(x, weight):
        return func.grad(lambda *t: rms_norm(t[0], [40], t[1]).square().sum(), (0, 1))(x, weight)

    x, weight, calls = torch.randn(5, 20, 40), torch.randn(40), []
    expected = [torch.stack(each) for each in zip(*(gradients(each, weight) for each in x))]
    queue_of = _kernels.queue_of
    monkeypatch.setattr(_kernels, "queue_of", lambda x: calls.append(x.numel()) or queue_of(x))
    assert_close(func.vmap(gradients, (0, None))(x, weight), expected, rtol=0, atol=0)
    assert calls == [x.numel()] * 2


def test_a_graph_of_the_gradient_leaves_its_bits():
    layer, x = RMSNorm(8), torch.randn(2, 8, requires_grad=True)
    dx = [torch.autograd.grad(layer(x).sum(), x, create_graph=each)[0] for each in (True, False)]
    assert dx[0].requires_grad and torch.equal(*dx)
