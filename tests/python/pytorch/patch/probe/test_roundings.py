"""A layer runs our kernels for the mixes of dtypes that match, and its own forward for the rest."""

import copy
import pickle

import pytest
import torch
from pairs import assert_same, patched_pair, runs_our_kernel
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from users_layers import differs_if, layer, mean_square, norm, x_hat

from rmsnorm.torch import find_norms, patch

pytestmark = pytest.mark.filterwarnings("error:rmsnorm cannot patch")

F32, BF16, F16, F64 = torch.float32, torch.bfloat16, torch.float16, torch.float64


class SixteenBitNorm(nn.Module):
    """Every step is in x's dtype."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(64))

    def forward(self, x):
        return x * (mean_square(x) + 1e-6).rsqrt() * self.weight


# Each has a dtype for which the layer is not exact, and whether exact=False takes it for that.
LAYERS = {
    "16-bit arithmetic": (SixteenBitNorm, BF16, True),
    "squares in float16": (SixteenBitNorm, F16, True),
    "a 16-bit offset": (
        lambda: layer(lambda self, x: (x_hat(x) * (1 + self.weight)).type_as(x)),
        BF16,
        True,
    ),
    "a 16-bit gate": (
        lambda: layer(lambda self, x, z: norm(self, x * functional.silu(z))),
        BF16,
        True,
    ),
    "always f32": (lambda: layer(lambda self, x: x_hat(x) * self.weight), BF16, False),
    "the dtype's eps": (
        lambda: layer(
            lambda self, x: (x_hat(x, torch.finfo(x.dtype).eps) * self.weight.float()).to(x.dtype)
        ),
        F16,
        False,
    ),
    "another formula in f64": (lambda: differs_if(lambda self, x: x.dtype is F64), F64, False),
}


@pytest.mark.parametrize("name", LAYERS)
def test_only_the_dtypes_that_match_run_our_kernel(name):
    make, dtype, is_close = LAYERS[name]
    ours, theirs = patched_pair(make())
    inputs = torch.randn(2 if "gate" in name else 1, 5, 64)
    assert runs_our_kernel(ours, *inputs)
    assert_close(ours(*inputs), theirs(*inputs))

    ours, theirs, inputs = ours.to(dtype), theirs.to(dtype), inputs.to(dtype)
    assert not runs_our_kernel(ours, *inputs)
    assert_same(ours(*inputs), theirs(*inputs))

    finding = "exact=False accepts that" if is_close else "it does not give the output"
    assert finding in find_norms(ours)[0].reason
    if is_close:
        assert patch(ours, exact=False) == 1
    else:
        with pytest.warns(UserWarning, match=finding):
            patch(ours, exact=False)
    assert runs_our_kernel(ours, *inputs) == is_close
    assert_close(ours(*inputs), theirs(*inputs), rtol=4 * torch.finfo(dtype).eps, atol=1e-6)


def test_dtypes_that_the_model_has_now_get_a_warning_if_they_are_not_covered():
    weightless = layer(lambda self, x: x * (mean_square(x) + 1e-6).rsqrt(), has_weight=False)
    model = nn.Sequential(nn.Linear(64, 64), SixteenBitNorm(), weightless).bfloat16()
    report = (
        r"2 of 2 norms for their present dtypes:\n"
        r"  SixteenBitNorm \(1, first 1\): with bfloat16 x and a bfloat16 weight, it rounds.*\n"
        r"  MyNorm \(1, first 2\): with bfloat16 x, it rounds"
    )
    with pytest.raises(ValueError, match=report):
        patch(model, strict=True)
    with pytest.warns(UserWarning, match=report):
        assert patch(model) == 2
    assert patch(model.float()) == 0 and runs_our_kernel(model, torch.randn(64))


def test_the_last_patch_decides_and_copies_keep_its_choice():
    ours, x = SixteenBitNorm(), torch.randn(2, 64, dtype=BF16)
    for exact in False, True:
        assert patch(ours, exact=exact) == 1 and patch(ours, exact=exact) == 0
        for each in ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
            assert runs_our_kernel(each, x) != exact and runs_our_kernel(each, x.float())


def test_a_bias_of_another_dtype_than_the_weight_goes_to_the_class():
    theirs = layer(
        lambda self, x: (x_hat(x) * self.weight + self.bias.type_as(self.weight)).type_as(x),
        bias=nn.Parameter(torch.zeros(64)),
    )
    (ours, theirs), x = patched_pair(theirs), torch.randn(2, 64)
    for each in ours, theirs:
        each.weight.data = each.weight.data.bfloat16()
    assert_same(ours(x), theirs(x))
