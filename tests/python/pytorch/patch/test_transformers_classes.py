"""Every RMSNorm class of the installed transformers, patched, against itself."""

import copy
import inspect
import re
import warnings

import pytest
import torch
import transformers_classes as classes
from support import CHECKOUT
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from rmsnorm.torch import find_norms, patch

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
# The dtypes of x and of the weight.
PAIRS = [(BF16, BF16), (F16, F16), (F32, F32), (BF16, F32), (F32, BF16), (F16, BF16)]
FOUND = list(classes.find())
DOCS = (CHECKOUT / "docs/reference/models.md").read_text()
# The classes that the docs list as patched only for some dtypes, and as not patched.
INEXACT, LEFT = (
    set(re.findall(r"`(\w+Norm)`", table))
    for table in DOCS.partition("## Classes that `patch` leaves")[2].split("These are not patched")
)


class InFloat64(TorchFunctionMode):
    """Lets a class that casts to f32 run in f64 throughout."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        func = torch.Tensor.double if func is torch.Tensor.float else func
        return func(*[torch.float64 if each is F32 else each for each in args], **(kwargs or {}))


def assert_matches(ours, theirs, x_dtype, weight_dtype):
    for parameter in theirs.to(weight_dtype).parameters():
        torch.nn.init.normal_(parameter)
    ours.to(weight_dtype).load_state_dict(theirs.state_dict())
    # A gate is a slice of a larger projection.
    inputs = [torch.randn(2, 32, classes.WIDTH), 2 * torch.randn(2, 32, 600)]
    inputs = inputs[: len(inspect.signature(theirs.forward).parameters)]
    inputs = [each.to(x_dtype)[..., -classes.WIDTH :].requires_grad_() for each in inputs]
    actual, expected = ours(*inputs), theirs(*inputs)
    assert actual.dtype == expected.dtype and "RMSNormFunction" in type(actual.grad_fn).__name__

    # Where either side rounds to 16 bits, a few elements land on the other neighbour.
    info = max(map(torch.finfo, (x_dtype, weight_dtype)), key=lambda each: each.eps)
    ulp = info.eps * expected.double().abs().clamp(min=info.tiny).log2().floor().exp2()
    error = (actual.double() - expected.double()).abs()
    assert (error <= (2 if info.bits == 16 else 16) * ulp).all()
    assert (error <= 1e-6 * expected.double().abs()).double().mean() >= 0.999

    dy, wide = torch.randn_like(actual), copy.deepcopy(theirs).double()
    leaves = [each.detach().double().requires_grad_() for each in inputs]
    with InFloat64():
        exact = torch.autograd.grad(wide(*leaves), [*leaves, *wide.parameters()], dy.double())
    gradients = torch.autograd.grad(actual, [*inputs, *ours.parameters()], dy)
    for gradient, wanted in zip(gradients, exact, strict=True):
        assert_close(gradient.double(), wanted, rtol=torch.finfo(gradient.dtype).eps, atol=3e-5)


def test_at_least_95_percent_are_patched():
    assert len(FOUND) > 200 and LEFT | INEXACT <= {name for _, name in FOUND}
    assert len(LEFT | INEXACT) <= 0.05 * len(FOUND)


@pytest.mark.parametrize("module, name", FOUND, ids=[name for _, name in FOUND])
def test_a_class_is_patched_and_right_or_else_listed(module, name):
    layers = list(classes.variants(module, name))
    assert layers
    for theirs in layers:
        ours = copy.deepcopy(theirs)
        if name in LEFT:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                inner_norms = patch(ours)
            assert inner_norms or any(name in str(each.message) for each in caught)
            assert type(ours) is type(theirs)
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert patch(ours) == 1
        assert (find_norms(ours)[0].dtypes is not None) == (name in INEXACT)
        for x_dtype, weight_dtype in [(F32, F32)] if name in INEXACT else PAIRS:
            assert_matches(ours, theirs, x_dtype, weight_dtype)


@pytest.mark.parametrize(
    "module, name", [(module, name) for module, name in FOUND if name.endswith("Gated")]
)
def test_an_unusual_call_of_a_gated_layer_does_what_the_class_does(module, name):
    def outcome(layer, *arguments):
        try:
            return layer(*arguments)
        except (AttributeError, TypeError, ValueError) as error:
            return repr(error)

    theirs = next(classes.variants(module, name))
    ours, x = copy.deepcopy(theirs), torch.randn(3, classes.WIDTH)
    assert patch(ours) == 1
    for arguments in (x,), (x, None), (x, x[0]), (x[0], x[0]), (x[None, None], x[None, None]):
        actual, expected = outcome(ours, *arguments), outcome(theirs, *arguments)
        if isinstance(expected, str):
            assert actual == expected
        else:
            assert_close(actual, expected)
