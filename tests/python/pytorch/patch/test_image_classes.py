"""Every RMS and L2 norm class of the installed diffusers and timm, patched, against itself."""

import copy
import re

import image_classes as classes
import pytest
import torch
from pairs import assert_same, results_of, runs_our_kernel
from support import CHECKOUT
from torch import nn
from torch.testing import assert_close

from rmsnorm.torch import ModelRMSNorm, find_norms, patch

pytestmark = pytest.mark.filterwarnings("ignore:Mismatch dtype", "error:rmsnorm cannot patch")

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16
PAIRS = [(F32, F32), (BF16, BF16), (F16, F16), (BF16, F32)]  # the dtypes of x and of the weight
FOUND = list(classes.find())
PAGE = (CHECKOUT / "docs/reference/pytorch.md").read_text()
DOCS = PAGE.partition("### Image and video models")[2]


def listed_in_docs(row_start):
    (row,) = [line for line in DOCS.splitlines() if line.startswith(f"| {row_start} |")]
    return set(re.findall(r"`(\w+[Nn]orm\w*)`", row))


LEFT = listed_in_docs("not patched")
INEXACT = listed_in_docs("in 16 bits only with `exact=False`")


def inputs_for(layer):
    """A contiguous x and a strided one, each with rows of many magnitudes and one of zeros."""
    width = classes.CHANNELS
    gamma = getattr(layer, "gamma", torch.empty(0))
    is_channels_first = gamma.ndim > 1 or re.search("2d|Channel|Pixel", type(layer).__name__)
    leading = (2, 3, 5, 7)[: 4 if gamma.ndim == 4 else 3]
    rows = torch.randn(*leading, width) * 10 ** (2 * torch.rand(*leading, 1) - 1)
    rows.view(-1, width)[0] = 0
    if is_channels_first:
        return rows.movedim(-1, 1).contiguous(), rows.movedim(-1, 1)
    return rows, rows.movedim(-1, 1).contiguous().movedim(1, -1)


def assert_within(actual, expected, epsilons, *dtypes):
    """The bias may cancel the rest of an element, so the bound does not shrink below 1."""
    tolerance = epsilons * max(torch.finfo(dtype).eps for dtype in dtypes)
    assert_close(actual, expected, rtol=tolerance, atol=4 * tolerance, check_stride=True)
    assert expected.any()


def is_exact_with_every_dtype(theirs):
    """Also checks each result against the class, both with and without `exact`."""
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    exact, inexact = copy.deepcopy(theirs), copy.deepcopy(theirs)
    assert patch(exact) == 1
    is_all_exact = True
    for x in inputs_for(theirs):
        # The gradient of a row of zeros is that of 1 / eps, so it is left out.
        for actual, expected in zip(*(results_of(each, x[1:]) for each in (exact, theirs))):
            assert_close(actual, expected, rtol=1e-4, atol=1e-5 * float(expected.abs().max()))

    for x_dtype, weight_dtype in PAIRS:
        for x in inputs_for(theirs):
            x = x.to(x_dtype)
            actual, expected = (each.to(weight_dtype)(x) for each in (exact, theirs))
            if runs_our_kernel(exact, x):
                assert_within(actual, expected, 8 if x_dtype is F32 else 2, x_dtype)
                assert x_dtype is F32 or torch.isclose(actual, expected).float().mean() > 0.99
                continue
            assert x_dtype is not F32
            assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
            is_all_exact = False
            patch(inexact.to(weight_dtype), exact=False)
            inexact.load_state_dict(theirs.state_dict())
            assert runs_our_kernel(inexact, x)
            # In float16, such a class loses its eps, and turns the row of zeros into NaNs.
            assert_within(inexact(x)[1:], expected[1:], 4, x_dtype)
    return is_all_exact


def test_at_least_90_percent_are_patched():
    assert len(FOUND) >= 26 and LEFT | INEXACT <= {name for _, name in FOUND}
    assert len(LEFT) <= 0.1 * len(FOUND)


@pytest.mark.parametrize("module, name", FOUND, ids=[name for _, name in FOUND])
def test_a_class_is_patched_and_right_or_else_listed(module, name):
    default, *others = classes.variants(module, name)
    if name in LEFT:
        assert [norm.options for norm in find_norms(default)] == [None]
        return
    assert is_exact_with_every_dtype(default) == (name not in INEXACT)
    for layer in others:
        is_exact_with_every_dtype(layer)


@pytest.mark.parametrize("name", ["WanRMS_norm", "RMSNorm", "RmsNorm2dFp32"])
def test_the_options_that_were_found_make_a_public_layer_with_the_same_bits(name):
    module = next(module for module, found in FOUND if found == name)
    *_, theirs = classes.variants(module, name)
    theirs = theirs if list(theirs.parameters()) else next(classes.variants(module, name))
    for parameter in theirs.bfloat16().parameters():
        nn.init.normal_(parameter)
    (norm,) = find_norms(theirs)
    public = ModelRMSNorm(**norm.options, dtype=BF16)
    public.load_state_dict(theirs.state_dict())
    x = inputs_for(theirs)[0].bfloat16()
    assert patch(theirs) == 1
    assert_same(public(x), theirs(x))
