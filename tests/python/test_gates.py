"""Gates and groups: the functions, the operators, and the classes of transformers."""

import copy
import importlib
import inspect
import itertools

import numpy as np
import pytest
import torch
from support import assert_same_bits, noise
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import rmsnorm
import rmsnorm.torch
from rmsnorm.torch import _patch, patch

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
GATES = list(itertools.product(("after", "before"), ("silu", "sigmoid")))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def formula(x, weight, gate, order, activation, groups):
    a = getattr(torch if activation == "sigmoid" else functional, activation)(gate)
    parts = (x * a if order == "before" else x).unflatten(-1, (groups, -1))
    y = functional.rms_norm(parts, parts.shape[-1:], eps=1e-6).flatten(-2) * weight
    return y if order == "before" else y * a


@pytest.mark.parametrize("order, activation", GATES)
@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_the_functions_follow_float64_autograd(order, activation, dtype, tolerance):
    x, dy, weight = (noise(*shape, dtype=dtype) for shape in ((5, 60), (5, 60, 1), (60,)))
    dy, gate = dy[..., 0], noise(5, 200, dtype=dtype)[:, 70:130] * 1
    options = {"gate": gate, "gate_order": order, "gate_activation": activation, "groups": 3}
    leaves = [
        torch.tensor(each, dtype=torch.float64).requires_grad_() for each in (x, weight, gate)
    ]
    y = formula(*leaves, order, activation, 3)
    expected = y, *torch.autograd.grad(y, leaves, torch.tensor(dy).double())
    actual = (
        rmsnorm.rms_norm(x, weight, **options),
        *rmsnorm.rms_norm_backward(x, weight, dy, **options),
    )
    for ours, exact in zip(actual, expected, strict=True):
        assert_close(torch.tensor(ours).double(), exact, rtol=tolerance, atol=tolerance)
    assert (
        rmsnorm.check("cpu", "reference", x, weight, **options).outputs["dgate"].between.count
        == 300
    )


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_groups_have_the_bits_of_separate_calls(backend):
    x, dy, weight = noise(37, 120), noise(37, 120, seed=1), noise(120)
    y = rmsnorm.rms_norm(x, weight, groups=5, backend=backend)
    dx, dweight = rmsnorm.rms_norm_backward(x, weight, dy, groups=5, backend=backend)
    for part in (slice(start, start + 24) for start in range(0, 120, 24)):
        assert_same_bits(y[:, part], rmsnorm.rms_norm(x[:, part], weight[part], backend=backend))
        alone = rmsnorm.rms_norm_backward(x[:, part], weight[part], dy[:, part], backend=backend)
        assert_same_bits(dx[:, part], alone[0])
        assert_same_bits(dweight[part], alone[1])


def test_the_fused_sum_may_be_gated():
    x, residual, gate = (noise(3, 40, seed=each) for each in range(3))
    y, total = rmsnorm.add_rms_norm(x, residual, gate=gate, gate_order="before", groups=2)
    assert_same_bits(total, x + residual)
    assert_same_bits(y, rmsnorm.rms_norm(total, gate=gate, gate_order="before", groups=2))


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"groups": 5}, ValueError, "width of 12 cannot be cut into 5"),
        ({"groups": 0}, ValueError, "groups is 0"),
        ({"groups": 2.0}, TypeError, "groups must be an integer"),
        ({"gate": noise(12)}, ValueError, r"gate has shape \[12\]"),
        ({"gate_order": "before"}, ValueError, "no gate"),
        ({"gate": noise(2, 12), "gate_activation": "gelu"}, ValueError, "silu or sigmoid"),
    ],
)
def test_bad_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        rmsnorm.rms_norm(noise(2, 12), **options)


@pytest.mark.parametrize("order, activation", GATES)
def test_the_operator_has_gradients_and_compiles(order, activation):
    def norm(x, weight, gate):
        return rmsnorm.torch.rms_norm(
            x, [12], weight, 1e-6, gate=gate, gate_order=order, gate_activation=activation, groups=2
        )

    leaves = [torch.randn(s, dtype=torch.float64).requires_grad_() for s in ((3, 12), 12, (3, 12))]
    assert torch.autograd.gradcheck(norm, leaves)
    assert torch.autograd.gradcheck(norm, [leaves[0].detach(), None, leaves[2]])
    torch.compiler.reset()
    sides = norm(*leaves), torch.compile(norm, fullgraph=True, backend="aot_eager")(*leaves)
    eager, compiled = ((y, *torch.autograd.grad(y.square().sum(), leaves)) for y in sides)
    assert_close(compiled, eager, rtol=0, atol=0)


class InFloat64(TorchFunctionMode):
    """Lets a class that casts to f32 run in f64 throughout."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        func = torch.Tensor.double if func is torch.Tensor.float else func
        return func(*[torch.float64 if each is F32 else each for each in args], **(kwargs or {}))


def variants(name):
    """The class at a width of 512, with each of its settings."""
    try:
        made_by = getattr(importlib.import_module(_patch._home(name)), name)
    except (ImportError, AttributeError):
        pytest.skip("this version of transformers lacks the class")
    choices = {
        "group_size": [128, 512],
        "n_groups": [1, 4],
        "norm_before_gate": [True, False],
        "activation": ["silu", "sigmoid"],
    }
    taken = [key for key in choices if key in inspect.signature(made_by).parameters]
    for values in itertools.product(*(choices[key] for key in taken)):
        yield made_by(512, eps=1e-2, **dict(zip(taken, values, strict=True)))


def patched(layer):
    layer = copy.deepcopy(layer)
    assert patch(layer) == 1
    return layer


@pytest.mark.parametrize("name", _patch._HYBRIDS)
def test_each_class_matches(name):
    pairs = [(BF16, BF16), (F16, F16), (F32, F32), (BF16, F32), (F32, BF16), (F16, BF16)]
    for theirs, (x_dtype, weight_dtype) in itertools.product(variants(name), pairs):
        torch.nn.init.normal_(theirs.to(weight_dtype).weight)
        ours, x = patched(theirs), torch.randn(4, 16, 512, dtype=x_dtype)
        inputs = [x, 2 * torch.randn(4, 16, 1600, dtype=x_dtype)][: 1 + ("Gated" in name)]
        inputs = [each[..., -512:].requires_grad_() for each in inputs]
        actual, expected = ours(*inputs), theirs(*inputs)
        assert actual.dtype == expected.dtype and "RMSNormFunction" in type(actual.grad_fn).__name__

        info = torch.finfo(x_dtype)
        ulp = info.eps * expected.double().abs().clamp(min=info.tiny).log2().floor().exp2()
        assert (
            (actual.double() - expected.double()).abs() <= (16 if x_dtype is F32 else 2) * ulp
        ).all()
        assert x_dtype is F32 or (actual == expected).double().mean() >= 0.999

        dy, wide = torch.randn_like(actual), copy.deepcopy(theirs).double()
        leaves = [each.detach().double().requires_grad_() for each in inputs]
        with InFloat64():
            exact = torch.autograd.grad(wide(*leaves), [*leaves, wide.weight], dy.double())
        for gradient, wanted in zip(
            torch.autograd.grad(actual, [*inputs, ours.weight], dy), exact, strict=True
        ):
            assert_close(gradient.double(), wanted, rtol=torch.finfo(gradient.dtype).eps, atol=3e-5)


@pytest.mark.parametrize("name", [name for name in _patch._HYBRIDS if "Gated" in name])
@pytest.mark.parametrize("gate", [None, torch.ones(512)])
def test_without_a_gate_of_its_shape_a_layer_does_what_its_class_does(name, gate):
    x = torch.randn(3, 512)
    for theirs in variants(name):
        try:
            expected = theirs(x, gate)
        except AttributeError as error:
            with pytest.raises(AttributeError, match=str(error)):
                patched(theirs)(x, gate)
        else:
            assert_close(patched(theirs)(x, gate=gate), expected)


def test_opcheck():
    x, weight, gate = (torch.randn(shape).requires_grad_() for shape in ((3, 8), 8, (3, 8)))
    options = 2, "before", "silu", -1, 1e-6, 0.0
    torch.library.opcheck(torch.ops.rmsnorm.gated_forward, (x, weight, gate, *options, None, F32))
    tensors = [each.detach() for each in (x, weight, gate, x)]
    torch.library.opcheck(torch.ops.rmsnorm.gated_backward, (*tensors, *options, True, False, True))
